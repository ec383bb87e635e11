"""The front of every model: photo → features → search → `Caption`."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, final

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.checkpoint.format import Checkpoint
from captioner.decoders.base import InferenceDecoder
from captioner.encoders import Features, ImageEncoder
from captioner.encoders.detector import detect_objects
from captioner.language.text import tokenize
from captioner.language.vocabulary import BaseVocabulary
from captioner.models.about import About
from captioner.models.connector import Connector
from captioner.models.naming.base import Namer
from captioner.models.setup import Plan, Setup, adjusted, request_of
from captioner.photo import Photo, load_photo, thumbnail
from captioner.request import Mask, Painting, Request
from captioner.search.beam import beam_search
from captioner.search.painting import visible_cells
from captioner.search.predictor import Predictor
from captioner.search.sampling import SamplingOptions, sample_paths
from captioner.support.errors import ModelError, OptionError
from captioner.support.progress import before_pass

MAX_SAMPLES = 100


@final
class Model:
    """Get one from `captioner.load`. It keeps no state between calls, so threads can share it.

    Models differ only in their parts. A method's `options` are fields of `Request`, and change `request`.
    """

    def __init__(
        self,
        about: About,
        encoder: ImageEncoder,
        connector: Connector,
        decoder: InferenceDecoder,
        vocabulary: BaseVocabulary,
        namer: Namer | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.about, self.encoder, self.connector, self.decoder = about, encoder, connector, decoder
        self.vocabulary, self.namer, self._checkpoint = vocabulary, namer, checkpoint

    def __repr__(self) -> str:
        return f"<captioner.Model {self.about.name!r} on {self.encoder.config.name}>"

    @property
    def checkpoint(self) -> Checkpoint:
        """The one that it was built from."""
        if self._checkpoint is None:
            raise ModelError(f"{self.about.name} has no checkpoint of its own, as one of captioner's models has.")
        return self._checkpoint

    def encode(self, photo: Photo | Features) -> Features:
        """Run the encoder, which is most of a caption's cost. Pass the result on to decode many times."""
        if not isinstance(photo, Features):
            image = load_photo(photo)
            before_pass.get()()
            small = thumbnail(image)
            return dataclasses.replace(self.encoder.encode([image])[0], photo=small, source=small)
        if photo.encoder != self.encoder.config:
            raise OptionError(
                f"These features come from another encoder ({photo.encoder.name}, stride {photo.encoder.stride}) "
                f"than this model's ({self.encoder.config.name}, stride {self.encoder.config.stride})."
            )
        return photo

    def check(self, *, request: Request | None = None, **options: Any) -> Request:
        """Refuse what can be refused before a search. An error's `option` names the argument at fault."""
        Plan.of(self, None, request := _asked(request, **options))
        return request

    def caption(
        self, photo: Photo | Features, beam_width: int | None = None, *, request: Request | None = None, **options: Any
    ) -> Caption:
        """Describe a photo, given as a path, bytes or a PIL image."""
        request = _asked(request, beam_width=beam_width, **options)
        return self._captions([self.encode(photo)], request)[0]

    def caption_many(
        self,
        photos: Iterable[Photo | Features],
        beam_width: int | None = None,
        *,
        request: Request | None = None,
        **options: Any,
    ) -> list[Caption]:
        """Describe photos in batches, and return their captions in order. These keep no copy of their photos."""
        if isinstance(photos, str | bytes) or not isinstance(photos, Iterable):
            raise OptionError("caption_many takes a list of photos. For one photo, call caption.")
        request = self.check(request=request, beam_width=beam_width, **options)
        encoded = (dataclasses.replace(self.encode(photo), photo=None) for photo in photos)
        captions: list[Caption] = []
        while batch := list(itertools.islice(encoded, self.decoder.photos_at_once)):
            captions += self._captions(batch, request)
        return captions

    def sample(
        self,
        photo: Photo | Features,
        count: int = 1,
        *,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int | None = None,
        request: Request | None = None,
        **options: Any,
    ) -> list[Caption]:
        """Captions drawn at random. The same seed gives the same ones. Their probabilities are the model's own."""
        if not isinstance(count, Integral) or not 1 <= count <= MAX_SAMPLES:
            raise OptionError(f"The count must be a whole number from 1 to {MAX_SAMPLES}, not {count!r}.")
        if seed is not None and not isinstance(seed, Integral):
            raise OptionError(f"The seed must be a whole number, not {seed!r}.")
        if (request := _asked(request, **options)).require:
            raise OptionError("Only the beam search can require words.", option="require")
        sampling, generator = SamplingOptions(temperature, top_p), torch.Generator()
        generator.manual_seed(generator.seed() if seed is None else int(seed) % 2**64)
        plan = Plan.of(self, features := self.encode(photo), request)
        setup = Setup(self, features, request, plan.candidates)
        paths = sample_paths(
            setup.decoder, setup.cells, count, plan.search, sampling, adjusted(plan.rules, [setup]), generator
        )
        return [setup.caption(paths.hypothesis(0, rank)) for rank in range(count)]

    def score(
        self, photo: Photo | Features, sentence: Caption | str, *, request: Request | None = None, **options: Any
    ) -> Caption:
        """How the model reads your sentence. A `Caption` is read under its own request, as far as you change none."""
        request = _asked(request_of(sentence, self) if request is None else request, **options)
        return Setup.to_read(self, self.encode(photo), sentence, request).scored(sentence)

    def predictor(self, photo: Photo | Features, *, request: Request | None = None, **options: Any) -> Predictor:
        """A function from tokens [beams, so far] to the next one's log-probabilities on this photo, for `adjust`."""
        plan = Plan.of(self, features := self.encode(photo), request := _asked(request, **options))
        return Setup(self, features, request, plan.candidates).predictor()

    def objects(self, photo: Photo, count: int = 3) -> list[str]:
        """The objects that a detector is surest of, among those this model has words for. They suit `require`."""
        names = detect_objects(photo, self.encoder.device)
        return [name for name in names if self.namer or all(word in self.vocabulary for word in tokenize(name))][:count]

    def cells_under(self, photo: Photo | Features, mask: Painting) -> Tensor:
        """[rows, columns], as an attention map lies: the places that count as painted, for `focus` or `hide`."""
        self.about.require("maps")
        grid = self.connector.grid(self.encode(photo))
        return grid.maps(visible_cells(Mask.of(mask), None, grid.shape, grid.boxes).float()) > 0

    def _captions(self, photos: Sequence[Features], request: Request) -> list[Caption]:
        """Required words and names multiply the beams, so those photos have a search of their own.

        So has every photo under a user's adjustment, which may keep track of its text.
        """
        plans = [Plan.of(self, features, request) for features in photos]
        setups = [Setup(self, features, request, plan.candidates) for features, plan in zip(photos, plans, strict=True)]
        is_alone = request.require or request.adjust
        shared = [at for at, setup in enumerate(setups) if setup.can_share and not (setup.candidates or is_alone)]
        groups = [shared] * bool(shared) + [[at] for at in range(len(photos)) if at not in shared]
        captions = dict[int, Caption]()
        for group in groups:
            plan, setup = plans[group[0]], setups[group[0]]
            decoder = setup.decoder if len(group) == 1 else setup.decoder_for([photos[at] for at in group])
            rules = adjusted(plan.rules, [setups[at] for at in group])
            paths = beam_search(decoder, torch.cat([setups[at].cells for at in group]), plan.search, rules)
            captions |= {at: setups[at].caption(path) for at, path in zip(group, paths, strict=True)}
        return [captions[at] for at in range(len(photos))]


def _asked(request: Request | None, **options: Any) -> Request:
    if not isinstance(request, Request | None):
        raise OptionError(f"request takes a captioner.Request, not {request!r:.60}.", option="request")
    return (request or Request()).changed(**options)
