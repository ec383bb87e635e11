"""Finding the photos in a folder."""

import os
from pathlib import Path

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".tif", ".tiff", ".gif", ".bmp", ".jp2", ".ppm"),
)


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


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
