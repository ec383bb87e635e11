"""Captions in rows: CSV, TSV and JSON Lines. This covers Kaggle's Flickr files and Hugging Face's imagefolder."""

import ast
import contextlib
import csv
import dataclasses
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from training.data.examples import DataError, Entry, at_line
from training.data.photos import PHOTO_SUFFIXES, is_photo
from training.data.splits import split_name, stated_split

_DELIMITERS = "\t;|,"
_ROWS_TO_SNIFF = 50
# Headings are compared in lower case, without spaces or punctuation. Each tuple goes from the surest to the least.
_PHOTO_HEADINGS = (
    r"(image|img|photo|picture)?file(name|path)?",
    r"(image|img|photo|picture)(name|path)?|path",
    r"(image|img|photo|picture)id",
)
_CAPTION_HEADINGS = (r"(image|photo)?captions?(text)?\d*", r"(text|comment|description|sentence|raw|alt|alttext)s?\d*")
_SWALLOWED_ROW = re.compile(rf"\n[^\n]*({'|'.join(map(re.escape, PHOTO_SUFFIXES))})\b", re.IGNORECASE)

Row = tuple[int, list[str]]  # its first line, and its cells


@dataclasses.dataclass(frozen=True)
class _Columns:
    photo: int
    captions: tuple[int, ...]
    split: int | None = None
    id: int | None = None

    def entry(self, cells: Sequence[Any], place: str) -> Entry:
        def cell(column: int | None) -> Any:
            value = None if column is None or column >= len(cells) else cells[column]
            return "" if value is None else value

        captions = [caption for column in self.captions for caption in _captions(cell(column), place)]
        if len(self.captions) > 1:  # A photo need not fill all of caption_1 to caption_5.
            captions = [caption for caption in captions if caption.strip()]
        key = str(cell(self.id)).strip()
        return Entry(
            name=str(cell(self.photo)).strip(),
            captions=tuple(captions),
            place=place,
            split=stated_split(str(cell(self.split)), place),
            id=int(key) if re.fullmatch(r"[0-9]{1,18}", key) else key or None,
        )


def table_delimiter(text: str) -> str | None:
    """The delimiter under which the first rows hold photos and captions. None if this is no such table."""

    def fit(delimiter: str) -> tuple[bool, int]:
        try:
            rows = [cells for _, cells in itertools.islice(_rows(text[:100_000], delimiter), _ROWS_TO_SNIFF)]
        except csv.Error:
            return False, 0
        return any(map(_is_header, rows)), sum(any(map(_names_photo, row)) and any(map(_is_prose, row)) for row in rows)

    best = max(_DELIMITERS, key=fit)
    return best if any(fit(best)) else None


def read_table(file: Path, text: str, delimiter: str) -> list[Entry]:
    try:
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise DataError(f"“{file}” cannot be read as a table: {error}. A quotation mark may be left open.") from error
    header_at = next((at for at, (_, cells) in enumerate(rows[:_ROWS_TO_SNIFF]) if _is_header(cells)), None)
    header: list[str] = []
    if header_at is None:
        body = list(itertools.dropwhile(lambda row: not any(map(_names_photo, row[1])), rows))
        columns = _columns_by_content(body, file)
    else:
        (line, header), body = rows[header_at], rows[header_at + 1 :]
        columns = _columns_by_heading(header, at_line(file, line))
    entries = []
    for line, cells in body:
        place = at_line(file, line)
        if cells == header:  # where files were joined end to end
            continue
        if any(_SWALLOWED_ROW.search(cell) for cell in cells):
            raise DataError(f"{place}: a quotation mark is left open, so this row runs into the next.")
        if header and len(cells) > len(header):
            raise DataError(
                f"{place}: {len(cells)} cells stand under {len(header)} headings. Put a caption that contains "
                f"{delimiter!r} in quotation marks, and give each further caption a row or a heading of its own."
            )
        if delimiter == "|" and len(cells) == len(header) - 1 and (split := re.fullmatch(r"(\d+)\s+(.+)", cells[-1])):
            cells = [*cells[:-1], *split.groups()]  # Kaggle's Flickr30k lacks one bar, after a caption's number.
        entries.append(columns.entry(cells, place))
    return entries


def is_json_lines(text: str) -> bool:
    for line in text.split("\n", _ROWS_TO_SNIFF)[:_ROWS_TO_SNIFF]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict) and (_is_header(list(record)) or any(map(_names_photo, map(str, record.values())))):
            return True
    return False


def read_json_lines(file: Path, text: str) -> list[Entry]:
    entries: list[Entry] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = at_line(file, number)
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{place}: this is not valid JSON ({getattr(error, 'msg', error)}).") from error
        if not isinstance(record, dict):
            raise DataError(f'{place}: expected an object such as {{"file_name": "a.jpg", "caption": "A dog."}}.')
        if entries and not _matching(list(record), _CAPTION_HEADINGS):
            record["caption"] = ""
        entries.append(_columns_by_heading(list(record), place).entry(list(record.values()), place))
    return entries


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold anything, without their empty cells at the end."""
    quoting: Any = csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL  # Kaggle's Flickr30k leaves quotes open.
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True), 1
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells
        line = reader.line_num + 1


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _matching(headings: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """The columns that match the first pattern that any does."""
    for pattern in patterns:
        if found := [column for column, heading in enumerate(headings) if re.fullmatch(pattern, _plain(heading))]:
            return found
    return []


def _is_header(cells: Sequence[str]) -> bool:
    return bool(_matching(cells, _PHOTO_HEADINGS) and _matching(cells, _CAPTION_HEADINGS))


def _names_photo(cell: str) -> bool:
    return is_photo(cell) and not re.search(r"[\t;|\n]", cell)


def _is_prose(cell: str) -> bool:
    return not is_photo(cell.partition("#")[0]) and not split_name(cell) and bool(re.search(r"[^\W\d_]{2}", cell))


def _columns_by_heading(headings: Sequence[str], place: str) -> _Columns:
    photos, captions = _matching(headings, _PHOTO_HEADINGS), _matching(headings, _CAPTION_HEADINGS)
    if not photos or not captions:
        raise DataError(f"{place}: expected the names “file_name” and “caption”, but found {list(headings)}.")
    kinds = {re.sub(r"s?\d*$", "", _plain(headings[column])): column for column in captions}
    for rivals, role, name in ((photos, "photo", "file_name"), (list(kinds.values()), "caption", "caption")):
        if len(rivals) > 1:
            raise DataError(
                f"{place}: both “{headings[rivals[0]]}” and “{headings[rivals[1]]}” could hold the {role}. "
                f"Call the right one “{name}”, and no other."
            )
    split, ids = _matching(headings, ["split|set|subset|partition"]), _matching(headings, _PHOTO_HEADINGS[-1:])
    return _Columns(photos[0], tuple(captions), split[0] if split else None, ids[0] if ids and ids != photos else None)


def _columns_by_content(rows: Sequence[Row], file: Path) -> _Columns:
    """For a table with no headings, or with ones in another language: one cell names a photo and one is prose."""
    found: dict[str, int] = {}
    for line, cells in rows:
        for role, test in (("photo", _names_photo), ("caption", _is_prose), ("split", split_name)):
            for column, cell in enumerate(cells):
                if test(cell) and found.setdefault(role, column) != column:
                    raise DataError(
                        f"{at_line(file, line)}: both column {found[role] + 1} and column {column + 1} could hold "
                        f"the {role}. Head the columns “file_name” and “caption”, and put a caption that contains "
                        "the delimiter in quotation marks."
                    )
    return _Columns(found["photo"], (found["caption"],), found.get("split"))


def _captions(value: Any, place: str) -> list[str]:
    """A cell holds a caption or a list of them, which a CSV spells as JSON or, from pandas, as Python."""
    if isinstance(value, str) and re.fullmatch(r"""\[\s*(['"].*['"])?\s*\]""", value, re.DOTALL):
        with contextlib.suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value)
    captions = value if isinstance(value, list) else [value]
    if not all(caption is None or isinstance(caption, str) for caption in captions):
        raise DataError(f"{place}: a caption must be text or a list of texts, not {value!r:.60}.")
    return [caption or "" for caption in captions]
