"""A word's neighbours in the learned embedding, and a map of it."""

import functools

import numpy as np

from captioner import CaptionerError, Model, OptionError
from captioner.explain import neighbours, word_map
from captioner.language.text import plain_word, tokenize
from demo.limits import Text
from demo.questions import Answer, Context, Question, first_noun

_COLUMNS, _ROWS = 20, 48  # of places for a word


def near(context: Context, lookup: Text, word: int | None) -> Answer:
    """Of the typed word, or else of the caption's word at that position."""
    if not lookup.strip():
        words = context.caption.words
        lookup = plain_word(words[first_noun(context.caption) if word is None else word % len(words)])
        if lookup not in context.model.vocabulary.whole_words:
            in_parts = context.model.vocabulary.in_parts
            why = "The model writes it in parts" if in_parts else "It came from the model's list of things"
            return {"word": lookup, "neighbours": [], "why": f"{why}, so it has none here."}
    try:
        return {"word": " ".join(tokenize(lookup)), "neighbours": neighbours(context.model, lookup, 12)}
    except CaptionerError as error:
        raise OptionError(error, option="lookup") from error


def atlas(context: Context) -> Answer:
    return _atlas(context.model)


@functools.lru_cache(16)
def _atlas(model: Model) -> Answer:
    """Each word moves to a place of its own, and all together as little as they can, so that none hides another."""
    from scipy.optimize import linear_sum_assignment

    places = word_map(model)
    points, slots = np.array(list(places.values())), np.indices((_COLUMNS, _ROWS)).reshape(2, -1).T
    scaled = (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
    chosen = linear_sum_assignment(((scaled[:, None] - slots / slots.max(0)) ** 2).sum(-1))[1]
    return {"columns": _COLUMNS, "rows": _ROWS, "places": list(zip(places, *slots[chosen].T.tolist(), strict=True))}


QUESTIONS = {"near": Question(near), "atlas": Question(atlas, "slow")}
