"""Where a word came from: the photo, the words before it, or the prompt."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.decoders.base import InferenceDecoder, State
from captioner.encoders import Features
from captioner.explain.causes import photo_gain
from captioner.explain.passage import Passage
from captioner.models.model import Model
from captioner.models.setup import Setup
from captioner.output import figures, notebook
from captioner.photo import Photo
from captioner.search.likelihood import token_log_probs
from captioner.support.errors import OptionError

T = TypeVar("T")
SOURCES_NOTE = (
    "Each bit doubles the word's probability. The photo is set against other photos. Each word is left out alone, "
    "so two that say the same look weak, and one that the grammar needs looks strong."
)
_EARLIER, _OF_THE_PROMPT = 6, 3  # so many are measured, where a pass is costly
_MOST_UNRANKED = 40
_ARTICLES = "a", "an", "the"  # A noun always misses its own, which tells nothing.
_SLIGHT, _STRONG = 0.5, 2.0  # bits


@dataclasses.dataclass(frozen=True)
class Sources(figures.Saved):
    """Bits above 0 make the word likelier. Every one was really measured."""

    words: list[str] = dataclasses.field(repr=False)  # the caption's, up to this one
    photo: float  # as `photo_gain` gives it
    earlier: list[tuple[int, float]]  # each a word's position and its bits, the strongest first
    prompt: list[tuple[str, float]]  # the same for words of the prompt

    @property
    def summary(self) -> str:
        """In a plain sentence. It never says that the word is true or false, since this does not tell."""
        texts = [(label, bits) for label, bits in self._texts(_ARTICLES)[:2] if bits >= _SLIGHT]
        times = f"{float(f'{2**self.photo:.2g}'):,g}" if self.photo < 16 else "over 50,000"
        if self.photo < _SLIGHT:
            of_photo = "The photo hardly matters here." if self.photo > -1 else "Other photos would suit it better."
        elif all(self.photo >= bits for bits in (_STRONG, *(bits for _, bits in texts))):
            of_photo = f"It comes from the photo, which makes it {times} times likelier."
        else:
            of_photo = f"The photo makes it {times} times likelier."
        if not texts:
            is_grammar = any(bits >= _SLIGHT for _, bits in self._texts())
            return of_photo if is_grammar or not self._texts() else f"{of_photo} No single earlier word matters much."
        labels = " and ".join(label for label, _ in texts)
        return f"{of_photo} It {'also ' * (self.photo >= _SLIGHT)}follows from {labels}."

    def _repr_html_(self) -> str:
        return notebook.figure(self.export, SOURCES_NOTE, [self.summary])

    def export(self, kind: str) -> bytes:
        rows = [("the photo", self.photo), *self._texts()[: _EARLIER + _OF_THE_PROMPT]]
        return figures.bars(f"Where “{_bare(self.words[-1])}” came from", rows, "bits", kind)

    def _texts(self, without: Collection[str] = ()) -> list[tuple[str, float]]:
        earlier = [("", _bare(self.words[at]), bits) for at, bits in self.earlier]
        of_prompt = [("the prompt's ", _bare(word), bits) for word, bits in self.prompt]
        rows = [(f"{whose}“{word}”", bits) for whose, word, bits in earlier + of_prompt if word.lower() not in without]
        return sorted(rows, key=lambda row: -row[1])


@torch.no_grad()
def sources(
    model: Model,
    photo: Photo | Features,
    caption: Caption | str,
    position: int,
    *,
    gains: Sequence[float] | None = None,
) -> Sources:
    """A word's bits are what the one at `position` loses when the model reads the text without it.

    In one of the Hub's models, a gradient picks the few to try. `gains` saves time if you have `photo_gain`'s.
    """
    setup = Setup.to_read(model, features := model.encode(photo), caption)
    passage = Passage.at(setup, caption, position)
    if gains is not None and len(gains) != len(passage.all_words):
        raise OptionError(f"gains has {len(gains)} numbers for {len(passage.all_words)} words.", option="gains")
    gain = photo_gain(model, features, caption, window=passage.window)[0] if gains is None else gains[position]
    candidates, prompts = _candidates(setup, passage)
    whole, *shortened = _without_each(setup, passage, candidates)
    earlier = [(at, (whole - log_prob) / math.log(2)) for at, log_prob in zip(candidates, shortened, strict=True)]
    of_prompt = []
    for word, prompt in prompts:
        decoder = setup.decoder_for([features], prompt=prompt)
        log_prob = _log_prob(decoder, decoder.start(setup.cells), [setup.vocabulary.start, *passage.tokens], passage)
        of_prompt.append((word, (whole - float(log_prob)) / math.log(2)))
    return Sources(
        passage.all_words[: position + 1], float(gain), _strongest_first(earlier), _strongest_first(of_prompt)
    )


def _candidates(setup: Setup, passage: Passage) -> tuple[list[int], list[tuple[str, str]]]:
    """Earlier words' positions, in order. And words of the prompt, each with the prompt without it."""
    position, start = passage.window.start, setup.vocabulary.start
    strengths = setup.decoder.token_gradients(
        lambda decoder: _log_prob(decoder, decoder.start(setup.cells), [start, *passage.tokens], passage)
    )
    if strengths is None:
        return list(range(position))[-_MOST_UNRANKED:], []
    prompt = setup.decoder.prompt_tokens(setup.prompt)
    of_text, bounds = strengths[len(prompt) :], passage.bounds
    ranked = sorted(range(position), key=lambda at: -float(of_text[bounds[at] : bounds[at + 1]].sum()))
    text, shorter = setup.prompt or "", {}
    for match in re.finditer(r"\S+\s*", text):
        if rest := (text[: match.start()] + text[match.end() :]).strip():
            lost = _differing(prompt, setup.decoder.prompt_tokens(rest))
            shorter[match[0].strip(), rest] = float(strengths[lost].sum())
    return sorted(ranked[:_EARLIER]), sorted(shorter, key=lambda key: -shorter[key])[:_OF_THE_PROMPT]


def _without_each(setup: Setup, passage: Passage, positions: Sequence[int]) -> list[float]:
    """The word's log-probability after the whole text, and then without each of those words."""
    decoder, rows = setup.decoder, [setup.vocabulary.start, *passage.tokens]
    state, done, log_probs = decoder.start(setup.cells), 0, []
    for first, stop in [*((passage.bounds[at], passage.bounds[at + 1]) for at in positions), (passage.first,) * 2]:
        unread = torch.tensor([[rows[done:first]]], dtype=torch.long, device=setup.cells.device)
        state, done = decoder.skip(state, unread), first
        log_probs.append(float(_log_prob(decoder, state, [rows[first], *rows[stop + 1 :]], passage)))
    return [log_probs[-1], *log_probs[:-1]]


def _log_prob(decoder: InferenceDecoder, state: State, unread: Sequence[int], passage: Passage) -> Tensor:
    """Of the passage, whose tokens are the last of those."""
    first = len(unread) - 1 - (len(passage.tokens) - passage.first)
    return token_log_probs(decoder, state, [unread[1:]], unread[0], first).sum()


def _differing(tokens: Sequence[int], others: Sequence[int]) -> slice:
    """The stretch of the first that the second lacks."""

    def alike(first: Sequence[int], second: Sequence[int]) -> int:
        return next((at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), len(second))

    start = alike(tokens, others)
    return slice(start, len(tokens) - alike(tokens[start:][::-1], others[start:][::-1]))


def _strongest_first(pairs: list[tuple[T, float]]) -> list[tuple[T, float]]:
    return sorted(pairs, key=lambda pair: -pair[1])


def _bare(word: str) -> str:
    return word.strip('.,;:!?"“”*()') or word
