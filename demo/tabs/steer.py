"""Steer: a beginning, required and banned words, a painted region, and grounding."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from captioner import Caption, Features, Model, OptionError
from captioner.explain import erase, look_inside
from captioner.language.text import written_words
from captioner.request import Mask
from demo.limits import MASK_SIDE, Text
from demo.questions import Answer, Context, Question, Window, caption_value, rivals_value, words_in
from demo.studio import Studio

_Paint = Annotated[str, Field(pattern=f"^([01]{{{MASK_SIDE**2}}})?$")]  # row by row
_GOING_ON = 20  # words, at least, after a beginning
_Use = Literal["focus", "hide", "erase"]


@dataclasses.dataclass(frozen=True)
class _Steered:
    caption: Caption
    features: Features
    read: dict[str, Any]  # the words, as they were understood
    counted: list[list[bool]] | None  # the cells that count as painted


def steer(
    context: Context, prefix: Text, require: Text, ban: Text, paint: _Paint, use: _Use, grounding: float = 0
) -> Answer:
    steered = _steered(context, prefix, require, ban, paint, use, grounding)
    return {
        "before": caption_value(dataclasses.replace(context.caption, attention=None, raw_attention=None)),
        "caption": caption_value(steered.caption),
        "read": steered.read,
        "counted": steered.counted,
    }


def rivals(
    context: Context,
    prefix: Text,
    require: Text,
    ban: Text,
    paint: _Paint,
    use: _Use,
    grounding: float = 0,
    window: Window = None,
) -> Answer:
    steered = _steered(context, prefix, require, ban, paint, use, grounding)
    shown = words_in(steered.caption, window)
    inside = look_inside(context.model, steered.features, steered.caption, window=shown)
    return {"first": shown.start, "rivals": rivals_value(inside)}


def _steered(
    context: Context, prefix: str, require: str, ban: str, paint: str, use: _Use, grounding: float
) -> _Steered:
    model, features, masks, counted = context.model, context.features, dict[str, Any](), None
    tidy, request = model.vocabulary.tidy, context.request.changed(grounding=grounding)
    words: dict[str, Any] = {"prefix": tidy(prefix), "require": _phrases(require, tidy), "ban": _phrases(ban, tidy)}
    context.studio.check(model, request.changed(**words))
    for form in [form for phrase in words["ban"] for form in _other_forms(phrase)]:
        with contextlib.suppress(OptionError):  # The model cannot say it anyway, or it is asked for.
            wider: dict[str, Any] = words | {"ban": list(dict.fromkeys([*words["ban"], form]))}
            model.check(**wider, request=request)
            words = wider
    if "1" in paint:
        mask = np.array(list(paint), int).reshape(MASK_SIDE, MASK_SIDE)
        if use == "erase":
            features = _erased(context.studio, model, context.path, Mask.of(mask))
        else:
            masks[use], counted = mask, model.cells_under(features, mask).tolist()
    if not ("1" in paint or grounding or any(words.values())):
        return _Steered(context.caption, features, words, counted)
    request = request.changed(**words, **masks)
    if (limit := context.bounded.max_length) != request.max_length:  # The two texts are compared as far as both go.
        request = request.changed(max_length=max(limit or 0, len(written_words(words["prefix"])) + _GOING_ON))
    with context.drafting(request, paint, use) as stopped:
        return _Steered(context.studio.written(model, features, request, stopped)[0], features, words, counted)


@functools.lru_cache(4)
def _erased(studio: Studio, model: Model, path: Path, mask: Mask) -> Features:
    return model.encode(erase(studio.image(path), mask))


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


QUESTIONS = {"steer": Question(steer), "steered rivals": Question(rivals), "objects": Question(objects, "slow")}
