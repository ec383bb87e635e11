"""Names for a tuned Hub captioner. It is told one in its prompt, and may use it or drop it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.encoders import Features
from captioner.language.lexicon import Lexicon
from captioner.language.subwords import Subwords
from captioner.models.about import About
from captioner.models.naming.base import Candidate, Namer
from captioner.models.second_look import siglip_vector
from captioner.request import Request
from captioner.search.rules import Rules
from captioner.search.spelling import SpellingRules

_LEAST_FIT = -5.0  # Lower than for a slot, whose name must be said.


def with_name(prompt: str, name: str) -> str:
    """A marker, since a model now and then repeats a sentence such as “with the word wolf”."""
    return f"{prompt} [{name}]"


class PromptNamer(Namer):
    """A name goes only with the model's own prompt."""

    def __init__(self, lexicon: Lexicon, vocabulary: Subwords, about: About, device: torch.device) -> None:
        super().__init__(lexicon, _LEAST_FIT)
        self._vocabulary, self._about, self._device = vocabulary, about, device

    def pooled(self, features: Features, request: Request) -> Tensor | None:
        return self._pooled(features, request) if self._about.prompt_for(request) == self._about.prompt else None

    def plan(self, chosen: Candidate | None, pooled: Tensor | None, request: Request) -> tuple[list[Candidate], Rules]:
        rules = SpellingRules(
            self._vocabulary, request.prefix, request.require, request.ban, self._about.is_asked(request)
        )
        return [chosen] if chosen else [], rules

    def to_read(self, features: Features, request: Request, sentence: Caption | str) -> list[Candidate]:
        """Any sentence but its own caption is read with no name, and so needs no SigLIP."""
        given = sentence.given_names if isinstance(sentence, Caption) and sentence.prompt else ()
        usual = self._about.prompt or ""
        if not given or self._about.prompt_for(request) not in (usual, with_name(usual, given[0])):
            return []
        candidate = self.listed(given[0], self._pooled(features, request))
        return [candidate] if candidate else []

    def vocabulary_with(self, candidates: Sequence[Candidate]) -> Subwords:
        return self._vocabulary

    def prompt_with(self, prompt: str, candidates: Sequence[Candidate]) -> str:
        return with_name(self._about.prompt or "", candidates[0].name.text) if candidates else prompt

    def _pooled(self, features: Features, request: Request) -> Tensor:
        return siglip_vector(features, request, self._device, f"{self._about.name} needs SigLIP, unless naming is off.")
