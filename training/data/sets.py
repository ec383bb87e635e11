"""A data set on disk: its files' entries gathered by photo, and dealt into splits."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from captioner.language.text import goes_by_character, markers_note, tokenize
from training.data.assign import assign_splits
from training.data.chat import answer_in, say_dropped
from training.data.copies import copies_together, seeded_with_copies
from training.data.examples import DataError, Entry, Example, Listing
from training.data.formats.coco import read_boxes
from training.data.formats.recognise import Layout, boxes_file, check_no_rivals, has_coco_name
from training.data.formats.sidecars import caption_lines
from training.data.photos import PhotoFinder
from training.data.splits import SPLITS, sample, seeded_split, split_name

log = logging.getLogger(__name__)
# Reading 1 lets copies of a photo fall into different splits, takes each line of a description for a caption, and
# keeps a chat's markers. The runs that began so can go on only so.
READING = 2
Splits = dict[str | None, list[Example]]  # under None, the photos for which no split is given


class DataSet:
    """Get one from `open_data`."""

    usual_split = "test"  # to score
    reading = READING  # A stored run sets the one that it began with, before it asks for a split.

    def __init__(self, layout: Layout, name: str, terms: str = "") -> None:
        self.name, self.terms = name, terms  # for labels, and for the credit on a model card
        self._layout, self._finder = layout, PhotoFinder(layout.root, layout.named)
        self._read: dict[Listing, Splits] = {}
        self._first_entries: dict[Path, Entry] = {}
        self._seeded: dict[str, list[Example]] = {}
        self._together: dict[str, list[Example]] = {}
        self._emptied: list[str] = []  # seeded splits that had only copies

    def split(
        self, name: str, limit: int | None = None, *, boxes: bool = True, photos: bool = True, whole_file: bool = False
    ) -> list[Example]:
        """The photos of train, val, test or all. `limit` takes a fixed random sample, part of every larger one.

        Photos that are missing stay in the list. Without `photos`, a data set that downloads them does not.
        With `whole_file`, train is all of a captions_train.json, even where val has to be taken from it.
        """
        examples = (whole_file and name == "train" and self._of_own_file(name)) or self._examples(name)
        if not examples:
            others = [split for split in SPLITS if self._examples(split)]
            if not others:
                raise DataError(f"“{self._layout.listings[0].path}” has no photo with a caption.")
            if len(self._examples("all")) == 1:
                raise DataError(f"“{self.name}” has only one photo with a caption, so none is left for a {name} split.")
            only, *more = self._layout.listings
            cause = f" That comes from the name “{only.path.name}” or its folder's." if only.split and not more else ""
            if name in SPLITS and (self._stated(name) or name in self._emptied):
                cause = f" Its {name} photos are copies of photos there."
            raise DataError(f"“{self.name}” has no {name} split. It has {', '.join(others)}.{cause}")
        examples = sample(examples, limit)
        return self._with_boxes(examples) if boxes else examples

    def has(self, name: str) -> bool:
        return bool(self._examples(name))

    def training_photos(self, limit: int | None) -> list[Path]:
        return [example.photo for example in self.split("train", limit, boxes=False)]

    def split_sizes(self, limit: int | None) -> dict[str, int]:
        """Of the splits that it has. Nothing is downloaded for this."""
        return {name: len(sample(examples, limit)) for name in SPLITS if (examples := self._examples(name))}

    def to_download(self, limit: int | None) -> int:
        """About how many bytes its three splits still need."""
        return 0

    def _examples(self, name: str) -> list[Example]:
        if name == "all":
            photos = {example.photo: example for split in SPLITS for example in self._dealt(split)}
            return self._of_own_file(name) or list(photos.values())
        if name not in SPLITS:
            split = split_name(name)
            return self._of_own_file(name) or (self._examples(split) if split else [])
        dealt = self._dealt(name)
        return self._with_copies_together()[name] if dealt and self.reading > 1 else dealt

    def _dealt(self, split: str) -> list[Example]:
        """As the data states it, or else by the seeded choice."""
        stated = self._stated(split)
        return stated if (stated and split != "train") or self._stated("val") else self._held_out()[split]

    def _with_copies_together(self) -> dict[str, list[Example]]:
        if not self._together:
            dealt: dict[str, list[Example]] = {split: [] for split in SPLITS}
            for split in SPLITS:
                with contextlib.suppress(DataError):  # A split that cannot be read is refused when it is asked for.
                    dealt[split] = self._dealt(split)
            self._together = copies_together(dealt)
            for split in SPLITS[1:]:
                if moved := {example.photo for example in dealt[split]} - {
                    example.photo for example in self._together[split]
                }:
                    log.warning(
                        "%d photos leave the %s split, as an earlier split has copies of them. One is “%s”.",
                        *(len(moved), split, min(moved)),
                    )
        return self._together

    def _of_own_file(self, name: str) -> list[Example]:
        """Those of captions_val.json or captions_val2014.json for val, and of captions_night.json for night."""
        pattern = re.compile(rf"captions_{re.escape(name)}\d*\.json")
        listings = [listing for listing in self._layout.listings if pattern.fullmatch(listing.path.name)]
        check_no_rivals(listings)
        return [example for listing in listings for examples in self._splits(listing).values() for example in examples]

    def _stated(self, split: str | None) -> list[Example]:
        if split and (examples := self._of_own_file(split)):
            return examples
        listings = [listing for listing in self._layout.listings if not listing.extra]
        wanted = [listing for listing in listings if listing.split in (split, None)]
        check_no_rivals(wanted)
        if split in self._layout.damaged and not wanted and self.reading > 1:  # No seeded choice may stand in for it.
            raise DataError(self._layout.damaged[split])
        for listing in listings:  # Only then does a photo in two splits show. COCO's files are too large for that.
            if listing.split and not has_coco_name(listing.path):
                self._splits(listing)
        return [example for listing in wanted for example in self._splits(listing).get(split, ())]

    def _held_out(self) -> dict[str, list[Example]]:
        if not self._seeded:
            training, unsplit = self._stated("train"), self._stated(None)
            by_name = seeded_split(training + unsplit, with_test=not training and not self._stated("test"))
            self._seeded = seeded_with_copies(by_name) if self.reading > 1 else by_name
            self._emptied = [split for split in SPLITS if by_name[split] and not self._seeded[split]]
            sizes = ", ".join(f"{len(examples):,} {name}" for name, examples in self._seeded.items() if examples)
            if sizes:
                lack = "val split" if training else "splits"
                log.info("“%s” names no %s, so a seeded split by photo is used: %s.", self.name, lack, sizes)
        return self._seeded

    def _splits(self, listing: Listing) -> Splits:
        if listing not in self._read:
            entries = assign_splits(listing, self._entries_of(listing), self._layout.name_lists)
            photos = self._finder.find_all(listing, entries)
            # COCO's files may repeat a photo on purpose, as captions_val_small.json would.
            _check_one_split(entries, photos, {} if has_coco_name(listing.path) else self._first_entries)
            self._read[listing] = _gather(entries, photos)
        return self._read[listing]

    def _entries_of(self, listing: Listing) -> list[Entry]:
        entries = listing.read()
        if self.reading > 1:
            return _answers(entries)
        if listing.path.is_dir():  # of text files
            return [dataclasses.replace(entry, captions=caption_lines("\n".join(entry.captions))) for entry in entries]
        return entries

    def _with_boxes(self, examples: list[Example]) -> list[Example]:
        wanted, boxes = {example.photo for example in examples}, {}
        for listing, splits in self._read.items():
            listed = [example for group in splits.values() for example in group if example.photo in wanted]
            if listed and (file := boxes_file(listing)):
                by_id = read_boxes(file)
                boxes.update({example.photo: by_id.get(example.id, ()) for example in listed})
        return [dataclasses.replace(example, boxes=boxes.get(example.photo, ())) for example in examples]


class BarePhotos(DataSet):
    """A folder of photos that have no captions, and so no splits."""

    usual_split = "all"

    def __init__(self, folder: Path, photos: Sequence[Path]) -> None:
        super().__init__(Layout(folder), folder.resolve().name)
        self._photos = [Example(photo.relative_to(folder).as_posix(), photo, ()) for photo in photos]

    def split(self, name: str, limit: int | None = None, **options: bool) -> list[Example]:
        if name != "all":
            raise DataError(f"“{self.name}” has photos without captions, and so no {name} split. Leave out --split.")
        return sample(self._photos, limit)

    def has(self, name: str) -> bool:
        return name == "all"

    def split_sizes(self, limit: int | None) -> dict[str, int]:
        return {"all": len(self.split("all", limit))}

    def training_photos(self, limit: int | None) -> list[Path]:
        return [example.photo for example in self.split("all", limit)]


def _check_one_split(entries: Sequence[Entry], photos: dict[str, Path], first: dict[Path, Entry]) -> None:
    for entry in entries:
        if entry.name and entry.split and (earlier := first.setdefault(photos[entry.name], entry)).split != entry.split:
            raise DataError(
                f"{entry.place}: “{entry.name}” is in the {entry.split} split here, and in {earlier.split} at "
                f"{earlier.place}. A photo belongs to one split, with all its captions."
            )


def _answers(entries: Sequence[Entry]) -> list[Entry]:
    """Captions that a chat model wrote may still have its markers."""
    answers = [tuple(answer_in(caption, entry.place) for caption in entry.captions) for entry in entries]
    say_dropped([text for entry in entries for text in entry.captions], [text for texts in answers for text in texts])
    pairs = zip(entries, answers, strict=True)
    return [entry if texts == entry.captions else dataclasses.replace(entry, captions=texts) for entry, texts in pairs]


def _gather(entries: Sequence[Entry], photos: dict[str, Path]) -> Splits:
    """One example per photo, with the captions of all its entries."""
    first: dict[Path, Entry] = {}
    captions: dict[Path, list[str]] = {}
    prompts: dict[Path, list[str]] = {}
    drafters: dict[Path, tuple[str, ...]] = {}
    empty, nameless = [], []
    for entry in entries:
        if not entry.name:
            nameless.append(entry.place)
            continue
        photo = photos[entry.name]
        usable = [caption for caption in entry.captions if tokenize(caption)]
        if usable:
            first.setdefault(photo, entry)
            if entry.status == "draft" and entry.model:
                drafters[photo] = (*drafters.get(photo, ()), entry.model)
        captions.setdefault(photo, []).extend(usable)
        prompts.setdefault(photo, []).extend([entry.prompt] * len(usable))
        empty += [entry.place] * (max(len(entry.captions), 1) - len(usable))
    for places, fault in ((empty, "empty or missing captions"), (nameless, "entries that name no photo")):
        if places:
            log.warning("Skipping %s (%d):\n  %s", fault, len(places), "\n  ".join(dict.fromkeys(places)))
    if drafts := sum(entry.status == "draft" for entry in entries):
        log.warning("%d of %d captions are a model's unedited drafts.", drafts, len(entries))
    _say_how_read([caption for texts in captions.values() for caption in texts])
    splits: Splits = {}
    for photo, entry in first.items():
        key = entry.name if entry.id is None else entry.id
        asked = tuple(prompts[photo]) if any(prompts[photo]) else ()
        example = Example(key, photo, tuple(captions[photo]), drafted_by=drafters.get(photo, ()), prompts=asked)
        splits.setdefault(entry.split, []).append(example)
    return splits


def _say_how_read(captions: Sequence[str]) -> None:
    if note := markers_note(captions):
        log.warning(note)
    if any(map(goes_by_character, captions)):
        log.info("Chinese and Japanese captions are read by character.")
