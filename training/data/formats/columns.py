"""Which column of a table holds the photo, the captions and the split."""

import ast
import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import regex

from captioner.photo import is_photo
from training.data.examples import DataError, Entry, at_line, checksum
from training.data.photos import fold
from training.data.splits import split_name, stated_split
from training.data.text import blank_if_no_caption

# Headings are compared in lower case, without spaces or punctuation. Each tuple goes from the surest to the least.
PHOTO_HEADINGS = (
    r"(image|img|photo|picture)?file(name|path)?",
    r"(image|img|photo|picture)(name|path)?|path",
    r"(image|img|photo|picture)id",
)
CAPTION_HEADINGS = (
    r"(image|photo|first|second|third|fourth|fifth)?captions?(text)?\d*",
    r"(text|comment|description|sentence|raw|alt|alttext)s?\d*",
)
PROMPT_HEADING = r"(user|text)?(prompt|question|instruction|query)s?(text)?"
SPLIT_HEADING = "split|set|subset|partition"
ROW_ID = "(question)?id"  # In results it may be the photo's.
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_PHOTO_MARK = re.compile(r"<\|?image(_1)?\|?>")
_FORMULA_MARK = re.compile(r"^'(?=\s*[-=+@])")  # what our own CSV puts before a text that a spreadsheet would run

_FLAGS = {"file_name": "--photo-column", "caption": "--caption-column"}
_chosen: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("chosen", default=())  # each a role and a heading
_of_results = ContextVar("of_results", default=False)

Row = tuple[int, list[str]]  # its first line, and its cells
Record = tuple[str, dict[str, Any]]  # its place, and its fields


class NoCaptions(DataError):
    """The file or folder is about something else."""


class NoSuchColumn(DataError):
    """The file lacks the column that was chosen."""


@dataclasses.dataclass(frozen=True)
class Columns:
    photo: int
    captions: tuple[int, ...]
    split: int | None = None
    id: int | None = None
    status: int | None = None
    # Only in captioner's own files:
    model: int | None = None
    photo_hash: int | None = None
    checksum: int | None = None
    log_prob: int | None = None
    prompts: tuple[int, ...] = dataclasses.field(default=(), kw_only=True)

    def entry(self, cells: Sequence[Any], place: str) -> Entry:
        def cell(column: int | None) -> Any:
            value = None if column is None or column >= len(cells) else cells[column]
            return "" if value is None else value

        captions = [caption for column in self.captions for caption in _captions(cell(column), place)]
        if len(self.captions) > 1:  # A photo need not fill all of caption_1 to caption_5.
            captions = [caption for caption in captions if caption.strip()]
        key, name, text = _as_key(cell(self.id)), _as_key(cell(self.photo)), cell(self.captions[0])
        if self.model is not None and isinstance(text, str) and len(self.captions) == 1:
            name, captions = _FORMULA_MARK.sub("", name), [_FORMULA_MARK.sub("", text)]
        stated = "".join(
            re.findall("^x[0-9a-f]{8}$", str(cell(self.checksum)).strip())
        )  # Others have such a column too.
        is_edited = bool(stated) and stated != checksum(" ".join(captions))
        return Entry(
            name=_photo_name(name),
            captions=tuple(captions),
            place=place,
            split=stated_split(str(cell(self.split)), place),
            id=int(key) if re.fullmatch(r"[0-9]{1,18}", key) else key or None,
            status="edited" if is_edited else str(cell(self.status)),
            model="" if is_edited else None if self.model is None else str(cell(self.model)),
            photo_hash=str(cell(self.photo_hash)).strip().lower(),
            is_checked=bool(stated),
            log_prob=str(cell(self.log_prob)),
            prompt=_prompt([cell(column) for column in self.prompts]),
        )


@functools.lru_cache(1000)
def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def matching(headings: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """The columns that match the first pattern that any does."""
    for pattern in patterns:
        if columns := [column for column, heading in enumerate(headings) if re.fullmatch(pattern, _plain(heading))]:
            return columns
    return []


def named_like(role: str, headings: Sequence[str]) -> list[str]:
    """The headings that mean "file_name", or "caption"."""
    return [headings[at] for at in matching(headings, CAPTION_HEADINGS if role == "caption" else PHOTO_HEADINGS)]


@contextlib.contextmanager
def chosen_columns(photo: str | None = None, caption: str | None = None) -> Iterator[None]:
    """Within the block, the columns or keys of these names hold the photos and the captions of every file."""
    given = {"file_name": photo, "caption": caption}
    reset = _chosen.set(tuple((role, name) for role, name in given.items() if name is not None))
    try:
        yield
    finally:
        _chosen.reset(reset)


@contextlib.contextmanager
def as_results(field: str | None) -> Iterator[None]:
    """Within the block, a file's captions are a model's words, and `field` holds them if it is given."""
    reset = _of_results.set(True)
    try:
        with chosen_columns(caption=field):
            yield
    finally:
        _of_results.reset(reset)


def reads_results() -> bool:
    return _of_results.get()


def how_to_choose(role: str) -> str:
    """What settles which column is "file_name", or "caption"."""
    if not reads_results():
        return f"Call the right one “{role}” and no other, or name it with {_FLAGS[role]}."
    return "Name the right one with --results-field." if role == "caption" else "Call only the right one “file_name”."


def _same(heading: str, name: str) -> bool:
    return fold(heading.strip()) == fold(name.strip())


def is_chosen(heading: str) -> bool:
    return any(_same(heading, name) for _, name in _chosen.get())


def is_caption_chosen() -> bool:
    return any(role == "caption" for role, _ in _chosen.get())


def check_chosen(headings: Sequence[str], place: str) -> None:
    for _, name in _chosen.get():
        if not any(_same(heading, name) for heading in headings):
            raise NoSuchColumn(f"{place} has no column “{name}”. It has {list(headings)[:12]}.")


def check_none_chosen(file: Path) -> None:
    """For a layout that has no columns to choose from."""
    for role, _ in _chosen.get():
        raise DataError(f"{_FLAGS[role]} is for tables and lists of records, and “{file}” has a fixed layout.")


def as_chosen(headings: Sequence[str]) -> list[str]:
    """The chosen ones under their roles' names, and those that would pass for them under none."""
    renamed = list(headings)
    for role, name in _chosen.get():
        for at, heading in enumerate(headings):
            if _same(heading, name):
                renamed[at] = role
            elif named_like(role, [heading]) and not is_chosen(heading):
                renamed[at] = f"column {at + 1}"
    return renamed


def is_header(cells: Sequence[str]) -> bool:
    if reads_results():  # A model's words go by any name.
        is_named = len(cells) > 1 and matching(cells, (*PHOTO_HEADINGS, ROW_ID))
    else:
        is_named = matching(cells, PHOTO_HEADINGS) and matching(cells, CAPTION_HEADINGS)
    return bool(is_named) or any(map(is_chosen, cells))


def _as_key(cell: Any) -> str:
    """pandas writes the id 12 as 12.0 once its column has a gap."""
    return re.sub(r"^(\d+)\.0+$", r"\1", str(cell).strip())


def _photo_name(cell: str) -> str:
    """Flickr's token file, saved again by a spreadsheet, still numbers the captions: a.jpg#0, or a.jpg#en#0."""
    return re.sub(r"(#\w+)*#\d+$", "", cell)


def names_photo(cell: str) -> bool:
    return is_photo(_photo_name(cell)) and not re.search(r"[\t;|\n]", cell)


def is_prose(cell: str) -> bool:
    return not is_photo(_photo_name(cell)) and not split_name(cell) and bool(regex.search(r"\p{L}[\p{L}\p{M}]", cell))


def columns_by_heading(headings: Sequence[str], place: str) -> Columns:
    photos, captions = matching(headings, PHOTO_HEADINGS), matching(headings, CAPTION_HEADINGS)
    if not photos or not captions:
        raise DataError(f"{place}: expected the names “file_name” and “caption”, but found {list(headings)}.")
    kinds = {re.sub(r".*(caption).*|s?\d*$", r"\1", _plain(headings[column])): column for column in captions}
    for rivals, role, name in ((photos, "photo", "file_name"), (list(kinds.values()), "caption", "caption")):
        if len(rivals) > 1:
            raise DataError(
                f"{place}: both “{headings[rivals[0]]}” and “{headings[rivals[1]]}” could hold the {role}. "
                f"{how_to_choose(name)}"
            )
    split, ids = matching(headings, [SPLIT_HEADING]), matching(headings, PHOTO_HEADINGS[-1:])
    model = matching(headings, ["model"]) if matching(headings, ["status", "logprob"]) else []
    hashes = matching(headings, ["sha256"])
    saved = model, hashes, matching(headings, ["checksum"]) if hashes else [], matching(headings, ["logprob"])
    others = split, [] if ids == photos else ids, matching(headings, ["status"]), *saved
    firsts = (next(iter(columns), None) for columns in others)
    return Columns(photos[0], tuple(captions), *firsts, prompts=tuple(matching(headings, [PROMPT_HEADING])))


def columns_by_content(rows: Sequence[Row], file: Path) -> Columns:
    """For a table with no headings, or with ones in another language: one cell names a photo and one is prose."""
    columns: dict[str, int] = {}
    for line, cells in rows:
        for role, test in (("photo", names_photo), ("caption", is_prose), ("split", split_name)):
            for column, cell in enumerate(cells):
                if test(cell) and columns.setdefault(role, column) != column:
                    flag = f", or name it with --{role}-column" * (role != "split" and not reads_results())
                    raise DataError(
                        f"{at_line(file, line)}: both column {columns[role] + 1} and column {column + 1} could hold "
                        f"the {role}. Head the columns “file_name” and “caption”{flag}. Put a caption "
                        "that contains the delimiter in quotation marks."
                    )
    return Columns(columns["photo"], (columns["caption"],), columns.get("split"))


def _prompt(cells: Sequence[Any]) -> str:
    """Without the mark for the photo. An instruction and a question in two columns are one prompt."""
    texts = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]) if isinstance(item, str))
    return "\n".join(
        filter(None, dict.fromkeys(blank_if_no_caption(_PHOTO_MARK.sub("", text)).strip() for text in texts))
    )


def _captions(value: Any, place: str) -> list[str]:
    """A cell holds a caption or a list of them, which a CSV spells as JSON, Python or NumPy would."""
    if isinstance(value, str) and re.fullmatch(r"""\[\s*(['"].*['"])?\s*\]""", value, re.DOTALL):
        with contextlib.suppress(ValueError, SyntaxError):
            value = [ast.literal_eval(literal) for literal in _STRING.findall(value)]
    captions = value if isinstance(value, list) else [value]
    if not all(caption is None or isinstance(caption, str) for caption in captions):
        raise DataError(f"{place}: a caption must be text or a list of texts, not {value!r:.60}.")
    return [blank_if_no_caption(caption or "") for caption in captions]
