"""What else a model might have said at each word."""

import itertools

import torch

from captioner.decoders.base import State
from captioner.explain.passage import Passage
from captioner.language.subwords import BROKEN
from captioner.language.text import goes_by_character
from captioner.language.vocabulary import END, SPECIAL_TOKENS
from captioner.models.setup import Setup
from captioner.search.beam import Hypothesis
from captioner.support.progress import before_pass

Rivals = list[tuple[str, float]]
_RIVALS, _MOST_PARTS = 8, 6


def written(setup: Setup, passage: Passage, path: Hypothesis) -> Rivals:
    """The passage's own words. Like their rivals, they do not pay for the punctuation that follows them."""
    words, vocabulary = Rivals(), setup.vocabulary
    bounds = itertools.pairwise(itertools.accumulate(passage.spelling.spans, initial=0))
    for word, (first, stop) in zip(passage.words, bounds, strict=True):
        tokens = vocabulary.unpunctuated(path.tokens[first:stop])
        chance = path.log_probs[first : first + len(tokens)].sum().exp()
        words.append((vocabulary.spell(tokens).text if vocabulary.in_parts else word, float(chance)))
    return words


def rivals(setup: Setup, passage: Passage, path: Hypothesis, said: Rivals) -> list[Rivals]:
    """For each word, and then for the end if that follows. `path` has the passage's tokens and one more."""
    assert path.likeliest is not None
    vocabulary, (tokens, log_probs) = setup.vocabulary, path.likeliest
    steps = [dict(zip(*row, strict=True)) for row in zip(tokens.tolist(), log_probs.exp().tolist(), strict=True)]
    firsts = passage.bounds[passage.window.start : passage.window.stop + path.finished]
    best = {at: steps[at - passage.first] for at in firsts}
    if vocabulary.in_parts:
        return _in_whole_words(setup, passage.all_tokens, best, said)
    offered = ([token for token in chances if token not in vocabulary.silent][:_RIVALS] for chances in best.values())
    return [
        list(zip(vocabulary.spell(row).words, map(chances.__getitem__, row), strict=True))
        for row, chances in zip(offered, best.values(), strict=True)
    ]


@torch.inference_mode()
def _in_whole_words(setup: Setup, tokens: list[int], best: dict[int, dict[int, float]], said: Rivals) -> list[Rivals]:
    """A rival's first token may be only a part of it, so the model is left to finish each."""
    vocabulary, state, done, by_word = setup.vocabulary, setup.decoder.start(setup.cells), 0, list[Rivals]()
    read = torch.tensor([[[vocabulary.start, *tokens]]], device=setup.cells.device)
    for at, chances in best.items():
        state, done = setup.decoder.skip(state, read[..., done : at + 1]), at + 1
        words = dict(said[len(by_word) : len(by_word) + 1])  # The end has no word of its own.
        if vocabulary.end in chances:
            words[SPECIAL_TOKENS[END]] = chances[vocabulary.end]
        others = [token for token in chances if token not in (vocabulary.end, tokens[at])]
        others = [token for token in others if not at or not _lengthens(setup, token)][: _RIVALS - 1]
        for word, chance in _finished(setup, state, others, [chances[token] for token in others]):
            if word and BROKEN not in word:
                words.setdefault(word, chance)
        by_word.append(sorted(words.items(), key=lambda pair: -pair[1])[:_RIVALS])
    return by_word


def _finished(setup: Setup, state: State, tokens: list[int], chances: list[float]) -> Rivals:
    parts, device = [[token] for token in tokens], setup.cells.device
    going = [at for at, token in enumerate(tokens) if _may_go_on(setup.vocabulary.piece(token))]
    parents = [0] * len(going)
    while going and len(parts[going[0]]) < _MOST_PARTS:
        before_pass.get()()
        last = torch.tensor([[parts[at][-1] for at in going]], device=device)
        step, state = setup.decoder.step_after(state.follow(torch.tensor([parents], device=device)), last[..., None])
        likeliest = step.log_probs[0].exp().max(-1)
        parents = [
            row
            for row, (at, token) in enumerate(zip(going, likeliest.indices.tolist(), strict=True))
            if _lengthens(setup, token) or setup.vocabulary.spell(parts[at]).text.endswith(BROKEN)
        ]
        going = [going[row] for row in parents]
        for at, row in zip(going, parents, strict=True):
            parts[at].append(int(likeliest.indices[row]))
            chances[at] *= float(likeliest.values[row])
    return [(setup.vocabulary.spell(rival).text, chance) for rival, chance in zip(parts, chances, strict=True)]


def _may_go_on(piece: str) -> bool:
    return piece.endswith(BROKEN) or (piece[-1:].isalnum() and not goes_by_character(piece[-1]))


def _lengthens(setup: Setup, token: int) -> bool:
    first = setup.vocabulary.piece(token)[:1]
    return setup.vocabulary.goes_on(token) and first.isalnum() and not goes_by_character(first)
