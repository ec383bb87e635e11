"""Which files of a folder hold captions, boxes and split lists. Content decides, and names only say the split."""

import contextlib
import dataclasses
import filecmp
import functools
import logging
import re
from pathlib import Path

from captioner.files import list_files
from captioner.photo import PHOTO_SUFFIXES, is_photo
from training.data.examples import DataError, Entry, Listing, NameLists
from training.data.formats.coco import read_coco
from training.data.formats.columns import NoCaptions
from training.data.formats.flickr import ANY_LINE, is_token_file, read_name_list, read_tokens
from training.data.formats.karpathy import read_karpathy
from training.data.formats.parquet import read_parquet
from training.data.formats.records import is_json_lines, read_json_lines, read_json_value
from training.data.formats.sidecars import find_sidecars, read_sidecars
from training.data.formats.tables import read_table, read_workbook, table_delimiter
from training.data.photos import fold, name_path
from training.data.splits import SPLITS, split_name, split_of_path
from training.data.text import mentions_key, read_json, read_text
from training.disk import default_cache_folder

log = logging.getLogger(__name__)
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".token", ".jsonl", ".ndjson")
_UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
_LISTING_SUFFIXES = (".json", *_TEXT_SUFFIXES, ".xlsx", ".parquet", *_UNREAD_SUFFIXES)
CAPTION_SUFFIXES = (*_LISTING_SUFFIXES, ".caption")
_BYTES_TO_GLANCE_AT = 20_000_000
_SHARD = re.compile(r"[-_.]\d+(-of-\d+.*)?\.parquet|^\d+\.parquet")
_COCO_NAME = re.compile(r"captions_(.+)\.json")
# Flickr8k has its captions a second time with the words reduced to their lemmas, and a readme that quotes some.
_IGNORED = re.compile(r".*\.lemma\..*|readme.*|licen[cs]e.*", re.IGNORECASE)


@dataclasses.dataclass
class Layout:
    root: Path  # the photos lie somewhere under it
    listings: list[Listing] = dataclasses.field(default_factory=list)
    name_lists: NameLists = dataclasses.field(default_factory=dict)
    passed_over: list[str] = dataclasses.field(default_factory=list)  # why files that might hold captions gave none
    # Files, with their splits, to read only if nothing else has that split. They may as well be a model's results.
    unsure: dict[Path, str | None] = dataclasses.field(default_factory=dict)


def recognise(source: Path, cache: Path | None = None) -> Layout:
    """The layout of a folder, or of one captions file. It has no listings if nothing there holds captions."""
    if source.is_file():
        beside = re.search(r"annotations?$|captions?$|text$", source.resolve().parent.name.lower())
        layout = Layout(source.resolve().parents[1] if beside else source.parent)
        _add_file(layout, source, split_of_path(Path(source.name)))
        for file in sorted(source.parent.glob("*.txt")):
            if split := split_of_path(Path(file.name)):
                _add_name_list(layout, file, split, read_text(file))
        _add_unsure(layout, cache)
        return layout

    layout = Layout(source)
    for file in sorted([*source.glob("captions_*.json"), *source.glob("annotations/captions_*.json")]):
        _add_file(layout, file, split_of_path(Path(file.name)))
    if layout.listings:  # COCO's own names settle it, whatever else lies there.
        plain = [listing for listing in layout.listings if split_name(listing.path.stem.removeprefix("captions_"))]
        if plain:
            layout.listings = [dataclasses.replace(one, extra=one not in plain) for one in layout.listings]
        return layout

    files = list_files(source)
    sidecars = find_sidecars(files)
    if len(sidecars) <= len(SPLITS):  # A table or a list may share its name with a photo by chance.
        stems = _photo_stems(files)
        sidecars = {text: photos for text, photos in sidecars.items() if not _names_photos(read_text(text), stems)}
    for file in files:
        readable = file.suffix.lower() in _LISTING_SUFFIXES and file.is_file()
        if readable and file not in sidecars and not _IGNORED.fullmatch(file.name):
            split = split_of_path(file.relative_to(source))
            try:
                _add_file(layout, file, split)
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
        _say_unread(next(iter(others)), layout.listings[0])
    elif others:
        read = functools.partial(read_sidecars, source, files, ".caption")
        layout.listings = [Listing(source, read, None, (source,))]
    _add_unsure(layout, cache)
    layout.listings = _without_copies(layout.listings)
    return layout


def check_no_rivals(listings: list[Listing]) -> None:
    """Two files for one split are ambiguous, unless each describes a folder of its own or they are shards."""
    for at, first in enumerate(listings):
        for second in listings[at + 1 :]:
            apart = _is_metadata(first.path) and _is_metadata(second.path) and first.path.parent != second.path.parent
            apart |= len({(own.path.parent, _SHARD.sub("", own.path.name)) for own in (first, second)}) == 1
            if (first.split == second.split and not apart) or (first.split is None) != (second.split is None):
                raise DataError(
                    f"Both “{first.path}” and “{second.path}” could hold the captions"
                    f"{f' of the {first.split} split' if first.split else ''}. "
                    "Give one of them in place of the folder, or keep only one."
                )


def has_coco_name(file: Path) -> bool:
    return bool(_COCO_NAME.fullmatch(file.name))


def boxes_file(listing: Listing) -> Path | None:
    """instances_val.json for captions_val.json, beside it or in the annotations folder."""
    named = _COCO_NAME.fullmatch(listing.path.name)
    if named is None:
        return None
    folder = listing.path.parent
    stem = f"instances_{named[1].rstrip('0123456789')}"
    places = [folder, folder / "annotations", *([folder.parent] if folder.name == "annotations" else [])]
    found = [
        file for place in places for file in place.glob("instances_*.json") if file.stem.rstrip("0123456789") == stem
    ]
    return min(found, key=lambda file: (file.stem != f"instances_{named[1]}", file), default=None)


def _add_file(layout: Layout, file: Path, split: str | None) -> None:
    if file.suffix.lower() in _UNREAD_SUFFIXES:
        layout.passed_over.append(f"“{file}” cannot be read as it is. Save it as CSV.")
        return
    layout.unsure[file] = split
    if file.suffix.lower() in (".xlsx", ".parquet"):
        return
    coco_name = _COCO_NAME.fullmatch(file.name)
    if file.suffix.lower() == ".json":
        if all(mentions_key(file, key) for key in ("sentences", "filename", "images")):
            layout.listings.append(Listing(file, functools.partial(read_karpathy, file), split))
            return
        if coco_name or all(mentions_key(file, key) for key in ("caption", "annotations", "images")):
            label = coco_name[1] if coco_name else file.stem
            folders = (layout.root / "images", layout.root / label, file.parent, layout.root)
            layout.listings.append(Listing(file, functools.partial(_read_coco_or_records, file), split, folders))
            return
        if not mentions_key(file, "file_name") or mentions_key(file, "annotations"):
            return  # Else it may be JSON Lines under this ending.
    if _is_json_list(text := read_text(file)):
        return
    if is_json_lines(text) and (file.suffix.lower() != ".json" or _is_record(text)):
        read = functools.partial(read_json_lines, file, text)
    elif file.suffix.lower() == ".json" or (split and _add_name_list(layout, file, split, text)):
        return
    elif is_token_file(text):
        read = functools.partial(read_tokens, file, text)
    elif delimiter := table_delimiter(text):
        read = functools.partial(read_table, file, text, delimiter)
    else:
        return
    layout.listings.append(Listing(file, read, split))


def _read_coco_or_records(file: Path) -> list[Entry]:
    """Other layouts borrow COCO's file names."""
    if not all(mentions_key(file, key) for key in ("images", "annotations")):
        with contextlib.suppress(NoCaptions):
            if entries := read_json_value(read_json(file), f"“{file}”"):
                return entries
    return read_coco(file)


def _add_unsure(layout: Layout, cache: Path | None) -> None:
    sure = list(layout.listings)
    known = {*layout.name_lists, *(listing.path for listing in sure)}
    stems = functools.cache(lambda: _photo_stems(list_files(layout.root)))
    for file, split in layout.unsure.items():
        if file in known or (sure and file.suffix.lower() == ".json" and mentions_key(file, "image_id")):
            continue  # The last is COCO's results format.
        rival = next((listing for listing in sure if split is None or listing.split in (None, split)), None)
        store = (cache or default_cache_folder()) / "unpacked" / f"parquet-{split or 'all'}"
        is_parquet = file.suffix.lower() == ".parquet"
        if rival and is_parquet:  # Reading it would unpack its photos.
            _say_unread(file, rival)
        if rival and (is_parquet or file.stat().st_size > _BYTES_TO_GLANCE_AT):
            continue
        try:
            entries = _read_unsure(file, store)
        except DataError as error:
            if (is_parquet or (split and not sure)) and not isinstance(error, NoCaptions):  # A part would be lost.
                raise
            layout.passed_over.append(str(error))
            continue
        names = [name_path(fold(entry.name)).name for entry in entries if entry.name and any(entry.captions)]
        if 2 * sum(is_photo(name) or name.lstrip("0") in stems() for name in names) <= len(names):
            layout.passed_over.append(f"“{file}” has no rows with a photo and a caption.")
        elif rival:
            _say_unread(file, rival)
        else:  # The Hub calls a data set's only part "train" or "test", even if its rows have splits of their own.
            own_splits = is_parquet and all(entry.split for entry in entries)
            layout.listings.append(Listing(file, entries.copy, None if own_splits else split, (file.parent, store)))


def _say_unread(file: Path, rival: Listing) -> None:
    read = f"“{rival.path}”" if rival.path.is_file() else "the .txt beside each photo"
    log.warning("The captions come from %s. “%s” seems to hold some too, and is not read.", read, file)


def _read_unsure(file: Path, store: Path) -> list[Entry]:
    suffix = file.suffix.lower()
    if suffix in (".parquet", ".xlsx"):
        return read_parquet(file, store) if suffix == ".parquet" else read_workbook(file)
    is_list = _is_json_list(text := read_text(file))
    if not is_list and (suffix in (".jsonl", ".ndjson") or re.match(r"\s*{.*}\s*\n\s*{", text)):
        return read_json_lines(file, text)
    if is_list or suffix == ".json":
        return read_json_value(read_json(file), f"“{file}”")
    return read_tokens(file, text, ANY_LINE)


def _add_name_list(layout: Layout, file: Path, split: str, text: str) -> bool:
    if names := read_name_list(text):
        layout.name_lists[file] = split, names
    return bool(names)


def _is_json_list(text: str) -> bool:
    return bool(re.match(r"\s*\[\s*{", text))


def _is_record(text: str) -> bool:
    """Whether the first line is a record of its own, and not the start of one JSON value."""
    return is_json_lines(text.lstrip().partition("\n")[0])


def _photo_stems(files: list[Path]) -> set[str]:
    return {fold(file.stem).lstrip("0") for file in files if is_photo(file.name)}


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
