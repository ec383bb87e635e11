"""The example photos: the app's own, or a teacher's."""

import functools
import json
from pathlib import Path

import pydantic

from captioner.photo import is_photo, load_photo
from captioner.support.errors import OptionError, describe_invalid
from captioner.support.files import list_files
from demo.limits import EXAMPLE_PHOTOS
from demo.server.uploads import content_hash

_ABOUT = "credits.json"


def packaged(name: str, source: str) -> Path:
    """A folder that a wheel carries inside this package as `name`, and a checkout or a Space has at `source`."""
    inside = Path(__file__).parent / name
    return inside if inside.is_dir() else Path(__file__).parents[1] / source


@pydantic.dataclasses.dataclass(frozen=True, config=pydantic.ConfigDict(extra="forbid"))
class ExamplePhoto:
    path: Path
    title: str
    author: str = ""
    licence: str = ""
    source: str = ""
    notice: str = ""  # one line on what to look for
    lesson: bool = False  # It is there to show a weakness.
    listed: bool = True  # If not, only a link leads to it.

    @functools.cached_property
    def digest(self) -> str:
        return content_hash(self.path.read_bytes())

    @functools.cached_property
    def shape(self) -> float:
        """Its width over its height, upright."""
        photo = load_photo(self.path)
        return photo.width / photo.height


def read_examples(folder: Path) -> dict[str, ExamplePhoto]:
    """Each photo is opened, so that a bad one stops the start and not a class."""
    examples = _listed(folder)
    for example in examples.values():
        _ = example.shape
    return examples


def _listed(folder: Path) -> dict[str, ExamplePhoto]:
    """By file name without its ending. Those in credits.json come first, in its order."""
    files = [file for file in list_files(folder) if is_photo(file.name)]
    if not 0 < len(files) <= EXAMPLE_PHOTOS:
        raise OptionError(f"Examples are a folder of 1 to {EXAMPLE_PHOTOS} photos, and “{folder}” has {len(files)}.")
    paths = {file.stem: file for file in files}
    if twice := [file for file in files if paths[file.stem] != file]:
        raise OptionError(f"Two examples are called “{twice[0].stem}”, and a link could not tell them apart.")
    try:
        written = json.loads((folder / _ABOUT).read_bytes()) if (folder / _ABOUT).exists() else {}
        about = pydantic.TypeAdapter(dict[str, dict]).validate_python(written)
        about = {Path(name).stem if is_photo(name) else name: entry for name, entry in about.items()}
        if strays := about.keys() - paths.keys():
            raise OptionError(f"it names “{min(strays)}”, and the folder has no such photo.")
        return {
            name: ExamplePhoto(**{"title": name, **about.get(name, {}), "path": paths[name]})
            for name in dict.fromkeys([*about, *paths])
        }
    except pydantic.ValidationError as error:
        raise OptionError(f"“{folder / _ABOUT}” is wrong {describe_invalid(error)}") from error
    except (OSError, ValueError) as error:
        raise OptionError(f"“{folder / _ABOUT}” cannot be read as JSON in UTF-8: {error}") from error


EXAMPLES = _listed(packaged("example_photos", "assets/examples"))
