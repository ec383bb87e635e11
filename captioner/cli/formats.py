"""Captions of many photos as text, JSON Lines, CSV or COCO results, written row by row."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --help needs the formats' names, and must not wait for torch.
    from captioner.caption import Row

_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]{12})")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def as_text(rows: Iterable["Row"]) -> Iterator[str]:
    for row in rows:
        yield f"{printable(row.image)}\t{printable(row.caption)}\n"


def as_jsonl(rows: Iterable["Row"]) -> Iterator[str]:
    for row in rows:
        yield f"{json.dumps(vars(row))}\n"


def as_csv(rows: Iterable["Row"]) -> Iterator[str]:
    yield csv_line(["image", "model", "caption", "log_prob", "cut_off"])
    for row in rows:
        yield csv_line([row.image, row.model, row.caption, row.log_prob, json.dumps(row.cut_off)])


def as_coco(rows: Iterable["Row"]) -> Iterator[str]:
    """The id is the number in a COCO photo's name, and else the file's name. Where that is taken, it is the path."""
    used: set[int | str] = set()
    yield "["
    for row in rows:
        path = PurePath(row.image)
        key = int(match[1]) if (match := _COCO_NAME.fullmatch(path.stem)) else path.name
        key = row.image if key in used else key
        key = f"{row.image} ({len(used) + 1})" if key in used else key
        entry = {"image_id": key, "caption": row.caption, "file_name": row.image}
        yield f"{',' * bool(used)}\n{json.dumps(entry)}"
        used.add(key)
    yield "\n]\n"


FORMATS: dict[str, Callable[[Iterable["Row"]], Iterator[str]]] = {
    "text": as_text,
    "jsonl": as_jsonl,
    "csv": as_csv,
    "coco": as_coco,
}


def printable(text: str) -> str:
    """With control characters spelled out, so that a name can neither break a line nor command a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def csv_line(cells: Iterable[str | float | None]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(map(_cell, cells))
    return line.getvalue()


def _cell(text: str | float | None) -> str:
    """A spreadsheet would run a text that begins like a formula. After an apostrophe it shows it as text."""
    if not isinstance(text, str):
        return "" if text is None else f"{text:.4f}"
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
