"""A captioning model: photo → features → search → `Caption`."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from numbers import Integral

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.checkpoint import Checkpoint
from captioner.constraints import Constraints, Phrases
from captioner.decoders.base import Decoder
from captioner.detector import detect_objects
from captioner.encoders import Encoder, EncoderConfig
from captioner.errors import ModelError, OptionError
from captioner.painting import Blinkered, Mask, visible_cells
from captioner.photo import Photo, load_photo
from captioner.regions import WithoutFacts, region_boxes, spread_over_grid
from captioner.sampling import SamplingOptions, sample_paths
from captioner.search import MAX_LENGTH, Hypothesis, SearchOptions, beam_search, follow_tokens
from captioner.vocabulary import END, tokenize

_PHOTOS_PER_SEARCH = 32
_THUMBNAIL_SIDE = 512
MAX_SAMPLES = 100


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """An encoded photo. It stands in for the photo with every model that has the same encoder."""

    encoder: EncoderConfig
    grid: Tensor = dataclasses.field(repr=False)  # [rows, columns, D]
    photo: Image.Image | None = dataclasses.field(default=None, repr=False)  # a small copy, for pictures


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
            image = load_photo(photo)
            small = image.reduce(-(-max(image.size) // _THUMBNAIL_SIDE))
            return Features(self.encoder.config, self.encoder([image])[0], small)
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
        focus: Mask | None = None,
        hide: Mask | None = None,
    ) -> Caption:
        """Describe a photo, given as a path, bytes or a PIL image. Options left out are the checkpoint's.

        The caption begins with `prefix`, has all of up to three words or phrases in `require`, and has none in `ban`.
        The decoder reads only where the mask `focus` is painted, and nowhere that the mask `hide` is.
        """
        constraints = Constraints.of(self.vocabulary, prefix, require, ban)
        options = self._options(
            constraints, max_length, beam_width=beam_width, length_penalty=length_penalty, block_repeats=block_repeats
        )
        features = self.encode(photo)
        decoder = self._decoder(features.grid, focus, hide)
        return self.caption_of(beam_search(decoder, self.cells([features.grid]), options, constraints)[0], features)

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
        """Describe photos in batches, and return their captions in order. These keep no copy of their photos."""
        if isinstance(photos, str | bytes) or not isinstance(photos, Iterable):
            raise OptionError("caption_many takes a list of photos. For one photo, call caption.")
        constraints = Constraints.of(self.vocabulary, prefix, require, ban)
        options = self._options(
            constraints, max_length, beam_width=beam_width, length_penalty=length_penalty, block_repeats=block_repeats
        )
        size = 1 if constraints.required else _PHOTOS_PER_SEARCH  # Required words multiply the beams.
        encoded = (dataclasses.replace(self.encode(photo), photo=None) for photo in photos)
        captions: list[Caption] = []
        while batch := list(itertools.islice(encoded, size)):
            found = beam_search(self.decoder, self.cells([features.grid for features in batch]), options, constraints)
            captions += map(self.caption_of, found, batch)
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
        features = self.encode(photo)
        cells = self.cells([features.grid])
        paths = sample_paths(self.decoder, cells, count, options, sampling, constraints, generator)
        return [self.caption_of(paths.hypothesis(0, rank), features) for rank in range(count)]

    def objects(self, photo: Photo, count: int = 3) -> list[str]:
        """The objects that a detector is surest of, among those this model has words for. They suit `require`."""
        names = detect_objects(photo, self.encoder.device)
        return [name for name in names if all(word in self.vocabulary for word in tokenize(name))][:count]

    def score(
        self, photo: Photo | Features, sentence: Caption | str, *, focus: Mask | None = None, hide: Mask | None = None
    ) -> Caption:
        """How the model reads your sentence. A word outside its vocabulary is scored as the unknown token."""
        (words, tokens), features = self.read_sentence(sentence), self.encode(photo)
        decoder = self._decoder(features.grid, focus, hide)
        return self.caption_of(follow_tokens(decoder, self.cells([features.grid])[0], tokens), features, words)

    def read_sentence(self, sentence: Caption | str) -> tuple[list[str], list[int]]:
        """Its words, and its tokens with the end token."""
        if isinstance(sentence, Caption):
            words = sentence.words
        elif not 0 < len(words := tokenize(sentence) if isinstance(sentence, str) else []) < MAX_LENGTH:
            raise OptionError(f"The sentence must be text of 1 to {MAX_LENGTH - 1} words; it has {len(words)}.")
        return words, [*self.vocabulary.encode(words), END]

    def cells(self, grids: Sequence[Tensor] | Tensor) -> Tensor:
        """From the encoder's grids to what the decoder reads, [B, L, D]."""
        return self.front(torch.stack(list(grids)).to(self.encoder.device)).flatten(1, 2)

    def maps(self, weights: Tensor, features: Features) -> Tensor:
        """From weights [..., L] on the decoder's cells to maps [..., rows, columns] over the photo."""
        if self.encoder.gives_regions:
            return spread_over_grid(weights, region_boxes(features.grid))
        return weights.unflatten(-1, self._shape(features.grid))

    def caption_of(self, found: Hypothesis, features: Features, words: Sequence[str] | None = None) -> Caption:
        """A path through the decoder as a `Caption`, by default in the vocabulary's own words."""
        words = words or self.vocabulary.decode(token for token in found.tokens if token != END)
        return dataclasses.replace(self._caption(found, words, features.grid), photo=features.photo)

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

    def _shape(self, grid: Tensor) -> tuple[int, int]:
        """The decoder's rows and columns."""
        adapter = self.checkpoint.adapter
        return (grid.shape[0], grid.shape[1]) if adapter is None else (adapter.config.rows, adapter.config.columns)

    def _decoder(self, grid: Tensor, focus: Mask | None, hide: Mask | None) -> Decoder:
        if focus is None and hide is None:
            return self.decoder
        boxes = region_boxes(grid) if self.encoder.gives_regions else None
        return Blinkered(self.decoder, visible_cells(focus, hide, self._shape(grid), boxes).to(self.encoder.device))

    def _caption(self, found: Hypothesis, words: Sequence[str], grid: Tensor) -> Caption:
        caption = Caption.from_hypothesis(found, words, self._shape(grid))
        return caption.over_regions(grid) if self.encoder.gives_regions else caption
