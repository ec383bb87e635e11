"""Many photos under one model: their captions, and a search by sentence."""

import dataclasses
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import PurePath

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captioner.likelihood import token_log_probs
from captioner.model import Features, Model
from captioner.photo import Photo
from captioner.tables import Row

_PHOTOS_AT_ONCE, _SENTENCES_AT_ONCE = 32, 8


@dataclasses.dataclass(frozen=True)
class Match:
    index: int  # in `Album.rows`
    share: float  # P(sentence | this photo) over its sum for all photos


class Album:
    """The features lie in a temporary file, so memory does not grow with the photos. Threads can share an album."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows: list[Row] = []
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, photo: Photo | Features, name: str | None = None, beam_width: int | None = None) -> Row:
        """Caption a photo and keep it. A bad one raises `PhotoError` and leaves the album as it was."""
        features = self.model.encode(photo)
        caption, grid = self.model.caption(features, beam_width), features.grid.half().cpu().numpy()
        with self._lock:
            name = name or (str(photo) if isinstance(photo, str | PurePath) else f"photo {len(self) + 1}")
            self._file.seek(len(self) * grid.nbytes)
            self._file.write(grid.tobytes())
            self.rows.append(Row(name, self.model.checkpoint.config.name, caption.text, caption.log_prob))
            return self.rows[-1]

    def search(self, sentence: str) -> list[Match]:
        """Every photo, the best first, by how likely the model is to say this of it (Vinyals et al. 2015)."""
        found = log_likelihoods(self.model, self._read, len(self), [sentence])[:, 0]
        shares = torch.from_numpy(found).softmax(0).tolist()
        return [Match(index, shares[index]) for index in np.argsort(-found, kind="stable").tolist()]

    def _read(self, chosen: range) -> Tensor:
        grids = np.empty((len(chosen), *self.model.encoder.shape), np.float16)
        with self._lock:
            self._file.seek(chosen.start * grids[0].nbytes)
            self._file.readinto(grids.data)
        return torch.from_numpy(grids).float()


@torch.no_grad()
def log_likelihoods(
    model: Model, read: Callable[[range], Tensor], photos: int, sentences: Sequence[str]
) -> NDArray[np.float32]:
    """[photos, sentences]: log P(sentence | photo). `read` gives the encoder's grids of some of the photos."""
    tokens = [model.read_sentence(sentence)[1] for sentence in sentences]
    order = sorted(range(len(tokens)), key=lambda at: len(tokens[at]))  # Sentences of one length need no padding.
    found = np.empty((photos, len(tokens)), np.float32)
    for first in range(0, photos, _PHOTOS_AT_ONCE):
        chosen = range(photos)[first : first + _PHOTOS_AT_ONCE]
        state = model.decoder.start(model.cells(read(chosen)))
        for start in range(0, len(order), _SENTENCES_AT_ONCE):
            group = order[start : start + _SENTENCES_AT_ONCE]
            log_probs = token_log_probs(model.decoder, state, [tokens[at] for at in group])
            found[chosen.start : chosen.stop, group] = log_probs.sum(-1).cpu().numpy()
    return found
