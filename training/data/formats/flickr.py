"""Flickr's layout and its kin: lines of a name and a caption, and lists of the photos in each split."""

import re
from pathlib import Path

from captioner.photo import PHOTO_SUFFIXES, is_photo
from training.data.examples import DataError, Entry, at_line
from training.data.formats.columns import check_none_chosen

_TOKEN_LINE = re.compile(r"\s*(?P<name>[^\t#,;|]+)#\d+(?:\s+(?P<caption>[^\t]*))?\s*")
# Any tags, or none. Only a name that has its ending can hold spaces.
_NAME = r"[^\t]+?(?:" + "|".join(map(re.escape, PHOTO_SUFFIXES)) + r")|[^\s#:]+"
ANY_LINE = re.compile(rf"\s*(?P<name>{_NAME})(?:#\w+)*:?(?:\s+(?P<caption>[^\t]*))?\s*", re.IGNORECASE)


def is_token_file(text: str) -> bool:
    lines = [line for line in text.split("\n", 20)[:20] if line.strip()]
    matches = [match for line in lines if (match := _TOKEN_LINE.fullmatch(line)) and is_photo(match["name"])]
    return 2 * len(matches) > len(lines)


def read_tokens(file: Path, text: str, pattern: re.Pattern[str] = _TOKEN_LINE) -> list[Entry]:
    """Lines such as "1000268201.jpg#0<tab>A child in a pink dress .". A title may stand above them."""
    check_none_chosen(file)
    entries: list[Entry] = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := pattern.fullmatch(line):
            entries.append(Entry(match["name"], (match["caption"] or "",), at_line(file, number)))
        elif line.strip() and entries:
            raise DataError(f"{at_line(file, number)}: expected “photo.jpg#0”, a tab and a caption.")
    return entries


def read_name_list(text: str) -> dict[str, int] | None:
    """The line of each name, if the text holds nothing but one photo's name or number per line."""
    names = {line.strip(): number for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    plain = all(name.isdecimal() or (is_photo(name) and not re.search(r"[\t,;|]", name)) for name in names)
    return names if names and plain else None
