"""One photo, made ready for a search or for reading a sentence."""

import dataclasses
from collections.abc import Iterable, Sequence
from numbers import Integral

import torch
from torch import Tensor

from captioner.caption import Caption, Named
from captioner.decoders.base import InferenceDecoder
from captioner.encoders import Features
from captioner.errors import OptionError
from captioner.language.naming import Offer
from captioner.language.text import plain_word
from captioner.language.vocabulary import BaseVocabulary, Spelling
from captioner.search.beam import Hypothesis, follow_tokens
from captioner.search.constraints import Constraints
from captioner.search.rules import Rules

Heads = Iterable[tuple[int, int]]  # each a layer and a head, from 0


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """From `Model.prepare` or `Model.prepare_for`."""

    features: Features
    decoder: InferenceDecoder
    cells: Tensor  # [1, L, D]
    vocabulary: BaseVocabulary
    offers: Sequence[Offer] = ()
    constraints: Rules = dataclasses.field(default_factory=Constraints)
    prompt: str | None = None

    def follow(self, tokens: list[int]) -> Hypothesis:
        return follow_tokens(self.decoder, self.cells[0], tokens, self.vocabulary.start, self.vocabulary.end)

    def spell(self, found: Hypothesis) -> Spelling:
        return self.vocabulary.spell(found.tokens[: len(found.tokens) - found.finished])

    def names_in(self, words: Sequence[str]) -> list[tuple[int, str, Offer]]:
        """Where each name begins, and in which form. One of several words may be one of `words`, or span several."""
        plain = list(map(plain_word, words))
        return [
            (at, form, offer)
            for at in range(len(words))
            for offer in self.offers
            for form in dict.fromkeys(offer.name.forms)
            if form in (words[at], " ".join(plain[at : at + len(form.split())]))
        ]

    def with_names(self, caption: Caption) -> Caption:
        said = self.names_in(caption.words)
        named = tuple(Named(at, form, own.name.kind, own.fit, own.runners_up) for at, form, own in said)
        return dataclasses.replace(caption, named=named, offered=tuple(offer.name.text for offer in self.offers))


def kept_heads(shape: tuple[int, int] | None, without: Heads) -> Tensor | None:
    """[layers, heads], with 0 for those that are switched off. None if all stay."""
    if not (pairs := list(without) if isinstance(without, Iterable) else [without]):
        return None
    if shape is None:
        raise OptionError("This model has no heads to switch off.", option="without_heads")
    kept = torch.ones(shape)
    for pair in pairs:
        fits = isinstance(pair, Sequence) and len(pair) == 2
        if not fits or not all(
            isinstance(at, Integral) and 0 <= at < most for at, most in zip(pair, shape, strict=True)
        ):
            limits = f"A head is (layer, head), from (0, 0) to ({shape[0] - 1}, {shape[1] - 1}), not {pair!r}."
            raise OptionError(limits, option="without_heads")
        kept[pair[0], pair[1]] = 0
    return kept
