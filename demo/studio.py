"""The app's models and its recent photos, shared by every page and the API."""

import base64
import collections
import dataclasses
import functools
import hashlib
import os
import threading
import time
import weakref
from collections.abc import Collection, Mapping, MutableMapping, Sequence
from pathlib import Path

from PIL import Image

import captioner
from captioner import Caption, Features, Model, OptionError, PhotoError, Request, load_photo
from captioner.checkpoint.format import Checkpoint
from captioner.checkpoint.labels import encoder_title
from captioner.checkpoint.shipped import lexicon_model, needs_siglip, shipped_names
from captioner.encoders import EncoderConfig, fetch_encoder, siglip
from captioner.explain.judging import load_judge
from captioner.models.about import About
from captioner.models.loading import bases_for, describe, fetch_model, load_checkpoint_of
from captioner.models.setup import Plan, Setup, read_sentence
from captioner.photo import small_jpeg
from demo.server.loader import Loader, Loading, Report
from demo.server.memory import release_now_and_then, share_weights
from demo.server.uploads import GONE, mark_used, small_copy

_RECENT_PHOTOS, _RECENT_CAPTIONS = 48, 3
PREVIEW_SIDE = 960
_Captions = dict[tuple[Request, str | None], tuple[Caption, float]]  # by request and any stopped text, with the seconds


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


def load_models(
    baseline: str, enhanced: str, others: Sequence[str], base: str | None = None, device: str = "cpu"
) -> dict[str, Model]:
    """The models by the name that their picker shows."""
    bases, pair = bases_for([baseline, enhanced, *others], base), {"baseline": baseline, "enhanced": enhanced}
    models = {name: captioner.load(source, base=bases.get(source), device=device) for name, source in pair.items()}
    for source in others:
        models[unused_name(picker_name(source), models)] = captioner.load(source, base=bases.get(source), device=device)
    return models


def picker_name(source: str) -> str:
    """A folder's full path is nothing for visitors to see."""
    parts = [source] if Path(source).is_dir() else source.split("+")
    return "+".join(Path(part).resolve().name if Path(part).is_dir() else part for part in parts)


def unused_name(plain: str, taken: Collection[str]) -> str:
    name, number = plain, 1
    while name in taken:
        number += 1
        name = f"{plain} ({number})"
    return name


class Studio:
    """Captions photos by path, and keeps the features of the latest so that new settings need no encoder."""

    def __init__(
        self,
        models: dict[str, Model],
        *,
        judge: bool = True,
        device: str = "cpu",
        opening: tuple[str, str] | None = None,
    ) -> None:
        """The shipped models that are not among `models` are offered too, and load when they are first picked.

        Without `judge`, nothing that needs SigLIP is. `opening` names the two that the page first compares.
        """
        self.models, self.has_judge, self.device, self.opening = models, judge, device, opening
        self.judge_model = lexicon_model()  # The judge reads its features.
        self._sources = {name: name for name in shipped_names() if judge or not needs_siglip(name)}
        self._photo = functools.lru_cache(_RECENT_PHOTOS)(lambda path: _Photo())
        self.image = functools.lru_cache(2)(_load)  # just long enough for each encoder to see it
        self._written = weakref.WeakKeyDictionary[Features, MutableMapping[Model, _Captions]]()
        self._loader, self._abouts = Loader(), dict[str, About]()  # by source
        self._changing = collections.defaultdict[str, threading.Lock](threading.Lock)  # by name
        self.learning: frozenset[str] = frozenset()  # the names of models whose training has not ended
        self.edition = 0  # It rises whenever a model joins or changes, so that what was derived from them can follow.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.models, *self._sources]))

    def offer(self, sources: Mapping[str, str], learning: Collection[str] = ()) -> None:
        """More models, or newer ones under the same names. They are checked now, and load when first picked.

        `learning` names those among them whose training has not ended.
        """
        abouts = {source: describe(source) for source in sources.values()}
        for name, source in sources.items():
            with self._changing[name]:
                if name in self.models and name in self._sources:  # The old one answers until this one is there.
                    self.models[name] = captioner.load(source, device=self.device)
                self._abouts[source], self._sources = abouts[source], self._sources | {name: source}
                self.learning = self.learning | {name} if name in learning else self.learning - {name}
                self.edition += 1

    def loading(self, name: str) -> Loading | None:
        """Begin to load a model, in the background. None if it is there."""
        if not isinstance(name, str) or name not in self.names:
            raise OptionError(f"This app has no model “{str(name)[:80]}”. Choose from {', '.join(self.names)}.")
        if name in self.models:
            return None
        return self._loader.start(name, functools.partial(fetch_model, self._sources[name]), lambda: self._load(name))

    def _load(self, name: str) -> None:
        with self._changing[name]:
            model = captioner.load(self._sources[name], device=self.device)
            share_weights(model.decoder, [other.decoder for other in list(self.models.values())])
            self.models[name] = model

    def loading_judge(self) -> Loading:
        if not self.has_judge:
            raise OptionError("This app runs without the judge.")
        return self._loader.start("the judge", _fetch_siglip, lambda: load_judge(self.device))

    def model(self, name: str) -> Model:
        if loading := self.loading(name):
            loading.done.result()
        return self.models[name]

    def about(self, name: str) -> About:
        """Without loading it."""
        if name in self.models:
            return self.models[name].about
        if (source := self._sources[name]) not in self._abouts:
            self._abouts[source] = describe(source)
        return self._abouts[source]

    def identity(self, name: object) -> str | None:
        """It changes when another model comes under this name."""
        if name not in self.names:
            return None
        about = self.about(str(name))
        return hashlib.sha256(repr((about.name, about.encoder, about.source, about.history)).encode()).hexdigest()[:16]

    def queue(self, usual: str, name: object) -> str:
        """A large model's work waits apart, so that it holds up no small one's."""
        return "large" if name in self.names and self.about(str(name)).is_large else usual

    def checkpoint(self, name: str) -> Checkpoint:
        """Without loading its encoder."""
        return self.models[name].checkpoint if name in self.models else load_checkpoint_of(self._sources[name])

    def preview(self, path: Path) -> str:
        photo = self._photo(path)
        photo.preview = photo.preview or data_url(small_jpeg(self.image(path), PREVIEW_SIDE), "image/jpeg")
        return photo.preview

    def features(self, path: Path, name: str) -> Features:
        return self._encoded(path, self.model(name))[0]

    def check(self, model: Model, request: Request) -> None:
        """A bad request is refused before any work."""
        model.check(request=request)
        if request.grounding:
            self.loading_judge().done.result()

    def caption(self, path: Path, name: str, request: Request, stopped: str | None = None) -> Timed:
        self.check(model := self.model(name), request)
        reused = model.encoder.config in self._photo(path).features
        features, encoder_seconds = self._encoded(path, model)
        caption, search_seconds = self.written(model, features, request, stopped)
        return Timed(caption, encoder_seconds, search_seconds, reused)

    def written(self, model: Model, features: Features, request: Request, stopped: str | None) -> tuple[Caption, float]:
        """With the seconds that it took. A text that the visitor has `stopped` is only read, for its maps."""
        by_model = self._written.setdefault(features, weakref.WeakKeyDictionary())
        if (known := by_model.get(model, {}).get((request, stopped))) is None:
            start = time.perf_counter()
            caption = (
                model.caption(features, request=request)
                if stopped is None
                else _cut_off(model, features, request, stopped)
            )
            known = caption, time.perf_counter() - start
            by_model[model] = dict([*by_model.get(model, {}).items(), ((request, stopped), known)][-_RECENT_CAPTIONS:])
        return known

    def _encoded(self, path: Path, model: Model) -> tuple[Features, float]:
        mark_used(path)
        known = self._photo(path).features
        if model.encoder.config not in known:
            image, start = self.image(path), time.perf_counter()
            features = dataclasses.replace(model.encode(image), photo=None)
            known[model.encoder.config] = features, time.perf_counter() - start
            release_now_and_then()
        return known[model.encoder.config]


def _cut_off(model: Model, features: Features, request: Request, text: str) -> Caption:
    setup = Setup(model, features, request, Plan.of(model, features, request).candidates)
    return setup.caption(setup.follow(read_sentence(text, setup.vocabulary)[1][:-1]))


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _fetch_siglip(report: Report) -> None:
    fetch_encoder(siglip.BASE, functools.partial(report, encoder_title(siglip.BASE.name)))


def _load(path: Path) -> Image.Image:
    if not os.path.isfile(path):
        raise PhotoError(GONE)
    return load_photo(small if (small := small_copy(path)).exists() else path)
