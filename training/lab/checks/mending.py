"""Exercise 6: tracing a language model's false word, and mending it. No check knows whether a word is false."""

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
    _check_traced(where)
    if not isinstance(source, str) or not source.strip():
        raise WrongAnswer('source must be a text: "photo", or the earlier word itself, in quotation marks.')
    bits = [("photo", where.photo), *((plain_word(where.words[at]), gain) for at, gain in where.earlier)]
    strongest, most = max(bits, key=lambda row: row[1])
    if (named := plain_word(source.strip())) not in dict(bits):
        raise WrongAnswer(f"“{source}” is not in the chart. Name the photo, or one of the caption's words there.")
    if named != strongest:
        raise WrongAnswer(
            f"Something else gives the word more bits than “{source}” does. A bar below 0 works against it."
        )
    passed(f"“{plain_word(where.words[-1])}” owes most to “{strongest}”: {most:.1f} bits.")


def tokens_of(model: Model, said: Caption, where: Sources) -> tuple[int, int]:
    """The first token of the earlier word that the traced one owes most to, and that of the traced word."""
    _check_traced(where)
    if not said.tokens:
        raise OptionError(f"This exercise needs a language model, and {model.about.name} is none.")
    if where.words != said.words[: len(where.words)]:
        raise WrongAnswer("The traced word is of another caption. Trace it again.")
    if not where.earlier:
        raise WrongAnswer("The caption's first word follows from no other. Choose a later one.")
    spans = model.vocabulary.spell(said.tokens).spans
    cue, false = (said.tokens[sum(spans[:position])] for position in (where.earlier[0][0], len(where.words) - 1))
    return cue, false


def mend(adjust: Adjust, model: Model, photo: Photo | Features, said: Caption, where: Sources) -> Caption:
    """The caption that the model writes under the adjustment."""
    cue, false = tokens_of(model, said, where)
    size, other = len(model.vocabulary), min({0, 1, 2} - {cue, false})
    _change(adjust, torch.zeros(1, 0, dtype=torch.long), size)  # as before the first word
    change = _change(adjust, torch.tensor([[other, other], [other, cue], [cue, other]]), size)
    if not (change[1:, false] < 0).all():
        raise WrongAnswer(
            "The false token is no less likely in a beam that holds cue_token. That may be at any place. "
            "If you have traced another word since, run the cell with adjust again."
        )
    if change[0, false] != 0:
        raise WrongAnswer("It also changes the false token in a beam without cue_token, where the word may be true.")
    if change.count_nonzero() > 2:
        raise WrongAnswer("It changes other tokens than the false one.")
    mended = model.caption(photo, request=said.request, adjust=adjust)
    false_word, cue_word = plain_word(where.words[-1]), plain_word(where.words[where.earlier[0][0]])
    if cue in mended.tokens and false in mended.tokens[mended.tokens.index(cue) + 1 :]:
        raise WrongAnswer(f"The model still writes “{false_word}”. Its lead is larger than your change.")
    passed(f"“{false_word}” no longer comes after “{cue_word}”. Whether it was false is for you to judge.")
    return mended


def _check_traced(where: object) -> None:
    if not isinstance(where, Sources):
        raise WrongAnswer("No word is traced yet. Call explain.sources, and keep its result as `where`.")


def _change(adjust: Adjust, tokens: Tensor, vocabulary_size: int) -> Tensor:
    """What it adds to even log-probabilities."""
    even = torch.zeros(len(tokens), vocabulary_size).log_softmax(1)
    answer = call(adjust, even.clone(), tokens)
    if not isinstance(answer, Tensor) or answer.shape != even.shape:
        raise WrongAnswer(f"adjust must return a tensor of the shape of log_probs, here {list(even.shape)}.")
    return answer - even
