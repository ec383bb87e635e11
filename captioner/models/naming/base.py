"""Which rare name fits a photo."""

import abc
import dataclasses
from collections.abc import Collection, Iterable, Sequence

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.encoders import Features
from captioner.language.lexicon import RARE, Lexicon, Name
from captioner.language.text import tokenize
from captioner.language.vocabulary import BaseVocabulary
from captioner.request import Request
from captioner.search.rules import Rules

# In units of fit, and chosen on val: by so much a rare name, with its prior, must beat every name that is not rare.
_MARGIN = 2.0
_RUNNERS_UP = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    """A name, as it is given to the decoder."""

    name: Name
    vector: Tensor = dataclasses.field(repr=False)
    hint: Tensor = dataclasses.field(repr=False)  # a row of `Hints.names`
    fit: float | None = None  # to the photo
    runners_up: tuple[tuple[str, float], ...] = ()

    def is_in(self, sentence: str) -> bool:
        return _has_any([" ".join(tokenize(sentence))], self.name.forms)


class Namer(abc.ABC):
    """Chooses a photo's name. Its two kinds differ in how they tell the decoder of it."""

    def __init__(self, lexicon: Lexicon, least_fit: float) -> None:
        """Below `least_fit`, even the best name is mostly a guess."""
        self.lexicon, self._least_fit = lexicon, least_fit
        self._rare = torch.tensor([name.mentions < RARE for name in lexicon.names])
        self._places = torch.tensor([name.kind == "place" for name in lexicon.names])
        self._priors = torch.tensor([name.prior for name in lexicon.names])

    @abc.abstractmethod
    def pooled(self, features: Features, request: Request) -> Tensor | None:
        """SigLIP's vector of what the request lets the model see. None if it is to be given no name."""

    @abc.abstractmethod
    def plan(self, chosen: Candidate | None, pooled: Tensor | None, request: Request) -> tuple[list[Candidate], Rules]:
        """The names to give the decoder, and the rules of its search."""

    @abc.abstractmethod
    def to_read(self, features: Features, request: Request, sentence: Caption | str) -> list[Candidate]:
        """The names with which a sentence is read. For a `Caption`, those that it was written with."""

    @abc.abstractmethod
    def vocabulary_with(self, candidates: Sequence[Candidate]) -> BaseVocabulary: ...

    def prompt_with(self, prompt: str, candidates: Sequence[Candidate]) -> str:
        return prompt

    def to_write(self, features: Features | None, request: Request) -> tuple[list[Candidate], Rules]:
        """Without features, only the request's own words are checked."""
        pooled = self.pooled(features, request) if features is not None and request.naming else None
        banned = [" ".join(tokenize(text)) for text in request.ban]
        return self.plan(None if pooled is None else self.best(pooled, banned), pooled, request)

    def best(self, pooled: Tensor, banned: Collection[str] = ()) -> Candidate | None:
        """The rare name that fits the photo, or None if one that the decoder has learned fits about as well."""
        fits, allowed = self.lexicon.fits(pooled), torch.ones_like(self._rare)
        if banned := [text for text in banned if text]:
            allowed = torch.tensor([not _has_any(name.forms, banned) for name in self.lexicon.names])
        learned, subject = fits.masked_fill(self._rare | ~allowed, -torch.inf).max(0)
        if self.lexicon.names[int(subject)].kind in ("person", "animal"):  # The place is then only their setting.
            allowed = allowed & ~self._places
        worthy = self._rare & allowed & (fits > learned.clamp_min(self._least_fit))
        score, chosen = (fits + self._priors).masked_fill(~worthy, -torch.inf).max(0)
        if not score > learned + _MARGIN:
            return None
        return self._candidate(self.lexicon.names[int(chosen)], self.lexicon.vectors[chosen], pooled)

    def listed(self, text: str, pooled: Tensor | None) -> Candidate | None:
        """For a name in the singular or the plural, if the lexicon has it."""
        if (index := self.lexicon.find(text)) is None:
            return None
        return self._candidate(self.lexicon.names[index], self.lexicon.vectors[index], pooled)

    def _candidate(self, name: Name, vector: Tensor, pooled: Tensor | None) -> Candidate:
        if pooled is None:
            return Candidate(name, vector, self.lexicon.hint(name, vector, 0.0))
        fits, fit = self.lexicon.fits(pooled), float(self.lexicon.fits(pooled, vector[None]))
        best = fits.topk(min(_RUNNERS_UP + 1, len(fits)))
        ranked = zip((self.lexicon.names[index].text for index in best.indices), best.values.tolist(), strict=True)
        others = [(text, score) for text, score in ranked if text != name.text][:_RUNNERS_UP]
        return Candidate(name, vector, self.lexicon.hint(name, vector, float(fits.max()) - fit), fit, tuple(others))


def _has_any(texts: Iterable[str], phrases: Collection[str]) -> bool:
    return any(f" {phrase} " in f" {text} " for text in texts for phrase in phrases)
