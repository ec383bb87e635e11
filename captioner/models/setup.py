"""One photo under one request, made ready for a search or for reading a sentence."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from captioner.caption import Caption, Named
from captioner.checkpoint.format import shipped_lexicon
from captioner.decoders.base import Hints, InferenceDecoder
from captioner.encoders import Features
from captioner.language.subwords import Subwords
from captioner.language.text import plain_word
from captioner.language.vocabulary import BaseVocabulary, Spelling, Vocabulary
from captioner.models.about import About
from captioner.models.connector import Connector
from captioner.models.naming.base import Candidate, Namer
from captioner.models.second_look import siglip_vector
from captioner.request import MAX_LENGTH, Adjust, Request, SearchOptions
from captioner.search.adjusted import AdjustedRules
from captioner.search.beam import Hypothesis, follow_tokens
from captioner.search.constraints import Constraints
from captioner.search.grounding import Grounding
from captioner.search.predictor import Predictor
from captioner.search.rules import Rules
from captioner.search.spelling import SpellingRules
from captioner.support.errors import OptionError


class Parts(Protocol):
    """Those of a `Model` that come after its encoder."""

    about: About
    connector: Connector
    decoder: InferenceDecoder
    vocabulary: BaseVocabulary
    namer: Namer | None


@dataclasses.dataclass(frozen=True)
class Plan:
    """How a caption is to be searched for."""

    candidates: Sequence[Candidate]  # the names that the decoder is given
    rules: Rules
    search: SearchOptions

    @classmethod
    def of(cls, model: Parts, features: Features | None, request: Request) -> "Plan":
        """It refuses all that this model cannot do. Without features, no name is chosen."""
        _check(model, request)
        _kept_heads(model, request)
        candidates, rules = model.namer.to_write(features, request) if model.namer else ([], _rules(model, request))
        usual = model.about.search_for(request)  # Unless the request sets the limit, forced words come on top of it.
        length = min(usual.max_length + rules.forced_length, MAX_LENGTH)
        search = request.search(dataclasses.replace(usual, max_length=length))
        if rules.prefix_length >= search.max_length:
            limits = f"The beginning has {rules.prefix_length} words, and the limit is {search.max_length - 1}."
            raise OptionError(limits, option="prefix")
        return cls(candidates, rules, search)


class Setup:
    """Whatever is computed from it holds for its request, since its decoder is the only one at hand."""

    def __init__(
        self, model: Parts, features: Features, request: Request, candidates: Sequence[Candidate] = ()
    ) -> None:
        _check(model, request)
        self._model, self.features, self.request, self.candidates = model, features, request, candidates
        self.vocabulary, self.prompt = model.vocabulary, model.about.prompt_for(request)
        if model.namer is not None:
            self.vocabulary = model.namer.vocabulary_with(candidates)
            self.prompt = self.prompt and model.namer.prompt_with(self.prompt, candidates)
        self.grid, self.kept_heads = model.connector.grid(features), _kept_heads(model, request)
        with torch.no_grad():
            self.decoder, self.cells = self.decoder_for([features]), model.connector.cells([features])

    @classmethod
    def to_read(
        cls, model: Parts, features: Features, sentence: Caption | str, request: Request | None = None
    ) -> "Setup":
        """By default a `Caption` is read under the request that it was written with."""
        request = request or request_of(sentence, model)
        names = model.namer.to_read(features, request, sentence) if model.namer and request.naming else ()
        return cls(model, features, request, names)

    def decoder_for(
        self,
        photos: Sequence[Features],
        kept_heads: Tensor | None = None,
        blind_heads: Tensor | None = None,
        prompt: str | None = None,
    ) -> InferenceDecoder:
        """For other photos under the same conditions. `kept_heads` scales the heads that the request leaves on."""
        decoder = self._model.decoder
        if self.kept_heads is not None:
            kept_heads = self.kept_heads if kept_heads is None else self.kept_heads.to(kept_heads.device) * kept_heads
        if kept_heads is not None:
            decoder = decoder.with_heads(kept_heads.to(next(decoder.parameters()).device))
        if blind_heads is not None:
            decoder = decoder.blinded(blind_heads.to(next(decoder.parameters()).device))
        rows = [candidate.hint for candidate in self.candidates]
        names = torch.stack(rows).expand(len(photos), -1, -1) if rows else None
        hints = Hints(names=names, prompt=prompt or self.prompt)
        return self._model.connector.condition(decoder, photos, self.request, hints)

    @property
    def can_share(self) -> bool:
        """Whether other photos can share its pass. A mask covers other regions in each."""
        return not (self.request.is_painted and self.features.has_regions)

    def photos_to_read(self, tokens: int) -> int:
        """How many may share a pass, with a sentence of so many tokens."""
        return self.decoder.photos_to_read(tokens) if self.can_share else 1

    def follow(self, tokens: list[int], first: int = 0) -> Hypothesis:
        return follow_tokens(self.decoder, self.cells[0], tokens, self.vocabulary.start, self.vocabulary.end, first)

    def predictor(self) -> Predictor:
        return Predictor(self.decoder, self.cells, self.vocabulary.start, len(self.vocabulary))

    def adjusts(self) -> list[Adjust]:
        """The request's own comes first, so that grounding judges what that would choose."""
        adjusts = [self.request.adjust] if self.request.adjust else []
        if self.request.grounding:
            pooled = siglip_vector(self.features, self.request, self.cells.device, "Grounding needs SigLIP.")
            strength = self.request.grounding
            adjusts.append(Grounding(shipped_lexicon(), pooled, strength, self.vocabulary, self.predictor()))
        return adjusts

    def spell(self, path: Hypothesis) -> Spelling:
        return self.vocabulary.spell(path.tokens[: len(path.tokens) - path.finished])

    def names_in(self, words: Sequence[str]) -> list[tuple[int, str, Candidate]]:
        """Where each name begins, and in which form. One of several words may be one of `words`, or span several."""
        plain = list(map(plain_word, words))
        return [
            (at, form, candidate)
            for at in range(len(words))
            for candidate in self.candidates
            for form in dict.fromkeys(candidate.name.forms)
            if form in (words[at], " ".join(plain[at : at + len(form.split())]))
        ]

    def caption(self, path: Hypothesis, words: Sequence[str] | None = None) -> Caption:
        """Here, and nowhere else, tokens become words. A sentence that was read keeps its own `words`."""
        path = path if path.finished else path.until(self.vocabulary.whole_characters(path.tokens))
        spelling, count = self.spell(path), len(path.tokens) - path.finished
        words, in_parts = list(words or spelling.words), self.vocabulary.in_parts
        shown, raw = self._attention(path, spelling)
        on_regions = shown is not None and self.grid.boxes is not None
        return Caption(
            words=words,
            log_prob=float(path.log_probs.sum()),
            probabilities=(spelling.sums() @ path.log_probs[:count]).exp().numpy(),
            attention=None if shown is None else self.grid.maps(shown).numpy(),
            raw_attention=None if raw is None else self.grid.maps(raw).numpy(),
            gates=None if path.gates is None else path.gates[:count].numpy(),
            cut_off=not path.finished,
            boxes=np.asarray(self.grid.boxes) if on_regions else None,
            box_attention=np.asarray(shown) if on_regions else None,
            photo=self.features.photo,
            model=self._model.about.name,
            request=self.request,
            named=tuple(
                Named(at, form, candidate.name.kind, candidate.fit, candidate.runners_up)
                for at, form, candidate in self.names_in(words)
            ),
            given_names=tuple(candidate.name.text for candidate in self.candidates),
            written=spelling.text if in_parts else None,
            tokens=tuple(path.tokens[:count]) if in_parts else (),
            prompt=self.prompt,
        )

    def scored(self, sentence: Caption | str) -> Caption:
        """How the decoder reads a sentence."""
        words, tokens = read_sentence(sentence, self.vocabulary)
        unknown = self.vocabulary.unknown_words(words, str(sentence))
        return dataclasses.replace(self.caption(self.follow(tokens), words), unknown_words=unknown)

    def _attention(self, path: Hypothesis, spelling: Spelling) -> tuple[Tensor | None, Tensor | None]:
        if self._model.decoder.looks_back and not path.finished:
            path = self.follow([*path.tokens, path.end])
        return (None, None) if path.attention is None else self._model.decoder.word_maps(path.attention, spelling)


def adjusted(rules: Rules, setups: Sequence[Setup]) -> Rules:
    """The rules for one search of these photos."""
    adjusts = [setup.adjusts() for setup in setups]
    return AdjustedRules(rules, adjusts) if any(adjusts) else rules


def request_of(sentence: Caption | str, model: Parts) -> Request:
    """That of a `Caption`. Of another model's, only as much as has a meaning for this one."""
    if not isinstance(sentence, Caption):
        return Request()
    if sentence.model == model.about.name:
        return sentence.request
    prompt = None if model.about.prompt is None else sentence.prompt
    return dataclasses.replace(sentence.request, prompt=prompt, without_heads=(), adjust=None)


def read_sentence(sentence: Caption | str, vocabulary: BaseVocabulary) -> tuple[list[str], list[int]]:
    """Its words, and its tokens with the end token."""
    if isinstance(sentence, Caption):
        words, tokens = vocabulary.reread(sentence.words, sentence.text, sentence.tokens)
    else:
        words, tokens = vocabulary.read(sentence if isinstance(sentence, str) else "")
        if not 0 < len(words) < MAX_LENGTH:
            limits = f"The sentence must be text of 1 to {MAX_LENGTH - 1} words; it has {len(words)}."
            raise OptionError(limits, option="sentence")
    return words, [*tokens, vocabulary.end]


def _rules(model: Parts, request: Request) -> Rules:
    if isinstance(model.vocabulary, Subwords):
        return SpellingRules(
            model.vocabulary, request.prefix, request.require, request.ban, model.about.is_asked(request)
        )
    assert isinstance(model.vocabulary, Vocabulary)
    return Constraints.of(model.vocabulary, request.prefix, request.require, request.ban)


def _check(model: Parts, request: Request) -> None:
    if request.is_painted:
        model.about.require("maps")
    if (prompt := model.about.prompt_for(request)) is not None:
        assert isinstance(model.vocabulary, Subwords)
        model.vocabulary.encode(prompt, option="prompt")  # It refuses the model's own marks, and too many tokens.


def _kept_heads(model: Parts, request: Request) -> Tensor | None:
    """[layers, heads], with 0 for those that are switched off. None if all stay."""
    if not request.without_heads:
        return None
    if (shape := model.decoder.heads) is None:
        raise OptionError("This model has no heads to switch off.", option="without_heads")
    kept = torch.ones(shape)
    for pair in request.without_heads:
        if not all(0 <= at < most for at, most in zip(pair, shape, strict=True)):
            limits = f"A head is (layer, head), from (0, 0) to ({shape[0] - 1}, {shape[1] - 1}), not {pair!r}."
            raise OptionError(limits, option="without_heads")
        kept[pair] = 0
    return kept
