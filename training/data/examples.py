"""What the readers find in a file, and what training and scoring get from them."""

import dataclasses
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from captioner.support.errors import CaptionerError

NameLists = dict[Path, tuple[str, dict[str, int]]]  # by file: its split, and the line of each name in it


class DataError(CaptionerError):
    """A data set is missing or cannot be understood."""


@dataclasses.dataclass(frozen=True)
class Box:
    """An object, in fractions of the photo's width and height."""

    category: str
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclasses.dataclass(frozen=True)
class Example:
    id: int | str
    photo: Path
    captions: tuple[str, ...]
    boxes: tuple[Box, ...] = ()
    drafted_by: tuple[str, ...] = ()  # the models whose unedited drafts, by the Album's word, are among its captions
    prompts: tuple[str, ...] = ()  # what each caption answers, or "". Empty if the data has none.

    def only(self, places: Sequence[int]) -> "Example":
        """With only these of its captions."""
        captions, prompts = (tuple(texts[at] for at in places if texts) for texts in (self.captions, self.prompts))
        return dataclasses.replace(self, captions=captions, prompts=prompts)


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """One statement of a captions file. Several may name the same photo."""

    name: str  # of the photo, as the file spells it
    captions: tuple[str, ...]
    place: str  # for messages, as in "“captions.csv”, line 7"
    split: str | None = None
    id: int | str | None = None
    status: str = ""  # from the app's Album: a model's "draft", one that a person has "accepted", or "edited"
    model: str | None = None  # In a file that captioner wrote: who drafted it, if anyone.
    photo_hash: str = ""  # from the Album: the SHA-256 of the photo's file
    is_checked: bool = False  # A checksum has shown whether somebody changed the caption after the Album saved it.
    log_prob: str = ""  # of the draft, as the file spells it
    prompt: str = ""  # to which the captions are answers

    def within(self, split: str | None) -> "Entry":
        return dataclasses.replace(self, split=self.split or split)


@dataclasses.dataclass(frozen=True, eq=False)
class Listing:
    """A recognised source of captions. It is read only when one of its splits is wanted."""

    path: Path
    read: Callable[[], list[Entry]]
    split: str | None = None  # where its name or folder gives all its entries one
    photo_folders: tuple[Path, ...] = ()  # where to look for its photos first
    extra: bool = False  # It is read only when asked for by name, as captions_night.json beside captions_train.json.


def checksum(caption: str) -> str:
    """The Album saves it beside a caption, so that an edit in a spreadsheet shows. A letter first keeps it text."""
    return f"x{zlib.crc32(' '.join(caption.split()).encode(errors='replace')):08x}"


def at_line(file: Path, line: int) -> str:
    return f"“{file}”, line {line}"
