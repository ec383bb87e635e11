"""Listing a folder, reading with a limit, and writing that a crash or a full disk cannot leave half done."""

import dataclasses
import json
import logging
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from captioner.support.errors import CaptionerError

log = logging.getLogger(__name__)
MAX_JSON_BYTES = 20_000_000
# In lower case. The second row are the thumbnails, bins and snapshots of network drives.
_SYSTEM_FOLDERS = (
    *("__macosx", "lost+found", "system volume information", "$recycle.bin"),
    *("@eadir", "#recycle", "#snapshot", "@__thumb", "@recycle", "@recently-snapshot", "network trash folder"),
)


def list_files(root: Path, on_fault: Callable[[str], object] = log.warning) -> list[Path]:
    """Every file under the folder, in order, through links, and without what operating systems hide there."""

    def unreadable(error: OSError) -> None:
        if os.path.isdir(root):
            on_fault(f"The folder “{error.filename}” cannot be read: {error.strerror}.")

    files, visited = [], set()
    for folder, inner, names in os.walk(root, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS)
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return files


def endless_fault(path: Path) -> str | None:
    """For a file that the user did not name. Reading a pipe or a device may never end."""
    endless = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return f"“{path}” is a pipe or a device, and no file." if endless else None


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


def default_cache_folder() -> Path:
    """CAPTIONER_CACHE, or a folder in the user's cache."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CAPTIONER_CACHE") or base / "captioner")
