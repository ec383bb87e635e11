"""Captioned photos, read from a folder in the COCO format."""

import contextlib
import dataclasses
import io
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from pycocotools.coco import COCO

from captioner.errors import CaptionerError
from captioner.vocabulary import tokenize


class DataError(CaptionerError):
    """A data set is missing or cannot be understood."""


@dataclasses.dataclass(frozen=True)
class Box:
    """An object, in fractions of the photo's width and height."""

    category: str
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclasses.dataclass(frozen=True)
class Example:
    id: int | str
    photo: Path
    captions: tuple[str, ...]
    boxes: tuple[Box, ...] = ()


def read_split(folder: Path, split: str, limit: int | None = None) -> list[Example]:
    """Read `captions_<split>.json`, with the boxes of `instances_<split>.json` if that exists.

    `limit` takes a fixed random sample, and a smaller sample is part of every larger one.
    """
    if not folder.is_dir():
        raise DataError(f"The data folder “{folder}” does not exist.")
    file = _find_file(folder, "captions", split)
    if file is None:
        raise DataError(f"“{folder}” has no captions_{split}.json in the COCO format, nor has its annotations folder.")
    instances = _find_file(folder, "instances", split)
    boxes = {} if instances is None else _read_boxes(instances)
    places = [folder / "images", folder / file.stem.removeprefix("captions_"), folder]
    with _coco(file) as coco:
        names = [image["file_name"] for image in coco.imgs.values()]
        root = next((place for place in places if any((place / name).is_file() for name in names)), places[0])
        examples = []
        for key, image in coco.imgs.items():
            captions = tuple(note["caption"] for note in coco.imgToAnns[key] if tokenize(note["caption"] or ""))
            if captions:
                examples.append(Example(key, root / image["file_name"], captions, boxes.get(key, ())))
    if not examples:
        raise DataError(f"“{file}” has no photo with a caption.")
    if limit is not None and limit < len(examples):
        order = random.Random(0).sample(range(len(examples)), len(examples))
        examples = [examples[index] for index in sorted(order[:limit])]
    return examples


def _find_file(folder: Path, kind: str, split: str) -> Path | None:
    files = [*folder.glob("*.json"), *folder.glob("annotations/*.json")]
    found = sorted(file for file in files if re.fullmatch(rf"{kind}_{re.escape(split)}\d*", file.stem))
    if len(found) > 1:
        raise DataError(f"Both “{found[0]}” and “{found[1]}” could be the {split} split. Keep one of them.")
    return found[0] if found else None


def _read_boxes(file: Path) -> dict[int | str, tuple[Box, ...]]:
    with _coco(file) as coco:

        def box(note: dict) -> Box:
            image, (x, y, width, height) = coco.imgs[note["image_id"]], note["bbox"]
            across, down = image["width"], image["height"]
            name = coco.cats[note["category_id"]]["name"]
            return Box(name, x / across, y / down, (x + width) / across, (y + height) / down)

        return {key: tuple(map(box, notes)) for key, notes in coco.imgToAnns.items()}


@contextlib.contextmanager
def _coco(file: Path) -> Iterator[COCO]:
    """Index a COCO file. A fault in it, here or in the caller's block, becomes a message that names the file."""
    try:
        coco = COCO()
        coco.dataset = json.loads(file.read_bytes())
        if not isinstance(coco.dataset, dict) or not {"images", "annotations"} <= coco.dataset.keys():
            raise DataError(f"“{file}” is not in the COCO format: it needs the lists “images” and “annotations”.")
        if not any("category_id" in note for note in coco.dataset["annotations"]):
            coco.dataset.pop("categories", None)  # Caption files may list them, and pycocotools then expects boxes.
        with contextlib.redirect_stdout(io.StringIO()):
            coco.createIndex()
        yield coco
    except json.JSONDecodeError as error:
        raise DataError(f"“{file}” is not valid JSON at line {error.lineno}: {error.msg}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"“{file}” is not in UTF-8, as JSON must be. Save it again in that encoding.") from error
    except KeyError as error:
        raise DataError(f"“{file}” is not in the COCO format: an entry lacks {error}.") from error
    except (OSError, TypeError, ValueError, ZeroDivisionError) as error:
        raise DataError(f"“{file}” cannot be read as COCO annotations: {error}.") from error
