"""The feature cache: the frozen encoder sees each photo once, and training reads a memory-mapped file.

There is one folder per encoder configuration. `features.f16` holds a row per photo, and line n of `photos.txt`
is the SHA-256 of the file behind row n. Both only grow, so runs on overlapping data share their rows, a changed
photo gets a new row, and an interrupted extraction goes on where it stopped.
"""

import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from tqdm import tqdm

from captioner.encoders import Encoder
from captioner.errors import CaptionerError, PhotoError
from captioner.photo import load_photo

_LAYOUT = 1  # Raise it when the loader or the squashing changes the pixels.
_LINE = 65  # bytes per line of photos.txt
_SYNC_EVERY = 64


def default_cache_folder() -> Path:
    """CAPTIONER_CACHE, or a folder in the user's cache."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CAPTIONER_CACHE") or base / "captioner")


class FeatureCache:
    """Features by photo path. Call `fill` with the photos first, then `read`."""

    def __init__(self, encoder: Encoder, root: Path | None = None) -> None:
        self.encoder = encoder
        identity = json.dumps([_LAYOUT, dataclasses.asdict(encoder.config)]).encode()
        name = f"{Path(encoder.config.name).name}-{hashlib.sha256(identity).hexdigest()[:12]}"
        self.folder = (root or default_cache_folder()) / name
        self._features, self._index = self.folder / "features.f16", self.folder / "photos.txt"
        self._row_bytes = 2 * int(np.prod(self.encoder.shape))
        self.digests: dict[Path, str] = {}  # of every photo given to `fill`
        self._rows: dict[str, int] = {}
        self._mapped = np.empty((0, *self.encoder.shape), np.float16)

    def fill(self, photos: Sequence[Path]) -> dict[Path, str]:
        """Encode the photos that are not cached yet. Return those that cannot be read, each with the reason."""
        self.folder.mkdir(parents=True, exist_ok=True)
        digests = {photo: _digest(photo) for photo in photos}
        with FileLock(self.folder / "lock"):
            known = self._recover()
            failed = self._append({photo: digest for photo, digest in digests.items() if digest not in known}, known)
        self.digests.update(digests)
        self._rows = known
        if known:
            self._mapped = np.memmap(self._features, np.float16, "r", shape=(len(known), *self.encoder.shape))
        return failed

    def read(self, photos: Sequence[Path]) -> Tensor:
        """[B, rows, columns, D]"""
        return torch.from_numpy(self._mapped[[self._rows[self.digests[photo]] for photo in photos]]).float()

    def _recover(self) -> dict[str, int]:
        """Cut both files back to the rows that are whole in both, and return the row of each digest."""
        self._features.touch()
        self._index.touch()
        whole = min(self._features.stat().st_size // self._row_bytes, self._index.stat().st_size // _LINE)
        for file, size in ((self._features, whole * self._row_bytes), (self._index, whole * _LINE)):
            if file.stat().st_size != size:
                os.truncate(file, size)
        return {digest: row for row, digest in enumerate(self._index.read_text().split())}

    def _append(self, missing: dict[Path, str], known: dict[str, int]) -> dict[Path, str]:
        needed, free = len(missing) * self._row_bytes, shutil.disk_usage(self.folder).free
        if needed > free:
            raise CaptionerError(
                f"The features need {needed / 1e9:.1f} GB in {self.folder}, which has {free / 1e9:.1f} GB free. "
                "Choose another place with --cache, or fewer photos with --limit."
            )
        failed = {}
        # On a CPU, batches are slower than single photos, whose activations stay in the processor's cache.
        size = 1 if self.encoder.device.type == "cpu" else _SYNC_EVERY
        queue = list(missing.items())
        with (
            self._features.open("ab") as features,
            self._index.open("ab") as index,
            tqdm(total=len(queue), desc="Encoding photos", unit="photo", disable=None if queue else True) as progress,
        ):
            for start in range(0, len(queue), _SYNC_EVERY):
                chunk, images = queue[start : start + _SYNC_EVERY], {}
                for photo, digest in chunk:
                    try:
                        if digest not in known:
                            images[digest] = load_photo(photo)
                    except PhotoError as error:
                        failed[photo] = str(error)
                loaded = list(images.values())
                for first in range(0, len(loaded), size):
                    features.write(self.encoder(loaded[first : first + size]).half().cpu().numpy().tobytes())
                features.flush()
                os.fsync(features.fileno())  # The index must never name a row that is not on disk.
                for digest in images:
                    known[digest] = len(known)
                    index.write(f"{digest}\n".encode())
                index.flush()
                progress.update(len(chunk))
        return failed


def _digest(photo: Path) -> str:
    try:
        with photo.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""  # No row has this digest, so the loader gets to say what is wrong.
