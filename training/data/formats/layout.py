"""What was found in a folder, and what a glance at one file adds to that."""

import contextlib
import dataclasses
import functools
import re
from pathlib import Path

from training.data.examples import Entry, Listing, NameLists
from training.data.formats.coco import read_coco
from training.data.formats.columns import NoCaptions
from training.data.formats.flickr import is_token_file, read_name_list, read_tokens
from training.data.formats.karpathy import read_karpathy
from training.data.formats.records import is_json_lines, read_json_file, read_json_lines
from training.data.formats.tables import read_table, table_delimiter
from training.data.text import mentions_key, read_text

UNREAD_SUFFIXES = (".xls", ".ods", ".numbers")
JSON_LINES = ".jsonl", ".ndjson"
COCO_NAME = re.compile(r"captions_(.+)\.json")


@dataclasses.dataclass
class Layout:
    root: Path  # the photos lie somewhere under it
    listings: list[Listing] = dataclasses.field(default_factory=list)
    name_lists: NameLists = dataclasses.field(default_factory=dict)
    passed_over: list[str] = dataclasses.field(default_factory=list)  # why files that might hold captions gave none
    unsure: dict[Path, str | None] = dataclasses.field(default_factory=dict)  # files for unsure.py, with their splits
    named: tuple[Path, ...] = ()  # photos that count as being there, and are not on disk
    damaged: dict[str, str] = dataclasses.field(default_factory=dict)  # by split, why its file cannot be read


def add_file(layout: Layout, file: Path, split: str | None) -> None:
    if file.suffix.lower() in UNREAD_SUFFIXES:
        layout.passed_over.append(f"“{file}” cannot be read as it is. Save it as CSV.")
        return
    layout.unsure[file] = split
    if file.suffix.lower() in (".xlsx", ".parquet"):
        return
    coco_name = COCO_NAME.fullmatch(file.name)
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
    if is_json_list(text := read_text(file)):
        return
    if is_json_lines(text) and (file.suffix.lower() != ".json" or _is_record(text)):
        read = functools.partial(read_json_lines, file, text)
    elif file.suffix.lower() == ".json" or (split and add_name_list(layout, file, split, text)):
        return
    elif is_token_file(text):
        read = functools.partial(read_tokens, file, text)
    elif delimiter := table_delimiter(text):
        read = functools.partial(read_table, file, text, delimiter)
    else:
        return
    layout.listings.append(Listing(file, read, split))


def add_name_list(layout: Layout, file: Path, split: str, text: str) -> bool:
    if names := read_name_list(text):
        layout.name_lists[file] = split, names
    return bool(names)


def has_a_record_per_line(file: Path, text: str) -> bool:
    """Whether the file is JSON Lines, by its ending or its first two lines, whatever keys its records have."""
    return not is_json_list(text) and (file.suffix.lower() in JSON_LINES or bool(re.match(r"\s*{.*}\s*\n\s*{", text)))


def is_json_list(text: str) -> bool:
    return bool(re.match(r"\s*\[\s*{", text))


def _is_record(text: str) -> bool:
    """Whether the first line is a record of its own, and not the start of one JSON value."""
    return is_json_lines(text.lstrip().partition("\n")[0])


def _read_coco_or_records(file: Path) -> list[Entry]:
    """Other layouts borrow COCO's file names."""
    if not all(mentions_key(file, key) for key in ("images", "annotations")):
        with contextlib.suppress(NoCaptions):
            if entries := read_json_file(file):
                return entries
    return read_coco(file)
