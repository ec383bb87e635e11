"""Text and JSON files, as people's programs save them."""

import json
from pathlib import Path
from typing import Any

import charset_normalizer

from training.data.examples import DataError


def read_text(file: Path) -> str:
    """Unicode, or the code page that Excel and Notepad use for Western languages. Lines end in \\n."""
    found = charset_normalizer.from_bytes(
        file.read_bytes(),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=float("inf"),
        preemptive_behaviour=False,
    )
    # The detector's own ranking goes by language, and on short texts it can put a code page before valid UTF-8.
    for encoding in ("utf_8", "utf_16", "cp1252"):
        for match in found:
            if encoding in match.could_be_from_charset:
                return str(match).replace("\r\n", "\n").replace("\r", "\n")
    raise DataError(f"“{file}” is not text in a known encoding. Save it again as UTF-8.")


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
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
