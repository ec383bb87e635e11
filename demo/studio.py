"""The app's models and its recent photos, shared by every page and the API."""

import base64
import dataclasses
import functools
import io
import time
from collections.abc import Sequence
from pathlib import Path

from gradio.utils import get_upload_folder
from PIL import Image

import captioner
from captioner import Caption, Features, Model, OptionError, PhotoError, load_photo
from captioner.encoders import EncoderConfig
from captioner.starters import starter_names

_RECENT_PHOTOS = 48
_PREVIEW_SIDE = 960


@dataclasses.dataclass(frozen=True)
class Timed:
    caption: Caption
    encoder_seconds: float
    search_seconds: float
    reused: bool  # The features were already there, and encoder_seconds is what they took back then.


@dataclasses.dataclass
class _Photo:
    preview: str
    features: dict[EncoderConfig, tuple[Features, float]] = dataclasses.field(default_factory=dict)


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
        self._photo = functools.lru_cache(_RECENT_PHOTOS)(self._open)
        self._image = functools.lru_cache(2)(_load)  # just long enough for each encoder to see it

    def preview(self, path: Path) -> str:
        return self._photo(path).preview

    def caption(self, path: Path, name: str, beam_width: int | None) -> Timed:
        if not isinstance(name, str) or name not in self.names:
            raise OptionError(f"This app has no model “{name}”. Choose from {', '.join(self.names)}.")
        if name not in self.models:
            self.models[name] = captioner.load(name)
        model, photo = self.models[name], self._photo(path)
        model.search_options(beam_width=beam_width)  # Refuse a bad width before the encoder runs.
        reused = model.encoder.config in photo.features
        if not reused:
            image, start = self._image(path), time.perf_counter()
            photo.features[model.encoder.config] = model.encode(image), time.perf_counter() - start
        features, encoder_seconds = photo.features[model.encoder.config]
        start = time.perf_counter()
        caption = model.caption(features, beam_width)
        return Timed(caption, encoder_seconds, time.perf_counter() - start, reused)

    def _open(self, path: Path) -> _Photo:
        return _Photo(data_url(self._image(path), _PREVIEW_SIDE))


def uploaded_path(claim: object) -> Path:
    """The path that a visitor names, if it lies among the uploads."""
    if isinstance(claim, str) and "\0" not in claim:
        path = Path(claim).resolve()
        if path.is_relative_to(Path(get_upload_folder()).resolve()):
            return path
    raise PhotoError("No photo was uploaded.")


def data_url(image: Image.Image, side: int) -> str:
    """A JPEG that any browser shows, whatever format the photo came in."""
    small, buffer = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.save(buffer, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _load(path: Path) -> Image.Image:
    if not path.is_file():
        raise PhotoError("That photo is no longer on the server. Please choose it again.")
    return load_photo(path)
