"""Steer: a beginning, required and banned words, and a painted region."""

import contextlib
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from captioner import OptionError
from captioner.explain import erase, look_inside
from demo.limits import MASK_SIDE, Text
from demo.questions import Answer, Context, Question, caption_value, rivals_value

_Paint = Annotated[str, Field(pattern=f"^([01]{{{MASK_SIDE**2}}})?$")]  # row by row


def steer(
    context: Context, prefix: Text, require: Text, ban: Text, paint: _Paint, use: Literal["focus", "hide", "erase"]
) -> Answer:
    model, features, masks, counted = context.model, context.features, dict[str, Any](), None
    tidy, request = model.vocabulary.tidy, context.request
    words: dict[str, Any] = {"prefix": tidy(prefix), "require": _phrases(require, tidy), "ban": _phrases(ban, tidy)}
    model.check(**words, request=request)
    for form in [form for phrase in words["ban"] for form in _other_forms(phrase)]:
        with contextlib.suppress(OptionError):  # The model cannot say it anyway, or it is asked for.
            wider: dict[str, Any] = words | {"ban": list(dict.fromkeys([*words["ban"], form]))}
            model.check(**wider, request=request)
            words = wider
    if "1" in paint:
        mask = np.array(list(paint), int).reshape(MASK_SIDE, MASK_SIDE)
        if use == "erase":
            features = model.encode(erase(context.studio.image(context.path), mask))
        else:
            masks[use], counted = mask, model.cells_under(features, mask).tolist()
    steered = "1" in paint or any(words.values())
    after = model.caption(features, request=request, **words, **masks) if steered else context.caption
    return {
        "before": context.caption.words,
        "before_cut_off": context.caption.cut_off,
        "caption": caption_value(after),
        "rivals": rivals_value(look_inside(model, features, after)),
        "read": words,
        "counted": counted,
    }


def objects(context: Context) -> Answer:
    return {"objects": context.model.objects(context.studio.image(context.path))}


def _other_forms(phrase: str) -> list[str]:
    """“red dogs” for “red dog”, and the reverse."""
    import inflect  # It takes seconds to import.
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    *first, last = phrase.lower().split()
    if not last.isalpha() or not last.isascii() or last in ENGLISH_STOP_WORDS:  # "as" is no plural of "a".
        return []
    engine = inflect.engine()
    singular = not last.endswith(("ss", "us")) and engine.singular_noun(last)  # It would make "glas" of "glass".
    other = singular or engine.plural_noun(last)
    return [] if other == last or other in ENGLISH_STOP_WORDS else [" ".join([*first, other])]


def _phrases(text: str, tidy: Callable[[str], str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(tidy, re.split("[,;，；、]", text)))))


QUESTIONS = {"steer": Question(steer), "objects": Question(objects, "slow")}
