"""JSON Lines, with an object for each photo or each caption."""

import json
from pathlib import Path

from training.data.examples import DataError, Entry, at_line
from training.data.formats.columns import columns_by_heading, has_caption_heading, is_header, names_photo

_ROWS_TO_SNIFF = 50


def is_json_lines(text: str) -> bool:
    for line in text.split("\n", _ROWS_TO_SNIFF)[:_ROWS_TO_SNIFF]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict) and (is_header(list(record)) or any(map(names_photo, map(str, record.values())))):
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
        if entries and not has_caption_heading(list(record)):
            record["caption"] = ""
        entries.append(columns_by_heading(list(record), place).entry(list(record.values()), place))
    return entries
