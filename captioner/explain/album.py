"""Many photos under one model: their captions, and a search by sentence."""

import dataclasses
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from captioner.caption import Row
from captioner.encoders import Features, siglip
from captioner.explain.judging import Judge, checked_sentence, load_judge
from captioner.models.model import Model
from captioner.models.naming.slots import SlotNamer
from captioner.models.setup import read_sentence
from captioner.output import notebook
from captioner.photo import Photo, small_jpeg
from captioner.request import Request
from captioner.search.likelihood import token_log_probs
from captioner.support.errors import OptionError

_SENTENCES_AT_ONCE, _PHOTOS_DISPLAYED = 8, 100
_JUDGED_SIZE = (siglip.BASE.size,) * 2


@dataclasses.dataclass(frozen=True)
class Match:
    index: int  # in `Album.rows`
    share: float  # P(sentence | this photo), or the judge's odds, over the sum of that for all photos


class Album:
    """The photos' features lie in a temporary file, so memory hardly grows with them. Threads can share an album."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows: list[Row] = []
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._places: list[list[int]] = []  # in the file: each photo's start, and its parts' sizes
        self._pooled_by_index: dict[int, Tensor] = {}  # the judge's vectors, made when it first ranks a photo
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self.rows)

    def _repr_html_(self) -> str:
        rows = self.rows[:_PHOTOS_DISPLAYED]
        pictures = ((self._read(at)[2], f"{row.caption}\n({PurePath(row.image).name})") for at, row in enumerate(rows))
        return notebook.tiles(pictures, f"{len(rows)} of {len(self)} photos, by {self.model.about.name}.")

    def add(
        self, photo: Photo | Features, name: str | None = None, beam_width: int | None = None, **options: Any
    ) -> Row:
        """Caption a photo as `Model.caption` does, and keep it. An error leaves the album as it was."""
        features = self.model.encode(photo)
        caption, numbers = (
            self.model.caption(features, beam_width, **options),
            self.model.encoder.to_row(features).numpy().tobytes(),
        )
        for_judge = features.photo if features.encoder != siglip.BASE else None
        pixels = b"" if for_judge is None else for_judge.resize(_JUDGED_SIZE, Image.Resampling.BICUBIC).tobytes()
        tile = b"" if features.photo is None else small_jpeg(features.photo, notebook.TILE_SIDE)
        with self._lock:
            name = name or (str(photo) if isinstance(photo, str | PurePath) else f"photo {len(self) + 1}")
            start = self._file.seek(0, 2)
            self._file.write(numbers + pixels + tile)
            self._places.append([start, len(numbers), len(pixels), len(tile)])
            self.rows.append(Row(name, self.model.about.name, caption.text, caption.log_prob, caption.cut_off))
            return self.rows[-1]

    def search(self, sentence: str, by: Literal["likelihood", "judge"] = "likelihood") -> list[Match]:
        """Every photo, the best first.

        By likelihood is by how likely the model is to say this of it (Vinyals et al. 2015). The judge finds far more,
        and encodes each photo once unless the album's model has its encoder.
        """
        if by == "likelihood":
            scores = log_likelihoods(self.model, self._features, len(self), [sentence])[:, 0]
        elif by == "judge":
            text, judge = checked_sentence(sentence), load_judge(str(self.model.encoder.device))
            scores = np.array([float(judge.fits(self._pooled(judge, index), [text])) for index in range(len(self))])
        else:
            raise OptionError(f"An album is searched by “likelihood” or by “judge”, not by {by!r}.")
        shares = torch.from_numpy(scores).softmax(0).tolist()
        return [Match(index, shares[index]) for index in np.argsort(-scores, kind="stable").tolist()]

    def _features(self, chosen: range) -> list[Features]:
        rows = (torch.frombuffer(bytearray(self._read(index)[0]), dtype=torch.float16) for index in chosen)
        return list(map(self.model.encoder.from_row, rows))

    def _pooled(self, judge: Judge, index: int) -> Tensor:
        if index not in self._pooled_by_index:
            pixels = self._read(index)[1]
            photo = (
                Image.frombytes("RGB", _JUDGED_SIZE, pixels) if pixels else self._features(range(index, index + 1))[0]
            )
            self._pooled_by_index[index] = judge.pooled(photo).clone()
        return self._pooled_by_index[index]

    def _read(self, index: int) -> list[bytes]:
        """A photo's features, its pixels for the judge, and its tile for a notebook."""
        start, *sizes = self._places[index]
        with self._lock:
            self._file.seek(start)
            return list(map(self._file.read, sizes))


@torch.no_grad()
def log_likelihoods(
    model: Model, read: Callable[[range], Sequence[Features]], photos: int, sentences: Sequence[str]
) -> NDArray[np.float32]:
    """[photos, sentences]: log P(sentence | photo). `read` gives the features of some of the photos."""
    tokens = [read_sentence(sentence, model.vocabulary)[1] for sentence in sentences]
    order = sorted(range(len(tokens)), key=lambda at: len(tokens[at]))  # Sentences of one length need no padding.
    namer = model.namer if isinstance(model.namer, SlotNamer) else None
    totals = np.empty((photos, len(tokens)), np.float32)
    for first in range(0, photos, model.decoder.photos_at_once):
        chosen = range(photos)[first : first + model.decoder.photos_at_once]
        batch = read(chosen)
        decoder = model.connector.condition(model.decoder, batch, Request())
        state = decoder.start(model.connector.cells(batch))
        for start in range(0, len(order), _SENTENCES_AT_ONCE):
            group = order[start : start + _SENTENCES_AT_ONCE]
            log_probs = token_log_probs(decoder, state, [tokens[at] for at in group], model.vocabulary.start)
            totals[chosen.start : chosen.stop, group] = log_probs.sum(-1).cpu().numpy()
        for photo, features in zip(chosen, batch, strict=True):  # A sentence with the photo's own name is read with it.
            candidate = namer.best(features.pooled) if namer and features.pooled is not None else None
            for at, sentence in enumerate(sentences):
                if candidate is not None and candidate.is_in(sentence):
                    totals[photo, at] = model.score(features, sentence).log_prob
    return totals
