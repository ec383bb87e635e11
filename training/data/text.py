"""Text and JSON files, as people's programs save them."""

import json
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from training.data.examples import DataError, at_line

_NOT_TEXT = re.compile(r"\0|\A{\\rtf")
_NO_CAPTION = re.compile(r"#[A-Z/0]+[!?]?|n/?a|nan|null|none|[\d\s.,-]*", re.IGNORECASE)
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # Its warning names no file, and `read_text`'s error does.


def read_text(file: Path) -> str:
    """Unicode, or the code page that Excel and Notepad use for Western languages. Lines end in \\n."""
    found = UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = (found.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    if other := re.search("\ufffd" if found.contains_replacement_characters else _NOT_TEXT, text):
        place = at_line(file, text.count("\n", 0, other.start()) + 1)
        raise DataError(f"{place}: this is not plain text in a known encoding. Save the file again as UTF-8 text.")
    return text


def blank_if_no_caption(text: str) -> str:
    """Spreadsheets and pandas fill a gap with #N/A or nan, and an object detector's label files hold only numbers."""
    return "" if _NO_CAPTION.fullmatch(text.strip()) else text


def read_json(file: Path, make_object: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Any:
    try:
        return json.loads(file.read_bytes(), object_pairs_hook=make_object)
    except json.JSONDecodeError as error:
        raise DataError(f"“{file}” is not valid JSON at line {error.lineno}: {error.msg}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"“{file}” is not in UTF-8, as JSON must be. Save it again in that encoding.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"“{file}” cannot be read: {error}.") from error


def mentions_key(file: Path, key: str) -> bool:
    """Whether a JSON file has this key anywhere. It takes a moment, where parsing COCO's boxes takes gigabytes."""
    with file.open("rb") as stream:
        encoding = json.detect_encoding(stream.read(4))
    with file.open(encoding=encoding, errors="replace") as stream:
        tail = ""
        while block := stream.read(1 << 20):
            if f'"{key}"' in tail + block:
                return True
            tail = block[-len(key) - 2 :]
    return False
