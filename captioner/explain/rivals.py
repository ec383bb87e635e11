"""What else a model might have said at each word."""

import itertools

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.decoders.base import State
from captioner.language.subwords import Subwords
from captioner.language.vocabulary import END, SPECIAL_TOKENS
from captioner.models.setup import Setup
from captioner.search.beam import Hypothesis
from captioner.support.progress import before_pass

Rivals = list[tuple[str, float]]
_RIVALS, _MOST_PARTS = 8, 6


def written(setup: Setup, path: Hypothesis, caption: Caption) -> Rivals:
    """The caption's own words. Like their rivals, they do not pay for the punctuation that follows them."""
    if not caption.tokens:
        return list(zip(caption.words, caption.probabilities.tolist(), strict=True))
    words = Rivals()
    for first, stop in itertools.pairwise(itertools.accumulate(setup.spell(path).spans, initial=0)):
        tokens = setup.vocabulary.unpunctuated(path.tokens[first:stop])
        chance = path.log_probs[first : first + len(tokens)].sum().exp()
        words.append((setup.vocabulary.spell(tokens).text, float(chance)))
    return words


def rivals(setup: Setup, path: Hypothesis, said: Rivals) -> list[Rivals]:
    """For each word and then for the end. `path` is the caption's, from `Setup.follow`, and `said` from `written`."""
    assert path.distributions is not None
    vocabulary, chances = setup.vocabulary, path.distributions.exp()
    chances[:, list(vocabulary.silent)] = -1
    count = min(_RIVALS, chances.shape[1] - len(vocabulary.silent))
    if isinstance(vocabulary, Subwords):
        return _in_whole_words(setup, path, said, chances.topk(min(2 * count, chances.shape[1])).indices, chances)
    best = chances.topk(count)
    rows = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    return [list(zip(vocabulary.spell(row).words, values, strict=True)) for row, values in rows]


@torch.inference_mode()
def _in_whole_words(setup: Setup, path: Hypothesis, said: Rivals, best: Tensor, chances: Tensor) -> list[Rivals]:
    """A rival's first token may be only a part of it, so the model is left to finish each."""
    vocabulary, state, by_word = setup.vocabulary, setup.decoder.start(setup.cells), list[Rivals]()
    firsts = list(itertools.accumulate(setup.spell(path).spans, initial=0))
    for at, last in enumerate([vocabulary.start, *path.tokens[:-1]]):
        state = setup.decoder.step(state, best.new_tensor([[last]], device=setup.cells.device))[1]
        if at in firsts:
            words = dict(said[len(by_word) : len(by_word) + 1])  # The end has no word of its own.
            if vocabulary.end in best[at]:
                words[SPECIAL_TOKENS[END]] = float(chances[at, vocabulary.end])
            others = [token for token in best[at].tolist() if token not in (vocabulary.end, path.tokens[at])]
            others = [token for token in others if not at or not _lengthens(setup, token)][: _RIVALS - 1]
            for word, chance in _finished(setup, state, others, chances[at, others].tolist()):
                words.setdefault(word, chance)
            by_word.append(sorted(((word, words[word]) for word in words if word), key=lambda pair: -pair[1])[:_RIVALS])
    return by_word


def _finished(setup: Setup, state: State, tokens: list[int], chances: list[float]) -> Rivals:
    parts, device = [[token] for token in tokens], setup.cells.device
    going = [at for at, token in enumerate(tokens) if setup.vocabulary.piece(token)[-1:].isalnum()]
    parents = [0] * len(going)
    while going and len(parts[going[0]]) < _MOST_PARTS:
        before_pass.get()()
        last = torch.tensor([[parts[at][-1] for at in going]], device=device)
        step, state = setup.decoder.step(state.follow(torch.tensor([parents], device=device)), last)
        likeliest = step.log_probs[0].exp().max(-1)
        parents = [row for row, token in enumerate(likeliest.indices.tolist()) if _lengthens(setup, token)]
        going = [going[row] for row in parents]
        for at, row in zip(going, parents, strict=True):
            parts[at].append(int(likeliest.indices[row]))
            chances[at] *= float(likeliest.values[row])
    return [(setup.vocabulary.spell(rival).text, chance) for rival, chance in zip(parts, chances, strict=True)]


def _lengthens(setup: Setup, token: int) -> bool:
    return setup.vocabulary.goes_on(token) and setup.vocabulary.piece(token)[:1].isalnum()
