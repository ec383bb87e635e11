"""Listing a folder, reading with a limit, and writing that a crash or a full disk cannot leave half done."""

import dataclasses
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from captioner.errors import CaptionerError

MAX_JSON_BYTES = 20_000_000


def list_files(root: Path) -> list[Path]:
    """Every file under the folder, in order, through links, and without what operating systems hide there."""
    files, visited = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name != "__MACOSX")
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return files


def read_at_most(path: Path, most: int) -> bytes:
    """For a file that someone else made. A link to a device or a pipe would never end."""
    if not stat.S_ISREG((status := path.stat()).st_mode) or status.st_size > most:
        raise OSError(f"it is no plain file of up to {most // 10**6:,} MB")
    return path.read_bytes()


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


def is_used(folder: Path) -> bool:
    return folder.exists() and (folder.is_file() or any(folder.glob("[!.]*")))


def check_unused(folder: Path) -> None:
    """A folder to write into must be new or empty."""
    if is_used(folder):
        raise CaptionerError(f"“{folder}” already exists. Choose a new or empty folder.")
