"""Captions in rows: CSV, TSV and Excel. This covers Kaggle's Flickr files and Hugging Face's imagefolder."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from captioner.photo import PHOTO_SUFFIXES
from training.data.examples import DataError, Entry, at_line
from training.data.formats.columns import (
    Columns,
    Row,
    as_chosen,
    check_chosen,
    columns_by_content,
    columns_by_heading,
    is_header,
    is_prose,
    names_photo,
)
from training.data.formats.fields import as_records, field_roles
from training.data.splits import split_name

_DELIMITERS = "\t;|,"
_ROWS_TO_SNIFF = 50
_MOST_EMPTY_CELLS = 1_100_000  # One far cell costs all those before it. A sheet has 1,048,576 rows.
_SWALLOWED_ROW = re.compile(rf"\n[^\n]*({'|'.join(map(re.escape, PHOTO_SUFFIXES))})\b", re.IGNORECASE)


def table_delimiter(text: str) -> str | None:
    """The delimiter under which the first rows hold photos and captions. None if this is no such table."""

    def fit(delimiter: str) -> tuple[bool, int]:
        try:
            return _fit([cells for _, cells in itertools.islice(_rows(text[:100_000], delimiter), _ROWS_TO_SNIFF)])
        except csv.Error:
            return False, 0

    best = max(_DELIMITERS, key=fit)
    return best if any(fit(best)) else None


def read_table(file: Path, text: str, delimiter: str) -> list[Entry]:
    try:
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise DataError(f"“{file}”, {error}") from error
    header_line, header, body, columns = _layout(file, rows)
    if header and delimiter == ",":
        _check_no_spill(file, text, header_line, columns)
    entries = []
    for line, cells in body:
        place = at_line(file, line)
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


def read_workbook(file: Path) -> list[Entry]:
    """The one sheet that has captions, or one for each split."""
    import openpyxl

    try:
        with contextlib.closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets, empty = {sheet.title: list[Row]() for sheet in book.worksheets}, 0
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs state a wrong size.
                for line, row in enumerate(sheet.values, 1):
                    if (empty := empty + (row.count(None) if row else 1)) > _MOST_EMPTY_CELLS:
                        raise ValueError(f"it has over {_MOST_EMPTY_CELLS:,} empty cells. Delete the far ones")
                    if row and (cells := _trimmed(row)):
                        sheets[sheet.title].append((line, cells))
    except Exception as error:  # It passes on the errors of zipfile and of its XML parser.
        raise DataError(f"“{file}” cannot be read as an Excel workbook: {error}.") from error
    sheets = {title: rows for title, rows in sheets.items() if any(_fit([cells for _, cells in rows[:_ROWS_TO_SNIFF]]))}
    if len(sheets) > 1 and not all(map(split_name, sheets)):
        raise DataError(f"“{file}”: both the sheets “{'” and “'.join(list(sheets)[:2])}” could hold the captions.")
    entries = []
    for title, sheet_rows in sheets.items():
        _, _, body, columns = _layout(file, sheet_rows)
        entries += [columns.entry(cells, at_line(file, line)).within(split_name(title)) for line, cells in body]
    return entries


def _fit(rows: Sequence[Sequence[str]]) -> tuple[bool, int]:
    """Whether there are headings, and how many rows hold a photo and words."""
    return any(map(is_header, rows)), sum(any(map(names_photo, row)) and any(map(is_prose, row)) for row in rows)


def _layout(file: Path, rows: Sequence[Row]) -> tuple[int, list[str], list[Row], Columns]:
    """The headings' line and the headings, if there are any. Then the rows under them, and what each column holds."""
    header_at = next((at for at, (_, cells) in enumerate(rows[:_ROWS_TO_SNIFF]) if is_header(cells)), None)
    check_chosen(rows[header_at or 0][1] if rows else [], f"“{file}”")
    if header_at is None:
        body = list(itertools.dropwhile(lambda row: not any(map(names_photo, row[1])), rows))
        return 0, [], body, columns_by_content(body, file)
    line, header = rows[header_at]
    body = [row for row in rows[header_at + 1 :] if row[1] != header]  # Files may have been joined end to end.
    header, place = as_chosen(header), at_line(file, line)
    names = field_roles(as_records(header, body, place))
    columns = columns_by_heading([names.get(heading, heading) for heading in header], place)
    return line, header, body, columns


def _trimmed(row: Iterable[object]) -> list[str]:
    """Without its empty cells at the end."""
    cells = ["" if cell is None else str(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold anything."""
    quoting: Any = csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL  # Kaggle's Flickr30k leaves quotes open.
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True), 1
    try:
        for row in reader:
            if cells := _trimmed(row):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = "A quotation mark may be left open." if reader.line_num > line else "Shorten it."
        raise csv.Error(f"line {line}: a cell has over {csv.field_size_limit():,} characters. {cause}") from error


def _check_no_spill(file: Path, text: str, header_line: int, columns: Columns) -> None:
    """In `b.jpg,A big, fat cat` the space gives away a caption that runs on into the next column."""
    reader = csv.reader(io.StringIO(text))
    for cells in reader:
        for at in columns.captions:
            if reader.line_num > header_line and len(cells) > at + 1:
                caption, following = cells[at : at + 2]
                if caption[:1].strip() and re.match(r" [a-z]+ \w", following):
                    raise DataError(
                        f"{at_line(file, reader.line_num)}: the caption seems to go on after the comma. "
                        "Put it in quotation marks, or take out the space after the comma."
                    )
