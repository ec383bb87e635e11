"""Which files of a folder hold captions, boxes and split lists. Content decides, and names only say the split."""

import dataclasses
import filecmp
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from captioner.photo import PHOTO_SUFFIXES
from captioner.support.files import list_files
from training.data.examples import DataError, Listing
from training.data.formats.layout import COCO_NAME, UNREAD_SUFFIXES, Layout, add_file, add_name_list
from training.data.formats.sidecars import find_sidecars, read_sidecars
from training.data.formats.unsure import add_unsure, photo_stems, say_unread
from training.data.photos import fold
from training.data.splits import SPLITS, split_name, split_of_path
from training.data.text import mentions_key, read_text

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".token", ".jsonl", ".ndjson")
_LISTING_SUFFIXES = (".json", *_TEXT_SUFFIXES, ".xlsx", ".parquet", *UNREAD_SUFFIXES)
CAPTION_SUFFIXES = (*_LISTING_SUFFIXES, ".caption")
# In the Album's zip. The folder stops `datasets` from reading splits into photos' names, and is no split itself.
ALBUM_LISTING = "train", "metadata.jsonl"
_SHARD = re.compile(r"[-_.]\d+(-of-\d+.*)?\.parquet|^\d+\.parquet")
# Flickr8k has its captions a second time with the words reduced to their lemmas, and a readme that quotes some.
_IGNORED = re.compile(r".*\.lemma\..*|readme.*|licen[cs]e.*", re.IGNORECASE)


def recognise(source: Path, cache: Path | None = None, photos: Sequence[str] = ()) -> Layout:
    """The layout of a folder, or of one captions file. It has no listings if nothing there holds captions.

    `photos` count as lying in the folder, though only their names are at hand.
    """
    if source.is_file():
        beside = re.search(r"annotations?$|captions?$|text$", source.resolve().parent.name.lower())
        layout = Layout(source.resolve().parents[1] if beside else source.parent)
        add_file(layout, source, split_of_path(Path(source.name)))
        for file in sorted(source.parent.glob("*.txt")):
            if split := split_of_path(Path(file.name)):
                add_name_list(layout, file, split, read_text(file))
        add_unsure(layout, lambda: list_files(layout.root), cache)
        return layout

    layout = Layout(source, named=tuple(source / name for name in photos))
    for file in sorted([*source.glob("captions_*.json"), *source.glob("annotations/captions_*.json")]):
        add_file(layout, file, split_of_path(Path(file.name)))
    if layout.listings:  # COCO's own names settle it, whatever else lies there.
        plain = [listing for listing in layout.listings if split_name(listing.path.stem.removeprefix("captions_"))]
        if plain:
            layout.listings = [dataclasses.replace(listing, extra=listing not in plain) for listing in layout.listings]
        return layout

    files = [*list_files(source), *layout.named]
    sidecars = find_sidecars(files)
    if len(sidecars) <= len(SPLITS):  # A table or a list may share its name with a photo by chance.
        stems = photo_stems(files)
        sidecars = {text: photos for text, photos in sidecars.items() if not _names_photos(read_text(text), stems)}
    for file in files:
        readable = file.suffix.lower() in _LISTING_SUFFIXES and file.is_file()
        if readable and file not in sidecars and not _IGNORED.fullmatch(file.name):
            split = split_of_path(file.relative_to(source))
            try:
                add_file(layout, file, split)
            except DataError as error:  # Notes in a foreign encoding do no harm, but a lost split would.
                if split or file.suffix.lower() != ".txt":
                    raise
                layout.passed_over.append(str(error))
    if sidecars and layout.listings:
        raise DataError(
            f"Both “{layout.listings[0].path}” and text files such as “{next(iter(sidecars))}” hold captions. "
            "Give that file in place of the folder, or move it away."
        )
    if sidecars:
        layout.listings = [Listing(source, functools.partial(read_sidecars, source, files), None, (source,))]
    if (others := find_sidecars(files, ".caption")) and layout.listings:
        say_unread(next(iter(others)), layout.listings[0])
    elif others:
        read = functools.partial(read_sidecars, source, files, ".caption")
        layout.listings = [Listing(source, read, None, (source,))]
    add_unsure(layout, lambda: files, cache)
    layout.listings = _without_copies(layout.listings)
    if [listing.path.parts[-2:] for listing in layout.listings] == [ALBUM_LISTING] and all(
        mentions_key(layout.listings[0].path, key) for key in ("status", "model")
    ):
        layout.listings = [dataclasses.replace(layout.listings[0], split=None)]
    return layout


def check_no_rivals(listings: list[Listing]) -> None:
    """Two files for one split are ambiguous, unless each describes a folder of its own or they are shards."""
    for at, first in enumerate(listings):
        for second in listings[at + 1 :]:
            apart = _is_metadata(first.path) and _is_metadata(second.path) and first.path.parent != second.path.parent
            apart |= len({(listing.path.parent, _SHARD.sub("", listing.path.name)) for listing in (first, second)}) == 1
            if (first.split == second.split and not apart) or (first.split is None) != (second.split is None):
                raise DataError(
                    f"Both “{first.path}” and “{second.path}” could hold the captions"
                    f"{f' of the {first.split} split' if first.split else ''}. "
                    "Give one of them in place of the folder, or keep only one."
                )


def has_coco_name(file: Path) -> bool:
    return bool(COCO_NAME.fullmatch(file.name))


def boxes_file(listing: Listing) -> Path | None:
    """instances_val.json for captions_val.json, beside it or in the annotations folder."""
    named = COCO_NAME.fullmatch(listing.path.name)
    if named is None:
        return None
    folder = listing.path.parent
    stem = f"instances_{named[1].rstrip('0123456789')}"
    places = [folder, folder / "annotations", *([folder.parent] if folder.name == "annotations" else [])]
    candidates = [
        file for place in places for file in place.glob("instances_*.json") if file.stem.rstrip("0123456789") == stem
    ]
    return min(candidates, key=lambda file: (file.stem != f"instances_{named[1]}", file), default=None)


def _names_photos(text: str, stems: set[str]) -> bool:
    firsts = {fold(word).lstrip("0") for word in re.findall(r"^[^\s#:,;]+", text, re.MULTILINE)}
    return any(suffix in text.lower() for suffix in PHOTO_SUFFIXES) or (len(firsts) > 1 and firsts <= stems)


def _is_metadata(file: Path) -> bool:
    return file.stem.lower() == "metadata"


def _without_copies(listings: list[Listing]) -> list[Listing]:
    """Kaggle's Flickr30k holds its table twice."""
    kept: list[Listing] = []
    for listing in sorted(listings, key=lambda listing: len(listing.path.parts)):
        twins = (other.path for other in kept if other.split == listing.split and not _is_metadata(other.path))
        if not any(filecmp.cmp(listing.path, twin, shallow=False) for twin in twins):
            kept.append(listing)
    return kept
