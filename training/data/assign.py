"""Which split each entry of a captions file belongs to."""

import dataclasses
import logging

from captioner.photo import is_photo
from training.data.examples import DataError, Entry, Listing, NameLists, at_line
from training.data.photos import fold, name_path
from training.data.splits import split_name

log = logging.getLogger(__name__)


def assign_splits(listing: Listing, entries: list[Entry], name_lists: NameLists) -> list[Entry]:
    """Its file's, its own, a name list's, or that of the folder in its name. Either all get one, or none does."""
    if listing.split:
        for entry in entries:
            if entry.name and entry.split not in (None, listing.split):
                raise DataError(f"{entry.place}: the split is {entry.split}, but the file's name says {listing.split}.")
        return [dataclasses.replace(entry, split=listing.split) for entry in entries]
    if not any(entry.split for entry in entries):
        if name_lists:
            return _by_lists(entries, name_lists)
        entries = [dataclasses.replace(entry, split=_split_of_folder(entry.name)) for entry in entries]
    captioned = [entry for entry in entries if entry.name and any(entry.captions)]
    if placed := next((entry for entry in captioned if entry.split), None):
        for entry in captioned:
            if entry.split is None:
                raise DataError(f"{entry.place}: no split is given here, though “{placed.name}” is in {placed.split}.")
    return entries


def _by_lists(entries: list[Entry], name_lists: NameLists) -> list[Entry]:
    splits: dict[str, str] = {}
    captioned, uncaptioned = {_key(entry.name) for entry in entries}, []
    for file, (split, names) in name_lists.items():
        for name, line in names.items():
            if splits.setdefault(_key(name), split) != split:
                raise DataError(f"{at_line(file, line)}: “{name}” is in the {splits[_key(name)]} split as well.")
            if _key(name) not in captioned:
                uncaptioned.append(Entry(name, (), at_line(file, line), split))
    if "train" not in splits.values():  # Lists of the held-out photos alone leave the rest for training.
        splits = dict.fromkeys(captioned, "train") | splits
    if left_out := captioned - splits.keys() - {""}:
        log.info("Leaving out %d photos that no split list names.", len(left_out))
    listed = [entry for entry in entries if not entry.name or _key(entry.name) in splits]
    return [dataclasses.replace(entry, split=splits.get(_key(entry.name))) for entry in listed] + uncaptioned


def _split_of_folder(name: str) -> str | None:
    return next(filter(None, map(split_name, reversed(name_path(name).parts[:-1]))), None)


def _key(name: str) -> str:
    """Split lists may name a photo without its folder or its ending."""
    path = name_path(fold(name))
    return path.stem if is_photo(path.name) else path.name
