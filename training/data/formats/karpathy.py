"""Karpathy's split files, such as dataset_coco.json."""

from pathlib import Path

import pydantic

from captioner.support.errors import describe_invalid
from training.data.examples import DataError, Entry
from training.data.formats.columns import check_none_chosen
from training.data.splits import stated_split
from training.data.text import read_json


class _Sentence(pydantic.BaseModel):
    raw: str | None = None
    tokens: list[str] = []


class _Image(pydantic.BaseModel):
    filename: str
    filepath: str = ""
    split: str = ""
    cocoid: int | str | None = None
    imgid: int | str | None = None
    sentences: list[_Sentence]


class _File(pydantic.BaseModel):
    images: list[_Image]


def read_karpathy(file: Path) -> list[Entry]:
    check_none_chosen(file)
    try:
        images = _File.model_validate(read_json(file)).images
    except pydantic.ValidationError as error:
        raise DataError(f"“{file}” is not in Karpathy's format {describe_invalid(error)}") from error
    entries = []
    for image in images:
        place = f"“{file}”, image {image.filename}"
        entries.append(
            Entry(
                name=f"{image.filepath}/{image.filename}" if image.filepath else image.filename,
                captions=tuple(sentence.raw or " ".join(sentence.tokens) for sentence in image.sentences),
                place=place,
                split=stated_split(image.split, place),
                id=image.imgid if image.cocoid is None else image.cocoid,
            )
        )
    return entries
