"""Exercise 6: tracing a language model's false word, and mending it. No check knows whether a word is false."""

import itertools
from numbers import Integral

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.encoders import Features
from captioner.explain.origins import Sources
from captioner.language.text import plain_word
from captioner.models.model import Model
from captioner.photo import Photo
from captioner.request import Adjust
from captioner.support.errors import OptionError
from training.lab.checks.answers import WrongAnswer, call, passed


def trace(source: str, where: Sources) -> None:
    """`source` is "photo", or an earlier word."""
    if not isinstance(where, Sources):
        raise WrongAnswer("No word is traced yet. Call explain.sources, and keep its result as `where`.")
    if not isinstance(source, str) or not source.strip():
        raise WrongAnswer('There is no source yet. Write "photo" or an earlier word, in quotation marks.')
    bits = [("photo", where.photo), *((plain_word(where.words[at]), gain) for at, gain in where.earlier)]
    strongest, most = max(bits, key=lambda row: row[1])
    if (named := plain_word(source.strip())) not in dict(bits):
        raise WrongAnswer(f"“{source}” is not in the chart. Name the photo, or one of the caption's words there.")
    if named != strongest:
        raise WrongAnswer(
            f"Something else gives the word more bits than “{source}” does. A bar below 0 works against it."
        )
    passed(f"“{plain_word(where.words[-1])}” owes most to “{strongest}”: {most:.1f} bits.")


def tokens_at(model: Model, said: Caption, position: int) -> tuple[int, int]:
    """The token before the word at `position`, and that word's first token."""
    if not said.tokens:
        raise OptionError(f"This exercise needs a language model, and {model.about.name} is none.")
    if not isinstance(position, Integral) or not 0 < position < len(said.words):
        raise WrongAnswer(f"Set position to the false word's number, from 1 to {len(said.words) - 1}.")
    first = sum(model.vocabulary.spell(said.tokens).spans[:position])
    return said.tokens[first - 1], said.tokens[first]


def mend(adjust: Adjust, model: Model, photo: Photo | Features, said: Caption, position: int) -> Caption:
    """The caption that the model writes under the adjustment."""
    previous, false = tokens_at(model, said, position)
    size, other = len(model.vocabulary), min({0, 1, 2} - {previous, false})
    if _change(adjust, torch.zeros(1, 0, dtype=torch.long), size).any():
        raise WrongAnswer("It changes the first word's log-probabilities, where no token has come before.")
    change = _change(adjust, torch.tensor([[previous, other], [other, previous]]), size)
    if not change[1, false] < 0:
        raise WrongAnswer("The false token is no less likely in a beam that ends in previous_token.")
    if change[0, false] != 0:
        raise WrongAnswer("It also changes the false token in a beam that ends otherwise, where the word may be true.")
    if change.count_nonzero() > 1:
        raise WrongAnswer("It changes other tokens than the false one.")
    mended = model.caption(photo, request=said.request, adjust=adjust)
    if (previous, false) in itertools.pairwise(mended.tokens):
        raise WrongAnswer(
            f"The model still writes “{said.words[position]}” there. Its lead is larger than your change."
        )
    passed(f"“{plain_word(said.words[position])}” no longer follows “{said.words[position - 1]}”.")
    return mended


def _change(adjust: Adjust, tokens: Tensor, vocabulary_size: int) -> Tensor:
    """What it adds to even log-probabilities."""
    even = torch.zeros(len(tokens), vocabulary_size).log_softmax(1)
    answer = call(adjust, even.clone(), tokens)
    if not isinstance(answer, Tensor) or answer.shape != even.shape:
        raise WrongAnswer(f"adjust must return a tensor of the shape of log_probs, here {list(even.shape)}.")
    return answer - even
