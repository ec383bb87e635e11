"""Text and JSON files, as people's programs save them."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet

from training.data.examples import DataError, at_line

_UNICODE = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"
_WINDOWS = *(f"cp{page}" for page in range(1250, 1259)), "cp874", "cp932", "cp949", "gb18030", "big5hkscs"
_NOT_TEXT = re.compile(r"\0|\A{\\rtf")
_NO_CAPTION = re.compile(r"#[A-Z/0]+[!?]?|n/?a|nan|null|none|[\d\s.,-]*", re.IGNORECASE)


def read_text(file: Path) -> str:
    """Unicode, or a code page in which Excel and Notepad save. Lines end in \\n."""
    content, advice = (
        file.read_bytes(),
        "this is not plain text in a known encoding. Save the file again as UTF-8 text.",
    )
    guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_UNICODE + _WINDOWS)
    if guess["encoding"] is None:
        raise DataError(f"“{file}”: {advice}")
    try:
        text = content.decode(guess["encoding"]).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise DataError(f"{at_line(file, len(content[: error.end].splitlines()))}: {advice}") from error
    if other := _NOT_TEXT.search(text):
        raise DataError(f"{at_line(file, len(text[: other.end()].splitlines()))}: {advice}")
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
