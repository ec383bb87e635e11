"""The official layout of Flickr8k and Flickr30k: a token file, and lists of the photos in each split."""

import re
from pathlib import Path

from captioner.photo import is_photo
from training.data.examples import DataError, Entry, at_line

_TOKEN_LINE = re.compile(r"\s*(?P<name>[^\t#,;|]+)#\d+(?:\s+(?P<caption>[^\t]*))?\s*")


def is_token_file(text: str) -> bool:
    lines = [line for line in text.split("\n", 20)[:20] if line.strip()]
    found = [match for line in lines if (match := _TOKEN_LINE.fullmatch(line)) and is_photo(match["name"])]
    return 2 * len(found) > len(lines)


def read_tokens(file: Path, text: str) -> list[Entry]:
    """Lines such as "1000268201.jpg#0<tab>A child in a pink dress .". A title may stand above them."""
    entries: list[Entry] = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _TOKEN_LINE.fullmatch(line):
            entries.append(Entry(match["name"], (match["caption"] or "",), at_line(file, number)))
        elif line.strip() and entries:
            raise DataError(f"{at_line(file, number)}: expected “photo.jpg#0”, a tab and a caption.")
    return entries


def read_name_list(text: str) -> dict[str, int] | None:
    """The line of each name, if the text holds nothing but one photo's name or number per line."""
    names = {line.strip(): number for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    plain = all(name.isdecimal() or (is_photo(name) and not re.search(r"[\t,;|]", name)) for name in names)
    return names if names and plain else None
