"""The front of every model: photo → features → search → `Caption`."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.checkpoint.format import Checkpoint
from captioner.decoders.base import Hints, InferenceDecoder
from captioner.encoders import Features, ImageEncoder, load_text_tower, single_tensor
from captioner.encoders.detector import detect_objects
from captioner.errors import ModelError, OptionError
from captioner.language.lexicon import Lexicon
from captioner.language.naming import Namer, Offer
from captioner.language.text import tokenize
from captioner.language.vocabulary import BaseVocabulary, Spelling, Vocabulary
from captioner.models.about import About
from captioner.models.setup import Heads, Setup, kept_heads
from captioner.options import MAX_LENGTH, SearchOptions
from captioner.photo import Photo, load_photo, thumbnail
from captioner.search.beam import Hypothesis, beam_search
from captioner.search.constraints import Constraints, Phrases, as_texts
from captioner.search.painting import Mask, visible_cells
from captioner.search.rules import Rules
from captioner.search.sampling import SamplingOptions, sample_paths

MAX_SAMPLES = 100


class Model:
    """Get one from `captioner.load`. It keeps no state between calls, so threads can share it.

    This class runs one of our checkpoints. Other kinds of model set its parts and `about` themselves, and have none.
    """

    encoder: ImageEncoder
    decoder: InferenceDecoder
    vocabulary: BaseVocabulary
    namer: Namer | None = None
    lexicon: Lexicon | None = None  # from which it is given names
    adapter: nn.Module = nn.Identity()  # from the encoder's cells to the decoder's
    _grid: tuple[int, int] | None = None  # the decoder's, if it is not the encoder's

    def __init__(self, checkpoint: Checkpoint, encoder: ImageEncoder) -> None:
        width = checkpoint.config.feature_size if checkpoint.adapter is None else checkpoint.adapter.config.input_size
        if encoder.feature_size != width:
            raise ModelError(
                f"The decoder takes features of width {width}, "
                f"but its encoder “{encoder.config.name}” gives {encoder.feature_size}."
            )
        self.checkpoint, self.encoder, self.vocabulary = checkpoint, encoder, checkpoint.vocabulary
        self.decoder = checkpoint.decoder.to(encoder.device).eval()
        if checkpoint.adapter is not None:
            self.adapter = checkpoint.adapter.to(encoder.device)
            self._grid = checkpoint.adapter.config.rows, checkpoint.adapter.config.columns
        if checkpoint.lexicon is not None:
            if encoder.blank.whole is None or checkpoint.adapter is not None:
                raise ModelError(f"A lexicon needs SigLIP's vector of the photo, and “{encoder.config.name}” has none.")
            text_tower = functools.partial(load_text_tower, encoder.config, str(encoder.device))
            self.lexicon, self.namer = checkpoint.lexicon, Namer(checkpoint.lexicon, checkpoint.vocabulary, text_tower)

    @property
    def about(self) -> About:
        return About.of(self.checkpoint)

    def __repr__(self) -> str:
        return f"<captioner.Model {self.about.name!r} on {self.encoder.config.name}>"

    def encode(self, photo: Photo | Features) -> Features:
        """Run the encoder, which is most of a caption's cost. Pass the result on to decode many times."""
        if not isinstance(photo, Features):
            image = load_photo(photo)
            return dataclasses.replace(self.encoder.encode([image])[0], photo=thumbnail(image))
        if photo.encoder != self.encoder.config:
            raise OptionError(
                f"These features come from another encoder ({photo.encoder.name}, stride {photo.encoder.stride}) "
                f"than this model's ({self.encoder.config.name}, stride {self.encoder.config.stride})."
            )
        if photo.cells.shape != self.encoder.shape:
            return dataclasses.replace(single_tensor.unpack(photo.cells, self.encoder.blank), photo=photo.photo)
        return photo

    def check(
        self,
        *,
        prefix: str | None = None,
        require: Phrases = None,
        ban: Phrases = None,
        naming: bool = True,
        prompt: str | None = None,
        **search: Any,
    ) -> SearchOptions:
        """Refuse what `caption` would, without a photo. An error's `option` names the argument at fault."""
        self.prompt_tokens(prompt)
        return self.search_options(self._plan(None, prefix, require, ban, naming)[1], **search)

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
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> Caption:
        """Describe a photo, given as a path, bytes or a PIL image. Options left out are the model's own.

        The caption begins with `prefix`, has all of up to three words or phrases in `require`, and has none in `ban`.
        The decoder reads only where the mask `focus` is painted, and nowhere that the mask `hide` is.
        Without `naming`, a model that has a lexicon keeps to the words of its training captions.
        `prompt` is for a model that takes one. `without_heads` are (layer, head) pairs from 0, which are switched off.
        """
        seeing: dict = {"focus": focus, "hide": hide, "prompt": prompt, "without_heads": without_heads}
        setup = self.prepare(photo, prefix=prefix, require=require, ban=ban, naming=naming, **seeing)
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
        prompt: str | None = None,
    ) -> list[Caption]:
        """Describe photos in batches, and return their captions in order. These keep no copy of their photos."""
        if isinstance(photos, str | bytes) or not isinstance(photos, Iterable):
            raise OptionError("caption_many takes a list of photos. For one photo, call caption.")
        require, ban = as_texts(require, "require"), as_texts(ban, "ban")  # They are read again for each photo.
        steering: dict = {"prefix": prefix, "require": require, "ban": ban, "naming": naming}
        changes: dict = {"length_penalty": length_penalty, "block_repeats": block_repeats, "max_length": max_length}
        options = self.check(**steering, prompt=prompt, beam_width=beam_width, **changes)
        rules = self._plan(None, **steering)[1]
        encoded = (dataclasses.replace(self.encode(photo), photo=None) for photo in photos)
        captions: list[Caption] = []
        while batch := list(itertools.islice(encoded, self.decoder.photos_at_once)):
            # Required words and names multiply the beams, so those photos have a search of their own.
            wholes = {one: self.vector_to_name(one, prompt=prompt) if naming else None for one in batch}
            plain = [one for one in batch if not require and not self._plan(wholes[one], **steering)[0]]
            found = {}
            if plain:
                paths = beam_search(self.decoder_for(plain, prompt=prompt), self.cells(plain), options, rules)
                found = dict(zip(plain, paths, strict=True))
            captions += [
                self.finish(self._setup(one, prompt=prompt), found[one])
                if one in found
                else self.caption(one, beam_width, prompt=prompt, **changes, **steering)
                for one in batch
            ]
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
        prompt: str | None = None,
    ) -> list[Caption]:
        """Captions drawn at random. The same seed gives the same ones. Their probabilities are the model's own."""
        if not isinstance(count, Integral) or not 1 <= count <= MAX_SAMPLES:
            raise OptionError(f"The count must be a whole number from 1 to {MAX_SAMPLES}, not {count!r}.")
        if seed is not None and not isinstance(seed, Integral):
            raise OptionError(f"The seed must be a whole number, not {seed!r}.")
        sampling, generator = SamplingOptions(temperature, top_p), torch.Generator()
        generator.manual_seed(generator.seed() if seed is None else int(seed) % 2**64)
        setup = self.prepare(photo, prefix=prefix, ban=ban, naming=naming, prompt=prompt)
        options = self.search_options(setup.constraints, max_length=max_length, block_repeats=block_repeats)
        paths = sample_paths(setup.decoder, setup.cells, count, options, sampling, setup.constraints, generator)
        return [self.finish(setup, paths.hypothesis(0, rank)) for rank in range(count)]

    def objects(self, photo: Photo, count: int = 3) -> list[str]:
        """The objects that a detector is surest of, among those this model has words for. They suit `require`."""
        names = detect_objects(photo, self.encoder.device)
        return [name for name in names if self.namer or all(word in self.vocabulary for word in tokenize(name))][:count]

    def score(
        self,
        photo: Photo | Features,
        sentence: Caption | str,
        *,
        focus: Mask | None = None,
        hide: Mask | None = None,
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> Caption:
        """How the model reads your sentence. A word outside its vocabulary is in `unknown_words`."""
        setup = self.prepare_for(photo, sentence, focus=focus, hide=hide, prompt=prompt, without_heads=without_heads)
        words, tokens = self.read_sentence(sentence, setup.vocabulary)
        unknown = setup.vocabulary.unknown_words(words, str(sentence))
        return dataclasses.replace(self.finish(setup, setup.follow(tokens), words), unknown_words=unknown)

    def read_sentence(
        self, sentence: Caption | str, vocabulary: BaseVocabulary | None = None
    ) -> tuple[list[str], list[int]]:
        """Its words, and its tokens with the end token."""
        vocabulary = vocabulary or self.vocabulary
        if isinstance(sentence, Caption):
            words, tokens = vocabulary.reread(sentence.words, sentence.text, sentence.tokens)
        else:
            words, tokens = vocabulary.read(sentence if isinstance(sentence, str) else "")
            if not 0 < len(words) < MAX_LENGTH:
                limits = f"The sentence must be text of 1 to {MAX_LENGTH - 1} words; it has {len(words)}."
                raise OptionError(limits, option="sentence")
        return words, [*tokens, vocabulary.end]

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
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> Setup:
        """For writing a caption."""
        features = self.encode(photo)
        whole = self.vector_to_name(features, focus, hide, prompt) if naming else None
        offers, rules = self._plan(whole, prefix, require, ban, naming)
        return dataclasses.replace(self._setup(features, offers, focus, hide, prompt, without_heads), constraints=rules)

    def prepare_for(
        self,
        photo: Photo | Features,
        sentence: Caption | str,
        *,
        focus: Mask | None = None,
        hide: Mask | None = None,
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> Setup:
        """For reading one. A `Caption` is read with the names and the prompt that it was written with."""
        features, offers, given = self.encode(photo), [], None
        if isinstance(sentence, Caption):
            given = sentence.offered
            prompt = sentence.prompt if prompt is None and self.about.prompt is not None else prompt
        if self.namer is not None:
            offers = self.namer.offers_to_read(self._seen(features, focus, hide).whole, str(sentence), given)
        return self._setup(features, offers, focus, hide, prompt, without_heads)

    def finish(self, setup: Setup, found: Hypothesis, words: Sequence[str] | None = None) -> Caption:
        """A path through the setup's decoder as a `Caption`."""
        return setup.with_names(self.caption_of(found, setup.features, words or setup.spell(found).words))

    def decoder_for(
        self,
        photos: Sequence[Features],
        offers: Sequence[Offer] = (),
        focus: Mask | None = None,
        hide: Mask | None = None,
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> InferenceDecoder:
        """The decoder that goes with these photos' `cells`. All the rest holds for each of them."""
        device = self.encoder.device
        wholes = [whole for one in photos if (whole := self._seen(one, focus, hide).whole) is not None]
        names = torch.stack([offer.hint for offer in offers]).expand(len(photos), -1, -1) if offers else None
        hints = Hints(torch.stack(wholes) if len(wholes) == len(photos) else None, names, self.prompt_tokens(prompt))
        decoder, visible = self.decoder.given(hints.to(device)), self._visible(photos[0], focus, hide)
        if (kept := kept_heads(self.decoder.heads, without_heads)) is not None:
            decoder = decoder.with_heads(kept.to(device))
        return decoder if visible is None else decoder.within(visible.to(device))

    def cells(self, grids: Sequence[Features] | Sequence[Tensor] | Tensor) -> Tensor:
        """What the decoder reads of some photos, [B, L, D], from their `Features` or each one's `grid`."""
        return self._cells(single_tensor.as_features(grids, self.encoder.blank))

    def maps(self, weights: Tensor, features: Features) -> Tensor:
        """From weights [..., L] on the decoder's cells to maps [..., rows, columns] over the photo."""
        return features.maps(weights, self._grid)

    def looks(self, spelling: Spelling) -> Tensor:
        """[words, steps], with the end's step: how much each step's attention counts toward each word's map."""
        return torch.eye(len(spelling.words), len(spelling.words) + 1)

    def cells_under(self, photo: Photo | Features, mask: Mask) -> Tensor:
        """[rows, columns], as an attention map lies: the places that count as painted, for `focus` or `hide`."""
        features = self.encode(photo)
        return self.maps(visible_cells(mask, None, self._shape(features), features.boxes).float(), features) > 0

    def caption_of(self, found: Hypothesis, features: Features, words: Sequence[str] | None = None) -> Caption:
        """A path whose tokens are words as a `Caption`, by default in the vocabulary's own words."""
        words = words or self.vocabulary.spell([token for token in found.tokens if token != found.end]).words
        caption = Caption.from_hypothesis(found, words, self._shape(features))
        caption = dataclasses.replace(caption, photo=features.photo)
        return caption if features.boxes is None else caption.over_boxes(features.boxes.cpu())

    def search_options(self, constraints: Rules | None = None, **changes: Any) -> SearchOptions:
        """The model's own search options, with those changes that are not None.

        Unless they set the length limit, the words that `constraints` force come on top of it.
        """
        own, rules = self.about.search, constraints or Constraints()
        given: dict = {"max_length": min(own.max_length + rules.forced_length, MAX_LENGTH)}
        given |= {name: value for name, value in changes.items() if value is not None}
        options = dataclasses.replace(own, **given)
        if rules.prefix_length >= options.max_length:
            limits = f"The beginning has {rules.prefix_length} words, and the limit is {options.max_length - 1}."
            raise OptionError(limits, option="prefix")
        return options

    def vector_to_name(
        self, features: Features, focus: Mask | None = None, hide: Mask | None = None, prompt: str | None = None
    ) -> Tensor | None:
        """The photo's, by which a name is chosen."""
        return self._seen(features, focus, hide).whole

    def _plan(
        self, whole: Tensor | None, prefix: str | None, require: Phrases, ban: Phrases, naming: bool
    ) -> tuple[list[Offer], Rules]:
        if self.namer is None:
            assert isinstance(self.vocabulary, Vocabulary)
            return [], Constraints.of(self.vocabulary, prefix, require, ban)
        if naming:
            return self.namer.plan(whole, prefix, require, ban)
        return [], self.namer.plan_without_names(prefix, require, ban)

    def prompt_tokens(self, prompt: str | None) -> tuple[int, ...] | None:
        """Its tokens."""
        if prompt is not None:
            raise OptionError(
                f"{self.about.name} takes no prompt. To give its first words, use prefix.", option="prompt"
            )
        return None

    @torch.no_grad()
    def _setup(
        self,
        features: Features,
        offers: Sequence[Offer] = (),
        focus: Mask | None = None,
        hide: Mask | None = None,
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> Setup:
        vocabulary = self.vocabulary if self.namer is None else self.namer.vocabulary_with(offers)
        decoder = self.decoder_for([features], offers, focus, hide, prompt, without_heads)
        return Setup(features, decoder, self.cells([features]), vocabulary, offers, prompt=prompt)

    def _cells(self, photos: Sequence[Features]) -> Tensor:
        return self.adapter(torch.stack([one.cells for one in photos]).to(self.encoder.device)).flatten(1, 2)

    def _shape(self, features: Features) -> tuple[int, int]:
        return self._grid or (features.cells.shape[0], features.cells.shape[1])

    def _visible(self, features: Features, focus: Mask | None, hide: Mask | None) -> Tensor | None:
        unpainted = focus is None and hide is None
        return None if unpainted else visible_cells(focus, hide, self._shape(features), features.boxes)

    def _seen(self, features: Features, focus: Mask | None, hide: Mask | None) -> Features:
        """Under a mask the whole photo's vector comes from the visible cells, or it would give the others away."""
        visible = self._visible(features, focus, hide) if self.namer else None
        if visible is None or visible.all():
            return features
        whole = self.encoder.pool(features.cells.flatten(0, 1)[None, visible])
        return dataclasses.replace(features, whole=None if whole is None else whole[0])
