"""Captions in rows: CSV and TSV. This covers Kaggle's Flickr files and Hugging Face's imagefolder."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from captioner.photo import PHOTO_SUFFIXES
from training.data.examples import DataError, Entry, at_line
from training.data.formats.columns import (
    Columns,
    Row,
    check_no_other_prose,
    columns_by_content,
    columns_by_heading,
    is_header,
    is_prose,
    names_photo,
)

_DELIMITERS = "\t;|,"
_ROWS_TO_SNIFF = 50
_SWALLOWED_ROW = re.compile(rf"\n[^\n]*({'|'.join(map(re.escape, PHOTO_SUFFIXES))})\b", re.IGNORECASE)


def table_delimiter(text: str) -> str | None:
    """The delimiter under which the first rows hold photos and captions. None if this is no such table."""

    def fit(delimiter: str) -> tuple[bool, int]:
        try:
            rows = [cells for _, cells in itertools.islice(_rows(text[:100_000], delimiter), _ROWS_TO_SNIFF)]
        except csv.Error:
            return False, 0
        return any(map(is_header, rows)), sum(any(map(names_photo, row)) and any(map(is_prose, row)) for row in rows)

    best = max(_DELIMITERS, key=fit)
    return best if any(fit(best)) else None


def read_table(file: Path, text: str, delimiter: str) -> list[Entry]:
    try:
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise DataError(f"“{file}” cannot be read as a table: {error}. A quotation mark may be left open.") from error
    header_at = next((at for at, (_, cells) in enumerate(rows[:_ROWS_TO_SNIFF]) if is_header(cells)), None)
    header: list[str] = []
    if header_at is None:
        body = list(itertools.dropwhile(lambda row: not any(map(names_photo, row[1])), rows))
        columns = columns_by_content(body, file)
    else:
        (line, header), body = rows[header_at], rows[header_at + 1 :]
        columns = columns_by_heading(header, at_line(file, line))
        check_no_other_prose(header, body, columns, at_line(file, line))
        if delimiter == ",":
            _check_no_spill(file, text, line, columns)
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
