"""Is attention honest? Two other maps of each word, and how far the three agree."""

import weakref
from typing import Literal

from captioner import Caption, Model
from captioner.explain import Attribution, agreement, integrated_gradients, occlusion
from demo.questions import Answer, Context, Question, Window, caption_value, rounded, words_in

# By window, while the studio keeps the caption.
_attributions = weakref.WeakKeyDictionary[Caption, dict[range, tuple[Attribution, Attribution]]]()
_GRADIENTS_SHARE = 0.2  # of the work
# Measured on SmolVLM. Occlusion and then the gradients, in passes of the encoder; and all widths, in searches.
_PASSES, _PASSES_PER_WORD, _WIDTHS = 41, 3.3, 48
_USUAL_TOKENS = 110  # about so many are in its own prompt and a caption of one sentence
_CONTRAST = 9  # in passes


def honest(context: Context, window: Window = None) -> Answer:
    model, caption = context.model, context.caption
    shown, known = words_in(caption, window), _attributions.setdefault(caption, {})
    split = 1 - _PASSES / _passes(model, caption, shown) if model.about.is_large else _GRADIENTS_SHARE
    if shown not in known:
        known[shown] = (
            integrated_gradients(
                model, context.features, caption, progress=lambda done: context.progress(split * done), window=shown
            ),
            occlusion(
                model,
                context.studio.image(context.path),
                caption,
                lambda done: context.progress(split + (1 - split) * done),
                window=shown,
            ),
        )
    (gradients, covered), attention = known[shown], None if caption.attention is None else caption.attention[shown]
    pairs = {
        "Attention and Integrated Gradients": (attention, gradients.maps),
        "Attention and occlusion": (attention, covered.maps),
        "Integrated Gradients and occlusion": (gradients.maps, covered.maps),
    }
    return {
        "caption": caption_value(caption),
        "first": shown.start,
        "gradients": rounded(gradients.maps),
        "gains": rounded(gradients.gains),
        "missed": gradients.unexplained,
        "occlusion": rounded(covered.maps),
        "agreement": {
            pair: rounded(agreement(maps, other)) for pair, (maps, other) in pairs.items() if maps is not None
        },
    }


def how_long(context: Context, of: Literal["honest", "widths", "contrast"], window: Window = None) -> Answer:
    """A guess for a large model, from the time that this photo's caption took."""
    model, caption, timed = context.model, context.caption, context.timed
    if of == "widths":
        return {"seconds": _WIDTHS * timed.search_seconds}
    shown = words_in(caption, window)
    passes = _passes(model, caption, shown) if of == "honest" else _CONTRAST * _length(model, caption, shown)
    return {"seconds": passes * timed.encoder_seconds}


def _passes(model: Model, caption: Caption, window: range) -> float:
    return _PASSES + _PASSES_PER_WORD * len(window) * _length(model, caption, window)


def _length(model: Model, caption: Caption, window: range) -> float:
    """Beside the usual one. The gradients pass through all the text before a word, so a late one costs more."""
    prompt = 0 if caption.prompt is None else len(model.decoder.prompt_tokens(caption.prompt))
    return max((prompt + len(caption.tokens) * window.stop / len(caption.words)) / _USUAL_TOKENS, 1)


QUESTIONS = {"honest": Question(honest, "slow"), "how long": Question(how_long)}
