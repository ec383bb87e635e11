"""The names of splits, and the seeded choices that stand in where a data set makes none."""

import hashlib
import random
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TypeVar

from training.data.examples import DataError, Example
from training.data.photos import fold

T = TypeVar("T")
SPLITS = ("train", "val", "test")
# Karpathy's "restval" is what is left of COCO's validation photos, and the papers train on it.
_SPELLINGS = {"train": "train|training|restval", "val": "val|valid|validation|dev", "test": "test|testing"}
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 5000


def split_name(text: str) -> str | None:
    """Gives "val" for "Validation", "dev" or "val2014", and so on. None for other words."""
    return next((name for name in SPLITS if re.fullmatch(rf"({_SPELLINGS[name]})\d*", text.strip().lower())), None)


def stated_split(text: str, place: str) -> str | None:
    if text.strip() and split_name(text) is None:
        raise DataError(f"{place}: the split “{text}” is none of train, val and test.")
    return split_name(text)


def split_of_path(path: PurePath) -> str | None:
    """The split that a file's name or else its nearest folder names, as in Flickr_8k.devImages.txt or test/a.csv."""
    for part in reversed(path.parts):
        named = {split_name(word) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", part)} - {None}
        if len(named) == 1:
            return named.pop()
    return None


def seeded_order(examples: Sequence[Example]) -> list[Example]:
    """A shuffle by the photos' names alone, so the order of the rows and the place of the folder do not matter."""
    return sorted(examples, key=lambda example: (_draw(example), example.photo))


def seeded_split(examples: Sequence[Example], *, with_test: bool) -> dict[str, list[Example]]:
    """Hold out about a tenth for val, and one for test. Adding photos never moves a training photo into either."""
    order = seeded_order(examples)
    held: dict[Path, str] = {}
    if len(order) > 1:
        low = [example for example in order[:-2] if _draw(example) < _HELD_OUT_SHARE] or order[:1]
        held |= {example.photo: "val" for example in low[:_MOST_HELD_OUT]}
    if with_test and len(order) > 2:
        high = [example for example in order[len(held) + 1 :] if _draw(example) > 1 - _HELD_OUT_SHARE] or order[-1:]
        held |= {example.photo: "test" for example in high[-_MOST_HELD_OUT:]}
    return {name: [example for example in examples if held.get(example.photo, "train") == name] for name in SPLITS}


def sample(items: Sequence[T], limit: int | None) -> list[T]:
    """A fixed random sample, in the given order. A smaller one is part of every larger one."""
    if limit is None or limit >= len(items):
        return list(items)
    order = random.Random(0).sample(range(len(items)), len(items))
    return [items[index] for index in sorted(order[:limit])]


def _draw(example: Example) -> float:
    """From 0 to 1."""
    digest = hashlib.sha256(fold(example.photo.name).encode(errors="replace")).digest()
    return int.from_bytes(digest[:8]) / 2**64
