"""The example photos and their credits."""

import dataclasses
import json
from pathlib import Path

# A wheel carries the photos inside this package; a checkout and a Space have them in assets/.
_PACKAGED = Path(__file__).parent / "example_photos"
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "assets" / "examples"


@dataclasses.dataclass(frozen=True)
class ExamplePhoto:
    path: Path
    title: str
    author: str
    licence: str
    source: str


EXAMPLES = {
    name: ExamplePhoto(_FOLDER / f"{name}.jpg", **credit)
    for name, credit in json.loads((_FOLDER / "credits.json").read_bytes()).items()
}
