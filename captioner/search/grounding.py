"""An adjustment that holds back the names of things that the photo does not bear out.

A name is held back at its first token, since later the model could only misspell it. That token may also begin other
words, as "back" does beside "backpack". So the model is first left to show which it has in mind.
"""

import dataclasses
import functools

import torch
from torch import Tensor

from captioner.language.lexicon import MOST_WORDS, Lexicon
from captioner.language.subwords import Subwords
from captioner.language.text import sentences, tokenize
from captioner.language.vocabulary import BaseVocabulary
from captioner.search.predictor import Predictor

_NATS = 4.0  # off a doubted name, at strength 1
# The margin at which that cost has faded out. With none, a model swaps a doubted name for one that only just passes.
_SAFE_MARGIN = 3.0
_CANDIDATES, _LEAST_SHARE = 3, 0.05  # those looked into at a step, and their least probability beside the best one's
_MOST_TOKENS = 4  # read ahead
# The first tokens of a few rare names, such as "to" in "toad", but far too common to look into.
_COMMON = frozenset("a an and are as at be by for has in is it of on or that the this to with".split())  # noqa: SIM905


@dataclasses.dataclass(frozen=True)
class _Spellings:
    """How a vocabulary writes the lexicon's names."""

    firsts: Tensor  # each spelling's first token
    names: Tensor  # its index in the lexicon
    is_whole: Tensor  # It has no other token.
    beginnings: frozenset[tuple[int, ...]]  # of all spellings, the whole ones included


class Grounding:
    def __init__(
        self, lexicon: Lexicon, pooled: Tensor, strength: float, vocabulary: BaseVocabulary, predict: Predictor
    ) -> None:
        """`pooled` is SigLIP's vector of the photo."""
        self._lexicon, self._vocabulary, self._predict = lexicon, vocabulary, predict
        self._costs = _NATS * strength * (1 - lexicon.margins(pooled) / _SAFE_MARGIN).clamp(0, 1)  # by name
        self._spellings = spellings = _spellings(lexicon, vocabulary)
        costs, nothing = self._costs[spellings.names], torch.zeros(len(vocabulary))
        self._at_worst = nothing.scatter_reduce(0, spellings.firsts, costs, "amax").tolist()  # by token
        self._alone = nothing.scatter_reduce(0, spellings.firsts, costs * spellings.is_whole, "amax")

    def __call__(self, log_probs: Tensor, tokens: Tensor) -> Tensor:
        """An unlikely token is taken for a whole word. The likely ones are looked into, the best first."""
        alone = torch.nn.functional.pad(self._alone, (0, log_probs.shape[1] - len(self._alone)))
        scores = log_probs - alone.to(log_probs.device)
        best = log_probs.topk(min(_CANDIDATES, log_probs.shape[1]))
        settled = [0.0] * len(tokens)  # the highest probability that is left to a candidate so far
        for candidates, chances in zip(best.indices.T.tolist(), best.values.T.exp().tolist(), strict=True):
            is_open = [
                self._at_worst[token] > 0 and chance > _LEAST_SHARE * top
                for token, chance, top in zip(candidates, chances, settled, strict=True)
            ]
            for beam, cost in self._costs_of(tokens, candidates, is_open).items():
                scores[beam, candidates[beam]] = log_probs[beam, candidates[beam]] - cost
            left = scores[range(len(tokens)), candidates].exp().tolist()
            settled = list(map(max, settled, left))
        return scores

    def _costs_of(self, tokens: Tensor, candidates: list[int], is_open: list[bool]) -> dict[int, float]:
        """By beam, for the open ones. All beams read ahead together, so that the predictor keeps up with each."""
        ahead, going = [[token] for token in candidates], list(is_open)
        rows = torch.cat([tokens, tokens.new_tensor(ahead)], 1)
        while any(going) and rows.shape[1] < tokens.shape[1] + _MOST_TOKENS:
            rows = torch.cat([rows, self._predict(rows).argmax(-1, True)], 1)
            for beam, token in enumerate(rows[:, -1].tolist()):
                ahead[beam] += [token] * (going[beam] and token != self._vocabulary.end)
                going[beam] &= token != self._vocabulary.end and tuple(ahead[beam]) in self._spellings.beginnings
        before = tokens[:, -_MOST_TOKENS * MOST_WORDS :].tolist()
        return {beam: self._cost(before[beam], ahead[beam]) for beam, wanted in enumerate(is_open) if wanted}

    def _cost(self, before: list[int], ahead: list[int]) -> float:
        """That of a name which begins with the tokens ahead. "dog" begins none in "hot dog", nor in "dog bowl"."""
        earlier, later = ("".join(map(self._vocabulary.piece, tokens)) for tokens in (before, ahead))
        at = len(tokenize(earlier))
        words = tokenize(earlier + (sentences(later) or [""])[0].partition(",")[0])
        return sum(float(self._costs[thing.index]) for thing in self._lexicon.things(words) if thing.start == at)


@functools.lru_cache(16)
def _spellings(lexicon: Lexicon, vocabulary: BaseVocabulary) -> _Spellings:
    found = [
        (tokens, index)
        for index, name in enumerate(lexicon.names)
        for form in name.forms
        for tokens in _ways_to_write(form, vocabulary)
        if tokens and vocabulary.piece(tokens[0]).strip().lower() not in {"", *_COMMON}
    ]
    columns = [tokens[0] for tokens, _ in found], [index for _, index in found]
    firsts, names = (torch.tensor(column, dtype=torch.long) for column in columns)
    beginnings = frozenset(tuple(tokens[: count + 1]) for tokens, _ in found for count in range(len(tokens)))
    return _Spellings(firsts, names, torch.tensor([len(tokens) == 1 for tokens, _ in found]), beginnings)


def _ways_to_write(form: str, vocabulary: BaseVocabulary) -> list[list[int]]:
    if isinstance(vocabulary, Subwords):
        texts = [form, form.capitalize(), *[form.upper()] * (len(form) < 4)]  # as in "TV"
        return [*(vocabulary.encode(text, opening=False) for text in texts), vocabulary.encode(form.capitalize())]
    words, tokens = vocabulary.read(form)
    return [] if vocabulary.unknown_words(words, form) else [tokens]
