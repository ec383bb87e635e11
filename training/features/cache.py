"""The feature cache: the frozen encoder sees each photo once, and training reads its features from disk.

There is one folder per encoder configuration and precision. `features.f16` holds a row per photo, and line n of
`photos.txt` is the SHA-256 of the file behind row n. Rows never move, so runs on overlapping data share them, a
changed photo gets a new row, and an interrupted extraction goes on where it stopped. Several processes can fill it at
once.
"""

import dataclasses
import glob
import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from filelock import FileLock
from PIL import Image
from torch import Tensor

from captioner.encoders import EncoderConfig, Features, ImageEncoder
from captioner.support.errors import CaptionerError
from captioner.support.files import default_cache_folder
from training.disk import check_room
from training.features.feed import in_workers
from training.features.photos import CHUNK, PhotoFeatures, encode_photos, file_digest
from training.processes import progress_bar

_LAYOUT = 1  # Raise it when the loader or the squashing changes the pixels.
_NAMED_IF_SET = ("tuned", "carried", "resampling", "grid")  # so that a cache made without them stays valid
_LINE = 65  # bytes per line of photos.txt


def stored_bytes(encoder: str, root: Path | None = None) -> int:
    """What the cache holds for an encoder of this name, in any of its versions."""
    files = (root or default_cache_folder()).glob(f"{glob.escape(Path(encoder).name)}-*/features.f16")
    return sum(file.stat().st_size for file in files)


def drop_last_rows(folder: Path, row_bytes: int, digests: set[str]) -> None:
    """Cut off the rows at the end that are of these photos. No other row moves, and a folder without rows goes."""
    features, index = folder / "features.f16", folder / "photos.txt"
    if not (features.exists() and index.exists()):
        return
    with FileLock(folder / "lock"):
        stored = index.read_text().split()
        kept = max((row for row, digest in enumerate(stored, 1) if digest not in digests), default=0)
        for file, size in ((index, kept * _LINE), (features, kept * row_bytes)):
            os.truncate(file, min(size, file.stat().st_size))
    if not kept:
        shutil.rmtree(folder)


class FeatureCache(PhotoFeatures):
    """Features by photo path. Call `fill` with the photos first, then `features`."""

    def __init__(self, encoder: ImageEncoder, root: Path | None = None) -> None:
        super().__init__(encoder)
        settings = dataclasses.asdict(encoder.config)
        for name in _NAMED_IF_SET:
            if settings[name] == getattr(EncoderConfig, name):
                del settings[name]
        if encoder.gives_regions or any(other.boxes is not None for other in encoder.blank.others):
            settings["boxes"] = "after the cells"  # An older cache has each region's box inside its row.
        if encoder.precision is not None:
            settings["precision"] = encoder.precision
        identity = hashlib.sha256(json.dumps([_LAYOUT, settings]).encode()).hexdigest()[:12]
        self.folder = (root or default_cache_folder()) / f"{Path(encoder.config.name).name}-{identity}"
        self._features, self._index = self.folder / "features.f16", self.folder / "photos.txt"
        self._lock = FileLock(self.folder / "lock")
        self.row_bytes = encoder.to_row(encoder.blank).nbytes
        self._rows: dict[str, int] = {}

    def fill(self, photos: Sequence[Path]) -> dict[Path, str]:
        """Encode the photos that are not cached yet. Return those that cannot be read, each with the reason."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._hash(photos)
        self._catch_up()
        missing = self._missing(photos)
        failed: dict[Path, str] = {}
        check_room(self.folder, len(missing) * self.row_bytes, f"Caching the features of {len(missing):,} photos")
        # Each process begins at a place of its own, and skips what the others have done by the time it gets there.
        start = len(missing) * PartialState().process_index // PartialState().num_processes
        queue = missing[start:] + missing[:start]
        loaded = in_workers(self._load, (photo for photo in queue if self.digests[photo] not in self._rows), 2 * CHUNK)
        with progress_bar("Encoding photos", len(queue), "photo") as progress:
            while chunk := dict(itertools.islice(loaded, CHUNK)):
                failed |= {photo: fault for photo, fault in chunk.items() if isinstance(fault, str)}
                images = {self.digests[photo]: image for photo, image in chunk.items() if not isinstance(image, str)}
                self._append(dict(zip(images, encode_photos(self.encoder, list(images.values())), strict=True)))
                progress.update(len(chunk))
        return failed

    def lacking(self, photos: Sequence[Path]) -> set[str]:
        """The digests of the photos that `fill` would encode."""
        self._hash(photos)
        if self.folder.exists():
            self._catch_up()
        return {self.digests[photo] for photo in self._missing(photos)}

    def features(self, photos: Sequence[Path]) -> list[Features]:
        decoded = map(self.encoder.from_row, self.rows(photos))
        return [dataclasses.replace(features, source=photo) for features, photo in zip(decoded, photos, strict=True)]

    def rows(self, photos: Sequence[Path]) -> Tensor:
        rows = np.empty((len(photos), self.row_bytes // 2), np.float16)
        with self._features.open("rb") as file:  # A mapped file would count toward the process's memory.
            for row, photo in zip(rows, photos, strict=True):
                file.seek(self._rows[self.digests[photo]] * self.row_bytes)
                if file.readinto(row.data) != self.row_bytes:
                    raise CaptionerError(f"“{self.folder}” was emptied while in use. The same command fills it again.")
        return torch.from_numpy(rows)

    def stored_bytes(self) -> int:
        return self._features.stat().st_size if self._features.exists() else 0

    def _load(self, photo: Path) -> tuple[Path, Image.Image | str]:
        image = self._squashed(photo)
        if not isinstance(image, str) and (not self.digests[photo] or file_digest(photo) != self.digests[photo]):
            image = f"“{photo}” changed while it was being read."  # It must not be filed under the old content.
        return photo, image

    def _missing(self, photos: Sequence[Path]) -> list[Path]:
        return [photo for photo in dict.fromkeys(photos) if self.digests[photo] not in self._rows]

    def _catch_up(self) -> None:
        """Cut both files back to the rows that are whole in both, and learn of the rows that others added."""
        with self._lock, self._features.open("ab") as features, self._index.open("a+b") as index:
            whole = min(features.tell() // self.row_bytes, index.tell() // _LINE)
            for file, size in ((features, whole * self.row_bytes), (index, whole * _LINE)):
                if file.tell() != size:
                    file.truncate(size)
            if whole < len(self._rows):
                self._rows = {}
            known = len(self._rows)
            index.seek(known * _LINE)
            self._rows.update({digest: row for row, digest in enumerate(index.read().decode().split(), known)})

    def _append(self, photos: dict[str, Features]) -> None:
        with self._lock:
            self._catch_up()
            new = [digest for digest in photos if digest not in self._rows]
            with self._features.open("ab") as features:
                features.writelines(self.encoder.to_row(photos[digest]).numpy().tobytes() for digest in new)
                features.flush()
                os.fsync(features.fileno())  # The index must never name a row that is not on disk.
            with self._index.open("ab") as index:
                index.writelines(f"{digest}\n".encode() for digest in new)
            self._catch_up()
