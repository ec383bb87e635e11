"""SmolVLM on long descriptions: the time beside `generate`'s, the memory, and the cost of Why's answers."""

import functools
import resource
from typing import Any

import torch

import captioner
from benchmarks.descriptions import REQUEST
from benchmarks.hub_captioner import plain_smolvlm
from benchmarks.timing import report, side_by_side
from captioner import Caption, Features, Model, explain
from demo.examples import EXAMPLES

_PHOTO, _ROUNDS = EXAMPLES["dog"].path, 2


def _written(model: Model, words: int) -> Caption:
    """It may not end before the limit, and pays for asking that at each step."""

    def go_on(log_probs: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        log_probs[:, model.vocabulary.end] = -torch.inf
        return log_probs

    return model.caption(_PHOTO, request=REQUEST, max_length=words, adjust=go_on)


def lengths(model: Model) -> None:
    for words in (50, 500):
        report(side_by_side({f"{words} words with their maps": lambda _, words=words: _written(model, words)}, 1))  # type: ignore[misc]
        print(f"The process has peaked at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB.")


def against_generate(model: Model) -> None:
    tokens, generate = len(_written(model, 300).tokens), plain_smolvlm(REQUEST.prompt or "")
    works: dict[str, Any] = {
        "generate, for as many tokens": lambda _: generate(_PHOTO, tokens, 1),
        "300 words with their maps": lambda _: _written(model, 300),
    }
    report(side_by_side(works, _ROUNDS))


def _card(model: Model, features: Features, caption: Caption, position: int, gains: Any, round_: int) -> None:
    explain.sources(model, features, caption, position, gains=gains)
    explain.lens(model, features, caption, position)
    explain.blindfold(model, features, caption, position)
    explain.cell_words(model, features)


def why(model: Model) -> None:
    """The card is for the last word, which costs most."""
    features = model.encode(_PHOTO)
    for request in (captioner.Request(), REQUEST):
        caption = model.caption(features, request=request)
        gains, last = explain.photo_gain(model, features, caption), len(caption.words) - 1
        works: dict[str, Any] = {
            f"A text of {last + 1} words, from its photo": lambda _, request=request: model.caption(
                _PHOTO, request=request
            ),
            "Its colouring": lambda _, caption=caption: explain.photo_gain(model, features, caption),
            "The card of its last word": functools.partial(_card, model, features, caption, last, gains),
        }
        report(side_by_side(works, 1))


if __name__ == "__main__":
    smolvlm = captioner.load("smolvlm")
    for benchmark in (lengths, why, against_generate):
        benchmark(smolvlm)
