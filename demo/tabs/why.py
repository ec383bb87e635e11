"""A word's rivals, and what the model's layers did."""

import functools

import numpy as np
from pydantic import NonNegativeInt

from captioner import Caption, Features, Model, OptionError
from captioner.explain import Inside, look_inside
from demo.figures import as_json
from demo.figures.sentence import along_the_sentence, mesh_gates
from demo.questions import (
    Answer,
    Context,
    Question,
    Window,
    marked_word,
    rivals_value,
    rounded,
    words_in,
)

_MOST_PICTURES = 24  # of heads


def inside(context: Context, window: Window = None) -> Answer:
    shown = words_in(context.caption, window)
    internals = _inside(context.model, context.features, context.caption, shown)
    words, gates = context.caption.words[shown.start : shown.stop], internals.mesh_gates
    many = internals.head_shares is not None and internals.head_shares[0].size > _MOST_PICTURES
    return {
        "first": shown.start,
        "rivals": rivals_value(internals),
        "along": [as_json(figure) for figure in along_the_sentence(context.caption, shown)],
        "heads": None if many else rounded(internals.heads),
        "many_heads": many,
        "mesh": None if gates is None else as_json(mesh_gates(words, gates)),
        "memory": rounded(internals.memory_share),
        "locality": rounded(internals.locality),
    }


def head(
    context: Context,
    word: NonNegativeInt | None,
    head: tuple[NonNegativeInt, NonNegativeInt] | None,
    window: Window = None,
) -> Answer:
    """One head's map for one word. By default, that of the head which gives the photo the most."""
    at, shown = marked_word(context.caption, word), words_in(context.caption, window)
    shown = shown if at in shown else range(at, at + 1)
    internals, word = _inside(context.model, context.features, context.caption, shown), at - shown.start
    if internals.heads is None or internals.head_shares is None:
        raise OptionError(context.model.about.lacks.get("heads") or context.model.about.lacks["maps"])
    shares = internals.head_shares[word]
    place = np.unravel_index(shares.argmax(), shares.shape) if head is None else np.mod(head, shares.shape)
    return {
        "word": internals.caption.words[at],
        "shares": rounded(shares),
        "head": list(map(int, place)),
        "map": rounded(internals.heads[word, place[0], place[1]]),
    }


@functools.lru_cache(4)
def _inside(model: Model, features: Features, caption: Caption, window: range) -> Inside:
    return look_inside(model, features, caption, window=window)


QUESTIONS = {"inside": Question(inside), "head": Question(head)}
