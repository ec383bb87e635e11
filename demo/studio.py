"""The app's models and its recent photos, shared by every page and the API."""

import base64
import dataclasses
import functools
import hashlib
import io
import math
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

import captioner
from captioner import Caption, Features, Model, ModelError, OptionError, PhotoError, load_photo
from captioner.checkpoint.format import Checkpoint
from captioner.encoders import EncoderConfig
from captioner.loading import load_checkpoint_of
from captioner.starters import starter_names
from demo.server.memory import release_now_and_then
from demo.server.uploads import GONE, mark_used

_RECENT_PHOTOS = 48
_PREVIEW_SIDE = 960
_RETRY_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Timed:
    caption: Caption
    encoder_seconds: float
    search_seconds: float
    reused: bool  # The features were already there, and encoder_seconds is what they took back then.


@dataclasses.dataclass
class _Photo:
    preview: str | None = None  # made when a page first asks, since the API never does
    features: dict[EncoderConfig, tuple[Features, float]] = dataclasses.field(default_factory=dict)
    captions: dict[str, tuple[int, Caption, float]] = dataclasses.field(default_factory=dict)  # each model's latest


def load_models(baseline: str, enhanced: str, others: Sequence[str]) -> dict[str, Model]:
    """The models by the name that their picker shows."""
    models = {"baseline": captioner.load(baseline), "enhanced": captioner.load(enhanced)}
    for source in others:
        model = captioner.load(source)
        # A folder's full path is nothing for visitors to see.
        parts = [source] if Path(source).is_dir() else source.split("+")
        name = base = "+".join(Path(part).resolve().name if Path(part).is_dir() else part for part in parts)
        number = 1
        while name in models:
            number += 1
            name = f"{base} ({number})"
        models[name] = model
    return models


class Studio:
    """Captions photos by path, and keeps the features of the latest so that new settings need no encoder."""

    def __init__(self, models: dict[str, Model]) -> None:
        """The starters that are not among `models` are offered too, and load when they are first picked."""
        self.models = models
        self.names = list(dict.fromkeys([*models, *starter_names()]))
        # Gradio names an upload's folder after its content, so a path always means the same photo.
        self._photo = functools.lru_cache(_RECENT_PHOTOS)(lambda path: _Photo())
        self.image = functools.lru_cache(2)(_load)  # just long enough for each encoder to see it
        self._loading = threading.Lock()
        self._failures: dict[str, tuple[float, str]] = {}

    def model(self, name: str) -> Model:
        if not isinstance(name, str) or name not in self.names:
            raise OptionError(f"This app has no model “{str(name)[:80]}”. Choose from {', '.join(self.names)}.")
        if name not in self.models:
            with self._loading:
                self.models[name] = self.models.get(name) or self._load(name)
        return self.models[name]

    def checkpoint(self, name: str) -> Checkpoint:
        """Without loading its encoder."""
        return self.models[name].checkpoint if name in self.models else load_checkpoint_of(name)

    def preview(self, path: Path) -> str:
        photo = self._photo(path)
        photo.preview = photo.preview or data_url(self.image(path), _PREVIEW_SIDE)
        return photo.preview

    def preview_key(self, path: Path) -> str:
        """A page that holds the preview says so by this, and is not sent it again."""
        return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]

    def features(self, path: Path, name: str) -> Features:
        return self._encoded(path, self.model(name))[0]

    def caption(self, path: Path, name: str, beam_width: int | None) -> Timed:
        model = self.model(name)
        width = model.search_options(beam_width=beam_width).beam_width  # A bad one is refused before any work.
        photo = self._photo(path)
        reused = model.encoder.config in photo.features
        features, encoder_seconds = self._encoded(path, model)
        if (latest := photo.captions.get(name)) is None or latest[0] != width:
            start = time.perf_counter()
            latest = photo.captions[name] = width, model.caption(features, width), time.perf_counter() - start
        return Timed(latest[1], encoder_seconds, latest[2], reused)

    def _load(self, name: str) -> Model:
        """A download that failed is not tried again at every move of the slider."""
        failed_at, message = self._failures.get(name, (-math.inf, ""))
        if time.monotonic() - failed_at < _RETRY_SECONDS:
            raise ModelError(message)
        try:
            return captioner.load(name)
        except ModelError as error:
            self._failures[name] = time.monotonic(), str(error)
            raise

    def _encoded(self, path: Path, model: Model) -> tuple[Features, float]:
        mark_used(path)
        known = self._photo(path).features
        if model.encoder.config not in known:
            image, start = self.image(path), time.perf_counter()
            features = dataclasses.replace(model.encode(image), photo=None)
            known[model.encoder.config] = features, time.perf_counter() - start
            release_now_and_then()
        return known[model.encoder.config]


def data_url(image: Image.Image, side: int) -> str:
    """A JPEG that any browser shows, whatever format the photo came in."""
    small, buffer = image.copy(), io.BytesIO()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    small.save(buffer, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _load(path: Path) -> Image.Image:
    if not os.path.isfile(path):
        raise PhotoError(GONE)
    return load_photo(path)
