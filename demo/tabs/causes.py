"""What made it say that: a head, or one place rather than another."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from captioner import explain
from demo.limits import Text
from demo.questions import Answer, Context, Question, caption_value, marked_word, rounded

Heads = Annotated[list[tuple[NonNegativeInt, NonNegativeInt]], Field(max_length=1000)]


def effects(context: Context, word: NonNegativeInt | None) -> Answer:
    at = marked_word(context.caption, word)
    heads = explain.head_effects(context.model, context.features, context.caption, at, context.progress)
    return {
        "word": context.caption.words[at],
        "effects": rounded(heads.effects),
        "measured": heads.measured.tolist(),
        "photo": None if "cell words" in context.model.about.lacks else rounded(heads.photo),
    }


def without(context: Context, heads: Heads) -> Answer:
    """The new caption, and the old one's probabilities with and without those heads."""
    model, old = context.model, context.caption
    new = context.studio.written(model, context.features, context.bounded.changed(without_heads=heads), None)[0]
    after = model.score(context.features, old, without_heads=heads)
    return {
        "words": old.words,
        "before": rounded(old.probabilities),
        "after": rounded(after.probabilities),
        "caption": caption_value(new),
    }


def contrast(context: Context, word: NonNegativeInt | None, rival: Text) -> Answer:
    at = marked_word(context.caption, word)
    lead = explain.contrast(context.model, context.features, context.caption, at, rival, progress=context.progress)
    return {"word": context.caption.words[at], "map": rounded(lead)}


QUESTIONS = {
    "effects": Question(effects),
    "without": Question(without),
    "contrast": Question(contrast, "slow"),
}
