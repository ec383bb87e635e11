"""Copies of one photo belong to one split, or a model would be scored on what it has learned."""

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from training.data.examples import Example
from training.data.splits import SPLITS, seeded_order

_TAIL = 4096  # bytes
Dealt = Mapping[str, Sequence[Example]]
Placed = tuple[str, Example]  # with its split


def copies_together(dealt: Dealt) -> dict[str, list[Example]]:
    """Each photo in the first of train, val and test that has a file of the same bytes."""
    placed = [(split, example) for split in SPLITS for example in dealt[split]]
    homes = {example.photo: group[0][0] for group in _copies(placed, _spans_splits) for _, example in group}
    together = {
        split: [example for example in dealt[split] if homes.get(example.photo, split) == split] for split in SPLITS
    }
    stayed = {example.photo for examples in together.values() for example in examples}
    for _, example in placed:
        if example.photo not in stayed:
            together[homes[example.photo]].append(example)
    return together


def seeded_with_copies(dealt: Dealt) -> dict[str, list[Example]]:
    """The same for a seeded split. A split that is left empty gets a training photo that has no copy, if it can."""
    together = copies_together(dealt)
    for split in SPLITS[1:]:
        if dealt[split] and not together[split]:
            groups = _copies([("train", example) for example in together["train"]], lambda group: len(group) > 1)
            copied = {example.photo for group in groups for _, example in group}
            single = [example for example in together["train"] if example.photo not in copied]
            if single and len(together["train"]) > 1:
                together[split] = seeded_order(single)[:1]
                together["train"].remove(together[split][0])
    return together


def _copies(placed: list[Placed], matters: Callable[[list[Placed]], bool]) -> list[list[Placed]]:
    """Groups of the same bytes. Only files of one size are opened, and only those that end alike are read whole."""
    groups = [placed] if matters(placed) else []
    for trait in (os.path.getsize, _tail, _digest):
        groups = [part for group in groups for part in _alike(group, trait) if matters(part)]
    return groups


def _spans_splits(group: list[Placed]) -> bool:
    return len({split for split, _ in group}) > 1


def _alike(group: list[Placed], trait: Callable[[Path], Hashable]) -> list[list[Placed]]:
    """A photo that is missing or empty is like no other."""
    parts = defaultdict(list)
    for split, example in group:
        with contextlib.suppress(OSError, ValueError):
            if key := trait(example.photo):
                parts[key].append((split, example))
    return list(parts.values())


def _tail(photo: Path) -> bytes:
    with photo.open("rb") as file:
        file.seek(max(photo.stat().st_size - _TAIL, 0))
        return hashlib.sha256(file.read(_TAIL)).digest()


def _digest(photo: Path) -> bytes:
    with photo.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
