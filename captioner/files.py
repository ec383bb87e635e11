"""Writing that a crash or a full disk cannot leave half done."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Put every file on disk under another name first, and only then replace the old ones, in order."""
    partials = {path: path.with_name(f".{path.name}.partial") for path in contents}
    try:
        for path, content in contents.items():
            with partials[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    write_together({path: content})


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json_bytes(value))


def json_bytes(value: Any) -> bytes:
    return f"{json.dumps(value, indent=1, ensure_ascii=False, default=dataclasses.asdict)}\n".encode()
