"""A data set on disk: its files' entries gathered by photo, and dealt into splits."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from captioner.vocabulary import tokenize
from training.data.coco import read_boxes
from training.data.examples import DataError, Entry, Example, Listing, at_line
from training.data.photos import PhotoFinder, fold, is_photo, name_path
from training.data.recognise import Layout, boxes_file, check_no_rivals
from training.data.splits import SPLITS, sample, seeded_split, split_name

log = logging.getLogger(__name__)
Splits = dict[str | None, list[Example]]  # under None, the photos for which no split is given


class DataSet:
    """Get one from `open_data`."""

    def __init__(self, layout: Layout, name: str, terms: str = "") -> None:
        self.name, self.terms = name, terms  # for labels, and for the credit on a model card
        self._layout, self._finder = layout, PhotoFinder(layout.root)
        self._read: dict[Listing, Splits] = {}
        self._seeded: dict[str, list[Example]] = {}

    def split(self, name: str, limit: int | None = None, *, boxes: bool = True, photos: bool = True) -> list[Example]:
        """The photos of train, val, test or all. `limit` takes a fixed random sample, part of every larger one.

        Without `photos`, a data set that downloads them does not. Photos that are missing stay in the list.
        """
        examples = self._examples(name)
        if not examples:
            others = [split for split in SPLITS if self._examples(split)]
            if not others:
                raise DataError(f"“{self._layout.listings[0].path}” has no photo with a caption.")
            raise DataError(f"“{self.name}” has no {name} split. It has {', '.join(others)}.")
        examples = sample(examples, limit)
        return self._with_boxes(examples) if boxes else examples

    def has(self, name: str) -> bool:
        return bool(self._examples(name))

    def _examples(self, name: str) -> list[Example]:
        exact = [listing for listing in self._layout.listings if _named_for(listing, name)]
        if exact:  # captions_val2014.json for val2014, or captions_night.json for night
            check_no_rivals(exact)
            stated = [example for examples in self._splits(exact[0]).values() for example in examples]
            if name not in ("train", "val") or self._stated("val"):
                return stated
        if name == "all":
            return [example for split in SPLITS for example in self._examples(split)]
        split = split_name(name)
        if split is None:
            return []
        stated = self._stated(split)
        if (stated and split != "train") or self._stated("val"):
            return stated
        return self._held_out()[split]

    def _stated(self, split: str | None) -> list[Example]:
        listings = self._layout.listings
        if any(listing.split for listing in listings):  # captions_night.json beside captions_train.json is extra.
            listings = [
                listing for listing in listings if listing.split or not listing.path.stem.startswith("captions_")
            ]
        listings = [listing for listing in listings if listing.split in (split, None)]
        check_no_rivals(listings)
        return [example for listing in listings for example in self._splits(listing).get(split, ())]

    def _held_out(self) -> dict[str, list[Example]]:
        if not self._seeded:
            training, unsplit = self._stated("train"), self._stated(None)
            self._seeded = seeded_split(training + unsplit, with_test=not training and not self._stated("test"))
            sizes = ", ".join(f"{len(examples):,} {name}" for name, examples in self._seeded.items() if examples)
            if sizes:
                lack = "val split" if training else "splits"
                log.info("“%s” names no %s, so a seeded split by photo is used: %s.", self.name, lack, sizes)
        return self._seeded

    def _splits(self, listing: Listing) -> Splits:
        if listing not in self._read:
            entries = self._assign(listing, listing.read())
            self._read[listing] = _gather(entries, self._finder.find_all(listing, entries))
        return self._read[listing]

    def _assign(self, listing: Listing, entries: list[Entry]) -> list[Entry]:
        """Give each entry its split: its own, its file's, a name list's, or that of the folder in its name."""
        named = [entry for entry in entries if entry.name]
        if listing.split:
            for entry in named:
                if entry.split not in (None, listing.split):
                    raise DataError(
                        f"{entry.place}: the split is {entry.split}, but the file's name says {listing.split}."
                    )
            return [dataclasses.replace(entry, split=listing.split) for entry in entries]
        if any(entry.split for entry in named):
            for entry in named:
                if entry.split is None:
                    raise DataError(f"{entry.place}: no split is given here, though other photos have one.")
            return entries
        if self._layout.name_lists:
            return self._assign_by_lists(entries)
        by_folder = {entry.name: _split_of_folder(entry.name) for entry in named}
        if all(by_folder.values()):
            return [dataclasses.replace(entry, split=by_folder.get(entry.name)) for entry in entries]
        return entries

    def _assign_by_lists(self, entries: list[Entry]) -> list[Entry]:
        splits: dict[str, str] = {}
        for file, (split, names) in self._layout.name_lists.items():
            for name, line in names.items():
                if splits.setdefault(_key(name), split) != split:
                    raise DataError(f"{at_line(file, line)}: “{name}” is in the {splits[_key(name)]} split as well.")
        captioned = {_key(entry.name) for entry in entries}
        if "train" not in splits.values():  # Lists of the held-out photos alone leave the rest for training.
            splits = dict.fromkeys(captioned, "train") | splits
        if left_out := captioned - splits.keys() - {""}:
            log.info("Leaving out %d photos that no split list names.", len(left_out))
        uncaptioned = [
            Entry(name, (), at_line(file, line), split)
            for file, (split, names) in self._layout.name_lists.items()
            for name, line in names.items()
            if _key(name) not in captioned
        ]
        listed = [entry for entry in entries if not entry.name or _key(entry.name) in splits]
        return [dataclasses.replace(entry, split=splits.get(_key(entry.name))) for entry in listed] + uncaptioned

    def _with_boxes(self, examples: list[Example]) -> list[Example]:
        wanted, boxes = {example.photo for example in examples}, {}
        for listing, splits in self._read.items():
            own = [example for group in splits.values() for example in group if example.photo in wanted]
            if own and (file := boxes_file(listing)):
                by_id = read_boxes(file)
                boxes.update({example.photo: by_id.get(example.id, ()) for example in own})
        return [dataclasses.replace(example, boxes=boxes.get(example.photo, ())) for example in examples]


def _named_for(listing: Listing, name: str) -> bool:
    return bool(re.fullmatch(rf"captions_{re.escape(name)}\d*\.json", listing.path.name))


def _split_of_folder(name: str) -> str | None:
    return next(filter(None, map(split_name, reversed(name_path(name).parts[:-1]))), None)


def _key(name: str) -> str:
    """Split lists may name a photo without its folder or its ending."""
    path = name_path(fold(name))
    return path.stem if is_photo(path.name) else path.name


def _gather(entries: Sequence[Entry], photos: dict[str, Path]) -> Splits:
    """One example per photo, with the captions of all its entries."""
    first: dict[Path, Entry] = {}
    captions: dict[Path, list[str]] = {}
    empty, nameless = [], []
    for entry in entries:
        if not entry.name:
            nameless.append(entry.place)
            continue
        photo = photos[entry.name]
        earlier = first.setdefault(photo, entry)
        if earlier.split != entry.split:
            raise DataError(
                f"{entry.place}: “{entry.name}” is in the {entry.split} split here, and in {earlier.split} at "
                f"{earlier.place}. A photo belongs to one split."
            )
        usable = [caption for caption in entry.captions if tokenize(caption)]
        captions.setdefault(photo, []).extend(usable)
        empty += [entry.place] * (max(len(entry.captions), 1) - len(usable))
    for places, fault in ((empty, "empty or missing captions"), (nameless, "entries that name no photo")):
        if places:
            log.warning("Skipping %s (%d):\n  %s", fault, len(places), "\n  ".join(dict.fromkeys(places)))
    splits: Splits = {}
    for photo, entry in first.items():
        if captions[photo]:
            example = Example(entry.name if entry.id is None else entry.id, photo, tuple(captions[photo]))
            splits.setdefault(entry.split, []).append(example)
    return splits
