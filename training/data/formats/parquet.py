"""Parquet, in which the Hub stores data sets. Photos that lie inside it are written out once, into the cache."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from captioner.photo import is_photo
from training.data.examples import DataError, Entry
from training.data.formats.columns import Record, is_chosen, named_like
from training.data.formats.records import read_records
from training.data.photos import name_path
from training.disk import check_room

_ADVICE = "Keep one, or name it with --photo-column."


def read_parquet(file: Path, store: Path) -> list[Entry]:
    """The name of a photo that was inside is relative to `store`."""
    return read_records(_records(file, store))


def _records(file: Path, store: Path) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(file) as table:
            rows = (row for batch in table.iter_batches(batch_size=32) for row in batch.to_pylist())
            for number, fields in enumerate(rows, 1):
                yield f"“{file}”, row {number}", _with_photo_stored(fields, store, f"“{file}”, row {number}")
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise DataError(f"“{file}” cannot be read as Parquet: {error}") from error


def _with_photo_stored(fields: dict[str, Any], store: Path, place: str) -> dict[str, Any]:
    cells = {key: cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for key, cell in fields.items()}
    cells = {key: cell if isinstance(cell, dict) else {"bytes": cell} for key, cell in cells.items()}
    if not (inside := [key for key, cell in cells.items() if isinstance(cell.get("bytes"), bytes)]):
        return fields
    named = [key for key in inside if is_chosen(key)] or named_like("file_name", inside) or inside
    if len(named) > 1:
        raise DataError(f"{place}: both “{named[0]}” and “{named[1]}” could hold the photo. {_ADVICE}")
    others = {key: cell for key, cell in fields.items() if key not in inside}
    stated = [name_path(str(cell)).name for cell in (cells[named[0]].get("path"), *others.values())]
    content = cells[named[0]]["bytes"]
    digest = hashlib.sha256(content).hexdigest()[:16]
    plain = (name for name in stated if is_photo(name) and len(name) < 80 and name.isprintable() and ":" not in name)
    photo = store / digest / next(plain, f"{digest}.jpg")
    if not photo.exists():
        check_room(store, len(content), "Unpacking the photos")
        photo.parent.mkdir(parents=True, exist_ok=True)
        (partial := photo.with_name(f".{os.getpid()}")).write_bytes(content)
        partial.replace(photo)
    rivals = [key for key in others if named_like("file_name", [key]) and not key.lower().endswith("id")]
    heading = named[0] if is_chosen(named[0]) else "file_name"
    return {key: cell for key, cell in others.items() if key not in rivals} | {heading: f"{digest}/{photo.name}"}
