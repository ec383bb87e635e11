"""JSON of any shape, and Parquet, become records with named fields. One rule then finds the photo and the captions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from training.data.examples import DataError, Entry, at_line
from training.data.formats.columns import (
    NoCaptions,
    Record,
    as_chosen,
    check_chosen,
    columns_by_heading,
    is_header,
    named_like,
    names_photo,
)
from training.data.formats.fields import field_roles
from training.data.splits import split_name
from training.data.text import read_json

_LINES_TO_SNIFF = 50
_ASKING, _ANSWERING = {"human", "user", "system"}, {"gpt", "assistant", "model"}
_SAID = "value", "content", "text", "parts"


def read_records(records: Iterable[Record]) -> list[Entry]:
    if records := list(records):
        check_chosen(list({key: None for _, fields in records for key in fields}), records[0][0])
    questions = [_question(fields) for _, fields in records]
    records = [
        (place, dict(zip(as_chosen(list(fields)), map(_plain, fields.values()), strict=True)))
        for place, fields in records
    ]
    names, entries = field_roles(records), []
    for (place, fields), question in zip(records, questions, strict=True):
        fields = question | {names.get(key, key): value for key, value in fields.items()}
        fields |= {role: "" for role in ("file_name", "caption") if not named_like(role, list(fields))}
        entries.append(columns_by_heading(list(fields), place).entry(list(fields.values()), place))
    return entries


def read_json_file(file: Path) -> list[Entry]:
    return read_json_value(read_json(file, _gathered), f"“{file}”")


def read_json_value(value: Any, place: str) -> list[Entry]:
    """A list of records, an object of columns, an object keyed by photo, or any of these under a key."""
    if isinstance(value, dict):
        inner = {key: member for key, member in value.items() if member and isinstance(member, list | dict)}
        if is_header(list(inner)) and not any(
            isinstance(next(iter(_items(member))), dict) for member in inner.values()
        ):
            columns = {
                key: member if isinstance(member, dict) else dict(enumerate(member)) for key, member in inner.items()
            }
            indexes = dict.fromkeys(at for column in columns.values() for at in column)
            value = [{key: column.get(at) for key, column in columns.items()} for at in indexes]
        elif any(map(names_photo, value)) or not (groups := _groups(inner, place)):
            return read_records((f"{place}, “{key}”", _keyed(key, member)) for key, member in value.items())
        elif len(groups) > 1 and not all(map(split_name, groups)):
            raise DataError(f"{place}: both “{'” and “'.join(list(groups)[:2])}” could hold the captions. Keep one.")
        else:
            return [entry.within(split_name(key)) for key, entries in groups.items() for entry in entries]
    rows = (dict(enumerate(row, 1)) if isinstance(row, list) else row for row in _items(value))
    return read_records(
        (f"{place}, entry {number}", {str(key): cell for key, cell in row.items()})
        for number, row in enumerate(rows, 1)
        if isinstance(row, dict)
    )


def is_json_lines(text: str) -> bool:
    for line in text.split("\n", _LINES_TO_SNIFF)[:_LINES_TO_SNIFF]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict) and (is_header(list(record)) or any(map(names_photo, map(str, record.values())))):
            return True
    return False


def read_json_lines(file: Path, text: str) -> list[Entry]:
    lines = ((at_line(file, number), line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return read_records((place, _object(line, place)) for place, line in lines)


def _object(line: str, place: str) -> dict[str, Any]:
    try:
        record = json.loads(line, object_pairs_hook=_gathered)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{place}: this is not valid JSON ({getattr(error, 'msg', error)}).") from error
    if not isinstance(record, dict):
        raise DataError(f'{place}: expected an object such as {{"file_name": "a.jpg", "caption": "A dog."}}.')
    return record


def _gathered(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key keeps all its values, as a photo with several rows in a table does."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if (earlier := fields.setdefault(key, value)) is not value and earlier != value:
            fields[key] = [item for side in (earlier, value) for item in (side if isinstance(side, list) else [side])]
    return fields


def _items(value: Any) -> Sequence[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []


def _groups(inner: Mapping[str, Any], place: str) -> dict[str, list[Entry]]:
    """The keys that hold records of photos, and not just a photo's own captions or some remarks."""
    groups = {}
    for key, member in inner.items():
        rows = [row for row in _items(member)[:_LINES_TO_SNIFF] if isinstance(row, dict)]
        keyed = isinstance(member, dict) and any(map(names_photo, member))
        if keyed or any(
            is_header(list(row)) or any(names_photo(str(_plain(cell))) for cell in row.values()) for row in rows
        ):
            try:
                groups[key] = read_json_value(member, f"{place}, “{key}”")
            except NoCaptions:
                continue
    return groups


def _keyed(key: str, value: Any) -> dict[str, Any]:
    fields = value if isinstance(value, dict) else {"caption": value}
    has_photo = any(names_photo(str(cell)) for cell in fields.values())
    return fields if has_photo else fields | {"file_name": key}


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _exchange(value: Any) -> tuple[Any, Any] | None:
    """A conversation's first question and answer. One known speaker is enough to tell who the other is."""
    items = [turn for turn in value if isinstance(turn, dict)] if isinstance(value, list) else []
    turns = [(str(_first(turn, "from", "role", "speaker")).strip().lower(), _first(turn, *_SAID)) for turn in items]
    speakers = {speaker for speaker, _ in turns}
    if not speakers & (_ASKING | _ANSWERING):
        return None
    answering = speakers & _ANSWERING or speakers - _ASKING
    questions = (said for speaker, said in turns if speaker not in {"system", *answering})
    return next(questions, None), next((said for speaker, said in turns if speaker in answering), None)


def _question(fields: Mapping[str, Any]) -> dict[str, Any]:
    """That of a conversation among them, as a field of its own."""
    return next(({"prompt": _plain(exchange[0])} for exchange in map(_exchange, fields.values()) if exchange), {})


def _plain(value: Any) -> Any:
    """A conversation gives its first answer, a nested object its caption or photo, and a list of one photo that."""
    if isinstance(value, dict):
        keys = named_like("caption", list(value)) or named_like("file_name", list(value))
        return _plain(value[keys[0]]) if keys else value
    if not isinstance(value, list):
        return value
    if exchange := _exchange(value):
        return _plain(exchange[1])
    items = list(map(_plain, value))
    return items[0] if len(items) == 1 and names_photo(str(items[0])) else items
