"""Rows of the feature cache that one command needs only until it ends."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import pydantic

from captioner.support.files import write_atomically
from training.features.cache import FeatureCache, drop_last_rows


@dataclasses.dataclass
class _Rows:
    row_bytes: int
    digests: set[str]


_BY_FOLDER = pydantic.TypeAdapter(dict[str, _Rows])


class TemporaryFeatures:
    """A record on disk of the rows that the command has added, so that it holds over any number of restarts."""

    def __init__(self, record: Path) -> None:
        self._record = record

    def add(self, cache: FeatureCache, photos: Sequence[Path]) -> None:
        """Call it before the cache is filled with these. Rows that it has already are somebody else's."""
        if lacking := cache.lacking(photos):
            added = self._read()
            added.setdefault(str(cache.folder.resolve()), _Rows(cache.row_bytes, set())).digests |= lacking
            self._record.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._record, _BY_FOLDER.dump_json(added))

    def delete(self) -> None:
        for folder, rows in self._read().items():
            drop_last_rows(Path(folder), rows.row_bytes, rows.digests)

    def _read(self) -> dict[str, _Rows]:
        try:
            return _BY_FOLDER.validate_json(self._record.read_bytes())
        except (FileNotFoundError, pydantic.ValidationError):  # Without a record, nothing is known to be ours.
            return {}
