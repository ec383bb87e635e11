"""Which field of some records holds the photo and which the captions, where their names alone do not tell."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from captioner.language.text import tokenize
from training.data.examples import DataError
from training.data.formats.columns import (
    CAPTION_HEADINGS,
    PHOTO_HEADINGS,
    PROMPT_HEADING,
    ROW_ID,
    SPLIT_HEADING,
    NoCaptions,
    Record,
    Row,
    how_to_choose,
    is_caption_chosen,
    is_prose,
    matching,
    named_like,
    names_photo,
    reads_results,
)
from training.data.photos import name_path

# Headings, as `matching` compares them:
_ASKED = f"(system)?{PROMPT_HEADING}"
_ANSWERED = r"(model)?(answer|response|reply|output|completion|generat(ed|ion)|pred(ict|icted|iction)?|hyp(othesis)?)s?"
_TRUE = r"(gt|gold|groundtruth|ref|reference|target)(caption|text|answer)?s?\d*"
_OF_THE_MODEL = r"model(name|id)?"
_ROWS_TO_JUDGE = 1000
Fields = dict[str, list[Any]]  # each with its first cells


def field_roles(records: Sequence[Record]) -> dict[str, str]:
    """New names for the fields, under which `columns_by_heading` takes the right ones. What is in doubt is refused."""
    if not records:
        return {}
    fields, place = _by_field(records), records[0][0]
    names = _photo_role(fields, place)
    return names | (_result_roles(fields, place) if reads_results() else _caption_role(fields, place))


def as_records(header: Sequence[str], body: Sequence[Row], place: str) -> list[Record]:
    return [(place, dict(itertools.zip_longest(header, cells[: len(header)]))) for _, cells in body[:_ROWS_TO_JUDGE]]


def _photo_role(fields: Fields, place: str) -> dict[str, str]:
    """Where no name tells, it is the one field that names photos."""
    if matching(list(fields), PHOTO_HEADINGS[:-1]):
        return {}
    candidates = [key for key, cells in fields.items() if _mostly(names_photo, cells)]
    if ids := named_like("file_name", list(fields)):
        return {key: "file_name" for key in candidates if _cross(fields[ids[0]], fields[key])}
    if not candidates and reads_results() and len(ids := _called(fields, ROW_ID)) == 1:
        if _only_counts(fields[ids[0]]):
            raise DataError(
                f"{place}: no field names the photo, and “{ids[0]}” may only count the rows. "
                "If it does mean the photo, call it “image_id”."
            )
        return {ids[0]: "image_id"}
    return {_only(candidates, "file_name", fields, place): "file_name"}


def _caption_role(fields: Fields, place: str) -> dict[str, str]:
    """Any field but one called "caption" may hold remarks or a question, with the captions in another."""
    if matching(list(fields), CAPTION_HEADINGS[:1]):
        return {}
    named = named_like("caption", list(fields))
    sentences = [key for key, cells in fields.items() if _mostly(_is_sentence, cells)]
    taken = named[0] if named else _only(sentences, "caption", fields, place)
    is_question = _mostly(lambda text: text.rstrip().endswith(("?", "？", "؟")), fields[taken])
    words = {
        key: sum(map(_words, {value for value in _values(cells) if isinstance(value, str)}))
        for key, cells in fields.items()
    }
    answers, asked = _called(fields, _ANSWERED), _called(fields, _ASKED)
    for key, cells in fields.items():
        least = 0 if is_question or "caption" in key.lower() else max(words[taken], 2 * len(cells))
        is_rival = words[key] > least or (key in answers and _values(cells))
        if is_rival and key not in (taken, *named, *asked):
            _only([key, taken], "caption", fields, place)
    return {} if named else {taken: "caption"}


def _result_roles(fields: Fields, place: str) -> dict[str, str]:
    """Here even "caption" may be the reference, so no other field may be fit to hold a model's words."""
    if is_caption_chosen():
        taken = "caption"
    else:
        named = _called(fields, *CAPTION_HEADINGS, f"({_ANSWERED})(caption|text|answer)?")
        others = _called(fields, _ASKED, _TRUE, _OF_THE_MODEL, *PHOTO_HEADINGS)
        fit = [key for key, cells in fields.items() if key in named or _mostly(_is_sentence, cells)]
        taken = _only([key for key in fit if key not in others], "caption", fields, place)
    return {key: f"unread {key}" for key in _called(fields, SPLIT_HEADING)} | {taken: "caption"}


def _only(candidates: Sequence[str], role: str, fields: Fields, place: str) -> str:
    what = "photo" if role == "file_name" else "model's words" if reads_results() else "caption"
    if len(candidates) > 1:
        raise DataError(
            f"{place}: both “{candidates[0]}” and “{candidates[1]}” could hold the {what}. {how_to_choose(role)}"
        )
    if not candidates:
        raise NoCaptions(
            f"{place}: expected the names “file_name” and “caption”, but found {list(fields)[:9]}. "
            f"Which holds the {what}? {how_to_choose(role)}"
        )
    return candidates[0]


def _by_field(records: Sequence[Record]) -> Fields:
    keys = dict.fromkeys(key for _, fields in records for key in fields)
    return {key: [fields.get(key) for _, fields in records[:_ROWS_TO_JUDGE]] for key in keys}


def _called(fields: Fields, *patterns: str) -> list[str]:
    return [key for key in fields if matching([key], patterns)]


def _only_counts(ids: Sequence[Any]) -> bool:
    """Whether they are numbers without a gap, as a list's questions have."""
    numbers = {int(text) for text in map(str, ids) if text.isdecimal() and len(text) < 19}
    return len(numbers) == len(ids) and max(numbers) - min(numbers) < len(ids)


def _cross(ids: Sequence[Any], names: Sequence[Any]) -> bool:
    """Whether an id, taken for a name, would mean the photo of another row."""
    stems = [name_path(str(name)).stem.lstrip("0") for name in names]
    keys, known = [str(key).lstrip("0") for key in ids], set(stems)
    return any(key != stem and key in known for key, stem in zip(keys, stems, strict=True))


def _values(cells: Sequence[Any]) -> list[Any]:
    return [value for cell in cells for value in (cell if isinstance(cell, list) else [cell]) if value]


def _mostly(test: Callable[[str], bool], cells: Sequence[Any]) -> bool:
    values = _values(cells)
    return 2 * sum(isinstance(value, str) and test(value) for value in values) > len(values)


def _is_sentence(text: str) -> bool:
    """And no id, date or address."""
    return is_prose(text) and len(tokenize(text)) > 1 and (" " in text.strip() or not text.isascii())


def _words(text: str) -> int:
    return len(tokenize(text)) if _is_sentence(text) else 0
