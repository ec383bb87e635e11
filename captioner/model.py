"""A captioning model: photo → features → search → `Caption`."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from numbers import Integral

import torch
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.checkpoint import Checkpoint
from captioner.constraints import Constraints, Phrases
from captioner.detector import detect_objects
from captioner.encoders import Encoder, EncoderConfig
from captioner.errors import ModelError, OptionError
from captioner.photo import Photo, load_photo
from captioner.regions import WithoutFacts
from captioner.sampling import SamplingOptions, sample_paths
from captioner.search import MAX_LENGTH, Hypothesis, SearchOptions, beam_search, follow_tokens
from captioner.vocabulary import END, tokenize

_PHOTOS_PER_SEARCH = 32
MAX_SAMPLES = 100


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """An encoded photo. It stands in for the photo with every model that has the same encoder."""

    encoder: EncoderConfig
    grid: Tensor = dataclasses.field(repr=False)  # [rows, columns, D]


class Model:
    """Get one from `captioner.load`. It keeps no state between calls, so threads can share it."""

    def __init__(self, checkpoint: Checkpoint, encoder: Encoder) -> None:
        width = checkpoint.config.feature_size if checkpoint.adapter is None else checkpoint.adapter.config.input_size
        if encoder.feature_size != width:
            raise ModelError(
                f"The decoder takes features of width {width}, "
                f"but its encoder “{encoder.config.name}” gives {encoder.feature_size}."
            )
        self.checkpoint = checkpoint
        self.encoder = encoder
        self.decoder = checkpoint.decoder.to(encoder.device).eval()
        # From the encoder's grid to the decoder's.
        self.front = (checkpoint.adapter or (WithoutFacts() if encoder.gives_regions else nn.Identity())).to(
            encoder.device
        )
        self.vocabulary = checkpoint.vocabulary

    def __repr__(self) -> str:
        return f"<captioner.Model {self.checkpoint.config.name!r} on {self.encoder.config.name}>"

    def encode(self, photo: Photo | Features) -> Features:
        """Run the encoder, which is most of a caption's cost. Pass the result on to decode many times."""
        if not isinstance(photo, Features):
            return Features(self.encoder.config, self.encoder([load_photo(photo)])[0])
        if photo.encoder != self.encoder.config:
            raise OptionError(
                f"These features come from another encoder ({photo.encoder.name}, stride {photo.encoder.stride}) "
                f"than this model's ({self.encoder.config.name}, stride {self.encoder.config.stride})."
            )
        return photo

    def caption(
        self,
        photo: Photo | Features,
        beam_width: int | None = None,
        *,
        length_penalty: float | None = None,
        block_repeats: bool | None = None,
        max_length: int | None = None,
        prefix: str | None = None,
        require: Phrases = None,
        ban: Phrases = None,
    ) -> Caption:
        """Describe a photo, given as a path, bytes or a PIL image. Options left out are the checkpoint's.

        The caption begins with `prefix`, has all of up to three words or phrases in `require`, and has none in `ban`.
        """
        return self.caption_many(
            [photo],
            beam_width,
            length_penalty=length_penalty,
            block_repeats=block_repeats,
            max_length=max_length,
            prefix=prefix,
            require=require,
            ban=ban,
        )[0]

    def caption_many(
        self,
        photos: Iterable[Photo | Features],
        beam_width: int | None = None,
        *,
        length_penalty: float | None = None,
        block_repeats: bool | None = None,
        max_length: int | None = None,
        prefix: str | None = None,
        require: Phrases = None,
        ban: Phrases = None,
    ) -> list[Caption]:
        """Describe photos in batches, and return their captions in order."""
        if isinstance(photos, str | bytes) or not isinstance(photos, Iterable):
            raise OptionError("caption_many takes a list of photos. For one photo, call caption.")
        constraints = Constraints.of(self.vocabulary, prefix, require, ban)
        options = self._options(
            constraints, max_length, beam_width=beam_width, length_penalty=length_penalty, block_repeats=block_repeats
        )
        size = 1 if constraints.required else _PHOTOS_PER_SEARCH  # Required words multiply the beams.
        grids, captions = (self.encode(photo).grid for photo in photos), []
        while batch := list(itertools.islice(grids, size)):
            found = beam_search(self.decoder, self._features(batch), options, constraints)
            captions += [self._caption(one, self._words(one), grid) for one, grid in zip(found, batch, strict=True)]
        return captions

    def sample(
        self,
        photo: Photo | Features,
        count: int = 1,
        *,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int | None = None,
        block_repeats: bool | None = None,
        max_length: int | None = None,
        prefix: str | None = None,
        ban: Phrases = None,
    ) -> list[Caption]:
        """Captions drawn at random. The same seed gives the same ones. Their probabilities are the model's own."""
        if not isinstance(count, Integral) or not 1 <= count <= MAX_SAMPLES:
            raise OptionError(f"The count must be a whole number from 1 to {MAX_SAMPLES}, not {count!r}.")
        if seed is not None and not isinstance(seed, Integral):
            raise OptionError(f"The seed must be a whole number, not {seed!r}.")
        constraints, sampling = Constraints.of(self.vocabulary, prefix, None, ban), SamplingOptions(temperature, top_p)
        options, generator = self._options(constraints, max_length, block_repeats=block_repeats), torch.Generator()
        generator.manual_seed(generator.seed() if seed is None else int(seed) % 2**64)
        grid = self.encode(photo).grid
        paths = sample_paths(self.decoder, self._features([grid]), count, options, sampling, constraints, generator)
        found = [paths.hypothesis(0, rank) for rank in range(count)]
        return [self._caption(one, self._words(one), grid) for one in found]

    def objects(self, photo: Photo, count: int = 3) -> list[str]:
        """The objects that a detector is surest of, among those this model has words for. They suit `require`."""
        names = detect_objects(photo, self.encoder.device)
        return [name for name in names if all(word in self.vocabulary for word in tokenize(name))][:count]

    def score(self, photo: Photo | Features, sentence: str) -> Caption:
        """How the model reads your sentence. A word outside its vocabulary is scored as the unknown token."""
        words = tokenize(sentence) if isinstance(sentence, str) else []
        if not 0 < len(words) < MAX_LENGTH:
            raise OptionError(f"The sentence must be text of 1 to {MAX_LENGTH - 1} words; it has {len(words)}.")
        grid = self.encode(photo).grid
        found = follow_tokens(self.decoder, self._features([grid])[0], [*self.vocabulary.encode(words), END])
        return self._caption(found, words, grid)

    def search_options(self, **changes: float | None) -> SearchOptions:
        """The checkpoint's search options, with those changes that are not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return dataclasses.replace(self.checkpoint.config.search, **given)  # type: ignore[arg-type]

    def _options(self, constraints: Constraints, max_length: int | None, **changes: float | None) -> SearchOptions:
        """Unless the caller sets the length limit, words that are forced come on top of it."""
        if max_length is None:
            max_length = min(self.checkpoint.config.search.max_length + constraints.forced_length, MAX_LENGTH)
        options = self.search_options(max_length=max_length, **changes)
        if len(constraints.prefix) >= options.max_length:
            raise OptionError(f"The prefix has {len(constraints.prefix)} words, and the limit is {max_length - 1}.")
        return options

    def _features(self, grids: Sequence[Tensor]) -> Tensor:
        return self.front(torch.stack(list(grids)).to(self.encoder.device)).flatten(1, 2)

    def _words(self, found: Hypothesis) -> list[str]:
        return self.vocabulary.decode(token for token in found.tokens if token != END)

    def _caption(self, found: Hypothesis, words: Sequence[str], grid: Tensor) -> Caption:
        adapter = self.checkpoint.adapter
        shape = grid.shape[:2] if adapter is None else (adapter.config.rows, adapter.config.columns)
        caption = Caption.from_hypothesis(found, words, shape)
        return caption.over_regions(grid) if self.encoder.gives_regions else caption
