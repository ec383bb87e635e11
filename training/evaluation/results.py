"""The COCO results format: a JSON list of {"image_id": …, "caption": …}."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pydantic

from captioner.errors import describe_invalid
from captioner.files import write_json
from training.data import DataError, Example
from training.data.text import read_json


class _Result(pydantic.BaseModel):
    image_id: int | str
    caption: str


def read_results(file: Path) -> dict[str, str]:
    """Captions by id."""
    if not file.is_file():
        raise DataError(f"The results file “{file}” does not exist.")
    try:
        results = pydantic.TypeAdapter(list[_Result]).validate_python(read_json(file))
    except pydantic.ValidationError as error:
        raise DataError(
            f"“{file}” is not in the COCO results format, a list of objects with “image_id” and “caption”. "
            f"It is wrong {describe_invalid(error)}"
        ) from error
    captions: dict[str, str] = {}
    for number, result in enumerate(results, 1):
        if str(result.image_id) in captions:
            raise DataError(f"“{file}”, entry {number}: photo {result.image_id} has a caption already. Keep one.")
        captions[str(result.image_id)] = result.caption
    if not captions:
        raise DataError(f"“{file}” holds no captions.")
    return captions


def match_results(captions: Mapping[str, str], examples: Sequence[Example]) -> tuple[dict[Path, str], list[str]]:
    """The captions by photo, and the ids that name no photo. A file name, with or without its ending, is an id too."""
    photos = _unique((name, example.photo) for example in examples for name in (example.photo.name, example.photo.stem))
    photos |= _unique((str(example.id), example.photo) for example in examples)
    found = {photo: caption for key, caption in captions.items() if (photo := photos.get(key))}
    return found, [key for key in captions if not photos.get(key)]


def write_results(file: Path, examples: Sequence[Example], captions: Sequence[object]) -> None:
    pairs = zip(examples, captions, strict=True)
    write_json(file, [{"image_id": example.id, "caption": str(caption)} for example, caption in pairs])


def _unique(pairs: Iterable[tuple[str, Path]]) -> dict[str, Path | None]:
    """A key that two photos share names neither."""
    photos: dict[str, Path | None] = {}
    for key, photo in pairs:
        photos[key] = photo if photos.get(key, photo) == photo else None
    return photos
