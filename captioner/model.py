"""A captioning model: photo → features → search → `Caption`."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from numbers import Integral

import torch
from torch import Tensor, nn

from captioner.caption import Caption, Named
from captioner.checkpoint.format import Checkpoint
from captioner.decoders.base import Decoder, Hints
from captioner.encoders import Features, ImageEncoder, load_text_tower, single_tensor
from captioner.encoders.detector import detect_objects
from captioner.encoders.regions import spread_over_grid
from captioner.errors import ModelError, OptionError
from captioner.photo import Photo, load_photo
from captioner.search.beam import MAX_LENGTH, Hypothesis, SearchOptions, beam_search, follow_tokens
from captioner.search.constraints import Constraints, Phrases, UnknownWordError, as_texts
from captioner.search.naming import Namer, Offer, OpenVocabulary
from captioner.search.painting import Mask, MaskedDecoder, visible_cells
from captioner.search.sampling import SamplingOptions, sample_paths
from captioner.text import tokenize
from captioner.vocabulary import END, Vocabulary

_PHOTOS_PER_SEARCH = 32
_THUMBNAIL_SIDE = 512
MAX_SAMPLES = 100


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """All that a search needs for one photo, from `Model.prepare`."""

    features: Features
    decoder: Decoder
    cells: Tensor  # [1, L, D]
    vocabulary: Vocabulary
    offers: Sequence[Offer] = ()
    constraints: Constraints = dataclasses.field(default_factory=Constraints)

    def names_in(self, tokens: Sequence[int]) -> dict[int, Offer]:
        """By position."""
        first = len(self.vocabulary) - 2 * len(self.offers)
        return {at: self.offers[(token - first) // 2] for at, token in enumerate(tokens) if token >= first}


class Model:
    """Get one from `captioner.load`. It keeps no state between calls, so threads can share it."""

    def __init__(self, checkpoint: Checkpoint, encoder: ImageEncoder) -> None:
        width = checkpoint.config.feature_size if checkpoint.adapter is None else checkpoint.adapter.config.input_size
        if encoder.feature_size != width:
            raise ModelError(
                f"The decoder takes features of width {width}, "
                f"but its encoder “{encoder.config.name}” gives {encoder.feature_size}."
            )
        self.checkpoint = checkpoint
        self.encoder = encoder
        self.decoder = checkpoint.decoder.to(encoder.device).eval()
        # From the encoder's cells to the decoder's.
        self.adapter = (checkpoint.adapter or nn.Identity()).to(encoder.device)
        self.vocabulary = checkpoint.vocabulary
        self.namer: Namer | None = None
        if checkpoint.lexicon is not None:
            if encoder.blank.whole is None or checkpoint.adapter is not None:
                raise ModelError(f"A lexicon needs SigLIP's vector of the photo, and “{encoder.config.name}” has none.")
            text_tower = functools.partial(load_text_tower, encoder.config, str(encoder.device))
            self.namer = Namer(checkpoint.lexicon, self.vocabulary, text_tower)

    def __repr__(self) -> str:
        return f"<captioner.Model {self.checkpoint.config.name!r} on {self.encoder.config.name}>"

    def encode(self, photo: Photo | Features) -> Features:
        """Run the encoder, which is most of a caption's cost. Pass the result on to decode many times."""
        if not isinstance(photo, Features):
            image = load_photo(photo)
            small = image.reduce(-(-max(image.size) // _THUMBNAIL_SIDE))
            return dataclasses.replace(self.encoder.encode([image])[0], photo=small)
        if photo.encoder != self.encoder.config:
            raise OptionError(
                f"These features come from another encoder ({photo.encoder.name}, stride {photo.encoder.stride}) "
                f"than this model's ({self.encoder.config.name}, stride {self.encoder.config.stride})."
            )
        if photo.cells.shape != self.encoder.shape:
            return dataclasses.replace(single_tensor.unpack(photo.cells, self.encoder.blank), photo=photo.photo)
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
        naming: bool = True,
    ) -> Caption:
        """Describe a photo, given as a path, bytes or a PIL image. Options left out are the checkpoint's.

        The caption begins with `prefix`, has all of up to three words or phrases in `require`, and has none in `ban`.
        The decoder reads only where the mask `focus` is painted, and nowhere that the mask `hide` is.
        Without `naming`, a model that has a lexicon keeps to the words of its training captions.
        """
        setup = self.prepare(photo, prefix=prefix, require=require, ban=ban, focus=focus, hide=hide, naming=naming)
        changes = {"length_penalty": length_penalty, "block_repeats": block_repeats, "max_length": max_length}
        options = self.search_options(setup.constraints, beam_width=beam_width, **changes)
        return self.finish(setup, beam_search(setup.decoder, setup.cells, options, setup.constraints)[0])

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
        naming: bool = True,
    ) -> list[Caption]:
        """Describe photos in batches, and return their captions in order. These keep no copy of their photos."""
        if isinstance(photos, str | bytes) or not isinstance(photos, Iterable):
            raise OptionError("caption_many takes a list of photos. For one photo, call caption.")
        require, ban = as_texts(require, "require"), as_texts(ban, "ban")  # They are read again for each photo.
        steering: dict = {"prefix": prefix, "require": require, "ban": ban, "naming": naming}
        changes: dict = {"length_penalty": length_penalty, "block_repeats": block_repeats, "max_length": max_length}
        constraints = self._plan(None, **steering)[1]
        options = self.search_options(constraints, beam_width=beam_width, **changes)
        encoded = (dataclasses.replace(self.encode(photo), photo=None) for photo in photos)
        captions: list[Caption] = []
        while batch := list(itertools.islice(encoded, _PHOTOS_PER_SEARCH)):
            # Required words and names multiply the beams, so those photos have a search of their own.
            plain = [one for one in batch if not constraints.required and not self._plan(one.whole, **steering)[0]]
            found = beam_search(self.decoder_for(plain), self.cells(plain), options, constraints) if plain else []
            done = dict(zip(plain, map(self.caption_of, found, plain), strict=True))
            captions += [done.get(one) or self.caption(one, beam_width, **changes, **steering) for one in batch]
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
        naming: bool = True,
    ) -> list[Caption]:
        """Captions drawn at random. The same seed gives the same ones. Their probabilities are the model's own."""
        if not isinstance(count, Integral) or not 1 <= count <= MAX_SAMPLES:
            raise OptionError(f"The count must be a whole number from 1 to {MAX_SAMPLES}, not {count!r}.")
        if seed is not None and not isinstance(seed, Integral):
            raise OptionError(f"The seed must be a whole number, not {seed!r}.")
        sampling, generator = SamplingOptions(temperature, top_p), torch.Generator()
        generator.manual_seed(generator.seed() if seed is None else int(seed) % 2**64)
        setup = self.prepare(photo, prefix=prefix, ban=ban, naming=naming)
        options = self.search_options(setup.constraints, max_length=max_length, block_repeats=block_repeats)
        paths = sample_paths(setup.decoder, setup.cells, count, options, sampling, setup.constraints, generator)
        return [self.finish(setup, paths.hypothesis(0, rank)) for rank in range(count)]

    def objects(self, photo: Photo, count: int = 3) -> list[str]:
        """The objects that a detector is surest of, among those this model has words for. They suit `require`."""
        names = detect_objects(photo, self.encoder.device)
        return [name for name in names if self.namer or all(word in self.vocabulary for word in tokenize(name))][:count]

    def score(
        self, photo: Photo | Features, sentence: Caption | str, *, focus: Mask | None = None, hide: Mask | None = None
    ) -> Caption:
        """How the model reads your sentence. A word outside its vocabulary is scored as the unknown token."""
        setup = self.prepare_for(photo, sentence, focus=focus, hide=hide)
        words, tokens = self.read_sentence(sentence, setup.vocabulary)
        return self.finish(setup, follow_tokens(setup.decoder, setup.cells[0], tokens), words)

    def read_sentence(
        self, sentence: Caption | str, vocabulary: Vocabulary | None = None
    ) -> tuple[list[str], list[int]]:
        """Its words, and its tokens with the end token."""
        vocabulary = vocabulary or self.vocabulary
        if isinstance(sentence, Caption):
            words = [part for word in sentence.words for part in ([word] if word in vocabulary else word.split())]
        elif not 0 < len(words := vocabulary.split(sentence) if isinstance(sentence, str) else []) < MAX_LENGTH:
            raise OptionError(f"The sentence must be text of 1 to {MAX_LENGTH - 1} words; it has {len(words)}.")
        return words, [*vocabulary.encode(words), END]

    def prepare(
        self,
        photo: Photo | Features,
        *,
        prefix: str | None = None,
        require: Phrases = None,
        ban: Phrases = None,
        focus: Mask | None = None,
        hide: Mask | None = None,
        naming: bool = True,
    ) -> Setup:
        """For writing a caption."""
        features = self.encode(photo)
        offers, constraints = self._plan(self._seen(features, focus, hide).whole, prefix, require, ban, naming)
        return dataclasses.replace(self._setup(features, offers, focus, hide), constraints=constraints)

    def prepare_for(
        self, photo: Photo | Features, sentence: Caption | str, *, focus: Mask | None = None, hide: Mask | None = None
    ) -> Setup:
        """For reading one: a `Caption` with the names that it was written with, and a text with the photo's own."""
        features, offers = self.encode(photo), []
        if self.namer is not None:
            whole = self._seen(features, focus, hide).whole
            if isinstance(sentence, Caption):
                offers = [self.namer.offer(text, whole) for text in sentence.offered]
            elif isinstance(sentence, str) and whole is not None:
                # Any other name would be no surprise to a decoder that was told to say it, however false it is.
                offers = [own] if (own := self.namer.best(whole)) and own.is_in(sentence) else []
        return self._setup(features, offers, focus, hide)

    def finish(self, setup: Setup, found: Hypothesis, words: Sequence[str] | None = None) -> Caption:
        """A path through the setup's decoder as a `Caption`."""
        words = words or setup.vocabulary.decode(token for token in found.tokens if token != END)
        said = setup.names_in(found.tokens)
        named = tuple(Named(at, words[at], own.name.kind, own.fit, own.runners_up) for at, own in said.items())
        offered = tuple(offer.name.text for offer in setup.offers)
        return dataclasses.replace(self.caption_of(found, setup.features, words), named=named, offered=offered)

    def decoder_for(
        self,
        photos: Sequence[Features],
        offers: Sequence[Offer] = (),
        focus: Mask | None = None,
        hide: Mask | None = None,
    ) -> Decoder:
        """The decoder that goes with these photos' `cells`. The names and the masks hold for each of them."""
        wholes = [whole for one in photos if (whole := self._seen(one, focus, hide).whole) is not None]
        names = torch.stack([offer.hint for offer in offers]).expand(len(photos), -1, -1) if offers else None
        hints = Hints(torch.stack(wholes) if len(wholes) == len(photos) else None, names)
        decoder = self.decoder.given(hints.to(self.encoder.device))
        visible = self._visible(photos[0], focus, hide)
        return decoder if visible is None else MaskedDecoder(decoder, visible.to(self.encoder.device))

    def cells(self, grids: Sequence[Features] | Sequence[Tensor] | Tensor) -> Tensor:
        """What the decoder reads of some photos, [B, L, D], from their `Features` or each one's `grid`."""
        return self._cells(single_tensor.as_features(grids, self.encoder.blank))

    def maps(self, weights: Tensor, features: Features) -> Tensor:
        """From weights [..., L] on the decoder's cells to maps [..., rows, columns] over the photo."""
        if features.boxes is not None:
            return spread_over_grid(weights, features.boxes.cpu())
        return weights.unflatten(-1, self._shape(features))

    def cells_under(self, photo: Photo | Features, mask: Mask) -> Tensor:
        """[rows, columns], as an attention map lies: the places that count as painted, for `focus` or `hide`."""
        features = self.encode(photo)
        boxes = None if features.boxes is None else features.boxes.cpu()
        return self.maps(visible_cells(mask, None, self._shape(features), boxes).float(), features) > 0

    def caption_of(self, found: Hypothesis, features: Features, words: Sequence[str] | None = None) -> Caption:
        """A path through the decoder as a `Caption`, by default in the vocabulary's own words."""
        words = words or self.vocabulary.decode(token for token in found.tokens if token != END)
        caption = dataclasses.replace(
            Caption.from_hypothesis(found, words, self._shape(features)), photo=features.photo
        )
        return caption if features.boxes is None else caption.over_boxes(features.boxes.cpu())

    def search_options(self, constraints: Constraints | None = None, /, **changes: float | None) -> SearchOptions:
        """The checkpoint's search options, with those changes that are not None.

        Unless they set the length limit, the words that `constraints` force come on top of it.
        """
        own, constraints = self.checkpoint.config.search, constraints or Constraints()
        given: dict = {"max_length": min(own.max_length + constraints.forced_length, MAX_LENGTH)}
        given |= {name: value for name, value in changes.items() if value is not None}
        options = dataclasses.replace(own, **given)
        if len(constraints.prefix) >= options.max_length:
            raise OptionError(
                f"The beginning has {len(constraints.prefix)} words, and the limit is {options.max_length - 1}."
            )
        return options

    def _plan(
        self, whole: Tensor | None, prefix: str | None, require: Phrases, ban: Phrases, naming: bool
    ) -> tuple[list[Offer], Constraints]:
        if naming and self.namer is not None:
            return self.namer.plan(whole, prefix, require, ban)
        try:
            return [], Constraints.of(self.vocabulary, prefix, require, ban)
        except UnknownWordError as error:
            if self.namer is None:
                raise
            raise UnknownWordError(f"{error} With naming off, it has only its training captions' words.") from error

    @torch.no_grad()
    def _setup(self, features: Features, offers: Sequence[Offer], focus: Mask | None, hide: Mask | None) -> Setup:
        vocabulary = OpenVocabulary(self.vocabulary, [offer.name for offer in offers]) if offers else self.vocabulary
        return Setup(
            features, self.decoder_for([features], offers, focus, hide), self.cells([features]), vocabulary, offers
        )

    def _cells(self, photos: Sequence[Features]) -> Tensor:
        return self.adapter(torch.stack([one.cells for one in photos]).to(self.encoder.device)).flatten(1, 2)

    def _shape(self, features: Features) -> tuple[int, int]:
        """The decoder's rows and columns."""
        adapter, (rows, columns, _) = self.checkpoint.adapter, features.cells.shape
        return (rows, columns) if adapter is None else (adapter.config.rows, adapter.config.columns)

    def _visible(self, features: Features, focus: Mask | None, hide: Mask | None) -> Tensor | None:
        if focus is None and hide is None:
            return None
        return visible_cells(
            focus, hide, self._shape(features), None if features.boxes is None else features.boxes.cpu()
        )

    def _seen(self, features: Features, focus: Mask | None, hide: Mask | None) -> Features:
        """Under a mask the whole photo's vector comes from the visible cells, or it would give the others away."""
        visible = self._visible(features, focus, hide) if self.namer else None
        if visible is None or visible.all():
            return features
        whole = self.encoder.pool(features.cells.flatten(0, 1)[None, visible])
        return dataclasses.replace(features, whole=None if whole is None else whole[0])
