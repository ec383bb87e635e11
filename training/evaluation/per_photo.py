"""Error analysis: one row for each photo, with what a model said of it and what was wrong."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from captioner.cli.formats import csv_line
from captioner.language.metrics import photo_counts
from captioner.models.model import Model
from training.data import Example
from training.evaluation.captioning import caption_usable
from training.evaluation.objects import absent_objects, categories_of, objects_in

CSV_START = '"image","model","caption","cider"'


@dataclasses.dataclass(frozen=True)
class Said:
    """One model's caption of a photo."""

    model: str
    caption: str
    cider: float | None  # ×100, so that the rows' mean is the set's score. None without references.
    absent: list[str] | None  # the objects that it names and the photo lacks. None without boxes.
    doubted: list[str] | None = None  # by the judge, if that was asked


@dataclasses.dataclass(frozen=True)
class PhotoRow:
    image: str  # its path from the folder that all the photos share
    photo: Path
    references: tuple[str, ...]
    said: Said
    other: Said | None = None

    @property
    def difference(self) -> float | None:
        """Of CIDEr: above 0 where the first model is ahead."""
        if self.other is None or self.said.cider is None or self.other.cider is None:
            return None
        return self.said.cider - self.other.cider

    def to_dict(self) -> dict[str, str | float | None]:
        """The CSV's columns, flat and so fit for a DataFrame."""

        def cells(said: Said, prefix: str) -> dict[str, str | float | None]:
            fields = {name: value for name, value in vars(said).items() if name != "doubted" or value is not None}
            return {
                prefix + name: ", ".join(value) if isinstance(value, list) else value for name, value in fields.items()
            }

        other = {} if self.other is None else cells(self.other, "other_") | {"difference": self.difference}
        return {"image": self.image, **cells(self.said, ""), **other, "references": " | ".join(self.references)}


def per_photo(
    model: Model, examples: Sequence[Example], against: Model | None = None, cache: Path | None = None
) -> list[PhotoRow]:
    """The rows of `captioner-eval --per-photo`. Photos that cannot be read are reported and left out."""
    columns = []
    for compared in [model] if against is None else [model, against]:
        examples, captions = caption_usable(compared, examples, compared.about.search, cache)
        columns.append(column_of(compared.about.name, list(map(str, captions)), examples))
    return photo_rows(examples, columns)


def column_of(
    model: str, captions: Sequence[str], examples: Sequence[Example], doubted: Mapping[Path, list[str]] | None = None
) -> list[Said]:
    references, categories = [example.captions for example in examples], categories_of(examples)
    ciders = (100 * photo_counts(captions, references)["cider"][:, 0]).tolist() if all(references) else None
    return [
        Said(
            model,
            caption,
            ciders[at] if ciders else None,
            sorted(absent_objects(objects_in(caption, categories), example)) if example.boxes else None,
            doubted[example.photo] if doubted else None,
        )
        for at, (caption, example) in enumerate(zip(captions, examples, strict=True))
    ]


def photo_rows(examples: Sequence[Example], columns: Sequence[Sequence[Said]]) -> list[PhotoRow]:
    paths = [example.photo.absolute() for example in examples]
    shared = os.path.commonpath({path.parent for path in paths})
    return [
        PhotoRow(path.relative_to(shared).as_posix(), example.photo, example.captions, *said)
        for path, example, *said in zip(paths, examples, *columns, strict=True)
    ]


def as_csv(rows: Sequence[PhotoRow]) -> Iterator[str]:
    yield csv_line(rows[0].to_dict())
    yield from (csv_line(row.to_dict().values()) for row in rows)
