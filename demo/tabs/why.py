"""Why this word: its rivals, and what the model's layers did."""

import functools

import numpy as np
from pydantic import NonNegativeInt

from captioner import Caption, Features, Model, OptionError
from captioner.explain import Inside, look_inside
from demo.figures import as_json
from demo.figures.sentence import along_the_sentence, mesh_gates
from demo.questions import Answer, Context, Question, caption_value, marked_word, rivals_value, rounded

_MOST_PICTURES = 24  # of heads


def inside(context: Context) -> Answer:
    internals = _inside(context.model, context.features, context.caption)
    words, gates = internals.caption.words, internals.mesh_gates
    many = internals.head_shares is not None and internals.head_shares[0].size > _MOST_PICTURES
    return {
        "caption": caption_value(internals.caption),
        "rivals": rivals_value(internals),
        "along": [as_json(figure) for figure in along_the_sentence(internals.caption)],
        "heads": None if many else rounded(internals.heads),
        "many_heads": many,
        "mesh": None if gates is None else as_json(mesh_gates(words, gates)),
        "memory": rounded(internals.memory_share),
        "locality": rounded(internals.locality),
    }


def head(context: Context, word: NonNegativeInt | None, head: tuple[NonNegativeInt, NonNegativeInt] | None) -> Answer:
    """One head's map for one word. By default, that of the head which gives the photo the most."""
    internals = _inside(context.model, context.features, context.caption)
    if internals.heads is None or internals.head_shares is None:
        raise OptionError(context.model.about.lacks["heads"])
    word = marked_word(internals.caption, word)
    shares = internals.head_shares[word]
    place = np.unravel_index(shares.argmax(), shares.shape) if head is None else np.mod(head, shares.shape)
    return {
        "word": internals.caption.words[word],
        "shares": rounded(shares),
        "head": list(map(int, place)),
        "map": rounded(internals.heads[word, place[0], place[1]]),
    }


@functools.lru_cache(4)
def _inside(model: Model, features: Features, caption: Caption) -> Inside:
    return look_inside(model, features, caption)


QUESTIONS = {"inside": Question(inside), "head": Question(head)}
