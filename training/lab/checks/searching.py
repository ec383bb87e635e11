"""Exercise 2: greedy search and beam search, against the package's own."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.decoders.base import State
from captioner.encoders import Features
from captioner.explain.causes import OTHER_PHOTOS
from captioner.language.vocabulary import END, START
from captioner.models.model import Model
from captioner.photo import Photo
from captioner.request import Request
from captioner.search.constraints import Constraints, allowed_scores
from training.lab.checks.answers import WrongAnswer, call, passed

NextToken = Callable[[Sequence[int]], Tensor]
_MAX_LENGTH, _WIDTHS = 20, (1, 2, 3, 5)
_MOST_STEPS = 2000  # in one search, which needs at most its width times the length
_NARROWS = "Does a finished caption keep its place in the beam?"
_PLAIN = Request(length_penalty=0.0, block_repeats=False, max_length=_MAX_LENGTH)


def step_of(model: Model, photo: Photo | Features) -> NextToken:
    """From the tokens so far to the next one's log-probabilities [V]. At the length limit, only the end is left."""
    cells = model.connector.cells([model.encode(photo)])

    @functools.cache
    @torch.no_grad()
    def after(history: tuple[int, ...]) -> tuple[Tensor, State]:
        state = after(history[:-1])[1] if len(history) > 1 else model.decoder.start(cells)
        step, state = model.decoder.step(state, torch.tensor([history[-1:]], device=cells.device))
        return step.log_probs.cpu(), state

    def step(tokens: Sequence[int]) -> Tensor:
        history = START, *_token_list(tokens, len(model.vocabulary), "step takes")
        if END in history:
            raise WrongAnswer("step was asked to go on with a caption that has ended.")
        if len(history) > _MAX_LENGTH:
            raise WrongAnswer(
                f"step was asked to go on past the length limit, where only END was possible. "
                f"Do you keep the highest totals? {_NARROWS}"
            )
        log_probs = allowed_scores(after(history)[0], torch.tensor([[history]]), False, Constraints())[0, 0]
        if len(history) == _MAX_LENGTH:
            log_probs[torch.arange(len(log_probs)) != END] = -math.inf
        return log_probs

    return step


def greedy(search: Callable[[NextToken], Any], model: Model) -> None:
    for photo in OTHER_PHOTOS:
        features = model.encode(photo)
        theirs = _caption(model, features, call(search, _rationed(step_of(model, features))))
        ours = model.caption(features, 1, request=_PLAIN)
        if theirs.words != ours.words:
            pairs = enumerate(zip([*theirs.words, END], [*ours.words, END], strict=False), 1)
            place = next(at for at, (first, second) in pairs if first != second)
            raise WrongAnswer(
                f"For {photo.name} you wrote “{theirs.text}”. Its token {place} is not the likeliest after those "
                "before it."
            )
    passed(f"your greedy search matches ours on {len(OTHER_PHOTOS)} photos.")


def beam(search: Callable[[NextToken, int], Any], model: Model) -> None:
    for photo in OTHER_PHOTOS:
        step = step_of(model, features := model.encode(photo))
        for width in _WIDTHS:
            theirs = _caption(model, features, call(search, _rationed(step), width))
            ours = model.caption(features, width, request=_PLAIN)
            if theirs.words != ours.words:
                raise WrongAnswer(
                    f"For {photo.name} at width {width} you wrote “{theirs.text}”, with a log-probability of "
                    f"{theirs.log_prob:.2f}, where ours has {ours.log_prob:.2f}. {_hint(theirs, ours, width)}"
                )
    passed(f"your beam search matches ours on {len(OTHER_PHOTOS)} photos, at {len(_WIDTHS)} widths.")


def _rationed(step: NextToken) -> NextToken:
    calls = itertools.count(1)

    def rationed(tokens: Sequence[int]) -> Tensor:
        if next(calls) > _MOST_STEPS:
            raise WrongAnswer(
                f"The search has called step {_MOST_STEPS:,} times, and seems never to end. Does step get all the "
                "tokens so far, and are beginnings dropped?"
            )
        return step(tokens)

    return rationed


def _hint(theirs: Caption, ours: Caption, width: int) -> str:
    if width == 1:
        return f"At width 1 it must be greedy search. {_NARROWS}"
    if theirs.log_prob > ours.log_prob:
        return f"So you searched more widely than the width allows. {_NARROWS}"
    return (
        "So a better caption was dropped or passed over. Do all continuations of all beginnings compete, by the "
        "log-probability of all their tokens? Is the best finished caption returned?"
    )


def _caption(model: Model, features: Features, answer: Any) -> Caption:
    tokens = _token_list(answer, len(model.vocabulary), "The search must return")
    words = tokens[:-1]
    if not words or {START, END} & set(words) or tokens[-1] != END:
        raise WrongAnswer(
            f"The search returned {tokens}. It must return a caption's tokens, from its first word to END."
        )
    return model.score(features, model.vocabulary.spell(words).text, request=_PLAIN)


def _token_list(value: Any, vocabulary_size: int, demand: str) -> list[int]:
    try:
        tokens = list(map(operator.index, value))
    except TypeError as error:
        raise WrongAnswer(f"{demand} a list of whole numbers, and {value!r:.80} is no such list.") from error
    if not all(0 <= token < vocabulary_size for token in tokens):
        raise WrongAnswer(f"{demand} tokens from 0 to {vocabulary_size - 1}, and not {value!r:.80}.")
    return tokens
