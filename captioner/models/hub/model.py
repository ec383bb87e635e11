"""A Hub captioner as a `Model`."""

import dataclasses
import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.decoders.base import Hints
from captioner.encoders import Features
from captioner.language.naming import Offer
from captioner.language.subwords import Subwords
from captioner.language.vocabulary import Spelling
from captioner.models.about import About
from captioner.models.hub import maps
from captioner.models.hub.decoder import HubDecoder
from captioner.models.hub.encoder import HubEncoder
from captioner.models.hub.families import Family, Prompted
from captioner.models.model import Model
from captioner.models.setup import Setup
from captioner.photo import Photo
from captioner.search.beam import Hypothesis
from captioner.search.constraints import Phrases, as_texts
from captioner.search.rules import Rules
from captioner.search.spelling import SpellingRules

_MOST_TOKENS = 1024


class HubModel(Model):
    decoder: HubDecoder
    vocabulary: Subwords

    def __init__(self, family: Family, about: About, source: str, revision: str) -> None:
        self.family, self._about = family.eval().requires_grad_(False), about
        self.encoder = HubEncoder(family, source, revision)
        config = family.language.config
        self.vocabulary = Subwords(
            *(family.tokenizer, config.vocab_size, family.start, family.ends[0]),
            most_tokens=min(getattr(config, "max_position_embeddings", _MOST_TOKENS) - 1, _MOST_TOKENS),
            spaced=isinstance(family, Prompted) and not family.render("")[-1].isspace(),
        )
        self._tokenized = functools.lru_cache(64)(family.prompt_tokens) if isinstance(family, Prompted) else None
        self.decoder = HubDecoder(family, self.prompt_tokens(None))
        self.decoder.habits = self._habits()

    @property
    def about(self) -> About:
        return self._about

    def encode(self, photo: Photo | Features) -> Features:
        """With `source`, since a tuned model that names things shares these features."""
        found = super().encode(photo)
        return found if isinstance(photo, Features) else dataclasses.replace(found, source=found.photo)

    def finish(self, setup: Setup, found: Hypothesis, words: Sequence[str] | None = None) -> Caption:
        """Here, and nowhere else, tokens become words."""
        spelling, count = setup.spell(found), len(found.tokens) - found.finished
        steps = (found if found.finished else setup.follow([*found.tokens, found.end])).attention
        assert steps is not None
        sums = spelling.sums()
        shown, raw = self.looks(spelling) @ steps[:, 0], (sums / sums.sum(1, True)) @ steps[:count, 1]
        caption = Caption(
            words=spelling.words,
            log_prob=float(found.log_probs.sum()),
            probabilities=(sums @ found.log_probs[:count]).exp().numpy(),
            attention=self.maps(maps.sharpened(shown), setup.features).numpy(),
            gates=None,
            cut_off=not found.finished,
            photo=setup.features.photo,
            written=spelling.text,
            tokens=tuple(found.tokens[:count]),
            prompt=self._prompt_text(setup.prompt),
            raw_attention=self.maps(raw, setup.features).numpy(),
        )
        return setup.with_names(caption)

    def caption_of(self, found: Hypothesis, features: Features, words: Sequence[str] | None = None) -> Caption:
        return self.finish(self._setup(features), found)

    def looks(self, spelling: Spelling) -> Tensor:
        """A word's map comes from the steps that have just read its letters. `maps` says why."""
        lettered = spelling.sums() * (1e-6 + torch.tensor(spelling.lettered, dtype=torch.float32))
        return torch.nn.functional.pad(lettered / lettered.sum(1, True), (1, 0))

    @torch.no_grad()
    def _habits(self) -> Tensor:
        found, tokens = [], self.vocabulary.encode(maps.SENTENCE[: self.vocabulary.most_tokens - 2])
        for photo in (self.encoder.blank, *map(self.encode, maps.empty_pictures())):
            whole = None if photo.whole is None else photo.whole[None]
            decoder = self.decoder.given(Hints(whole))
            found.append(decoder.weights(self.cells([photo]), [self.vocabulary.start, *tokens]))
        return maps.habits_of(torch.cat(found))

    def _plan(
        self, whole: Tensor | None, prefix: str | None, require: Phrases, ban: Phrases, naming: bool
    ) -> tuple[list[Offer], Rules]:
        return [], SpellingRules(self.vocabulary, prefix, require, ban)

    def prompt_tokens(self, prompt: str | None) -> tuple[int, ...] | None:
        if self._tokenized is None:
            return super().prompt_tokens(prompt)
        text = self._prompt_text(prompt) or ""
        self.vocabulary.encode(text, option="prompt")  # It refuses one of too many tokens.
        return self._tokenized(text)

    def _prompt_text(self, prompt: str | None) -> str | None:
        return "".join(as_texts(None if prompt is None else [prompt], "prompt")).strip() or self.about.prompt
