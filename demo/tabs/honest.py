"""Is attention honest? Two other maps of each word, and how far the three agree."""

import weakref
from typing import Literal

from captioner import Caption, Model
from captioner.explain import Attribution, agreement, integrated_gradients, occlusion
from demo.questions import Answer, Context, Question, caption_value, rounded

_attributions = weakref.WeakKeyDictionary[
    Caption, tuple[Attribution, Attribution]
]()  # while the studio keeps the caption
_GRADIENTS_SHARE = 0.2  # of the work
# Measured on SmolVLM. Occlusion and then the gradients, in passes of the encoder; and all widths, in searches.
_PASSES, _PASSES_PER_WORD, _WIDTHS = 41, 3.3, 48
_USUAL_TOKENS = 110  # about so many are in its own prompt and a caption of one sentence
_GAIN, _CONTRAST = 9, 9  # in passes


def honest(context: Context) -> Answer:
    model, caption = context.model, context.caption
    split = 1 - _PASSES / _passes(model, caption) if model.about.is_large else _GRADIENTS_SHARE
    if caption not in _attributions:
        _attributions[caption] = (
            integrated_gradients(
                model, context.features, caption, progress=lambda done: context.progress(split * done)
            ),
            occlusion(
                model,
                context.studio.image(context.path),
                caption,
                lambda done: context.progress(split + (1 - split) * done),
            ),
        )
    gradients, covered = _attributions[caption]
    pairs = {
        "Attention and Integrated Gradients": (caption.attention, gradients.maps),
        "Attention and occlusion": (caption.attention, covered.maps),
        "Integrated Gradients and occlusion": (gradients.maps, covered.maps),
    }
    return {
        "caption": caption_value(caption),
        "gradients": rounded(gradients.maps),
        "gains": rounded(gradients.gains),
        "missed": gradients.unexplained,
        "occlusion": rounded(covered.maps),
        "agreement": {
            pair: rounded(agreement(maps, other)) for pair, (maps, other) in pairs.items() if maps is not None
        },
    }


def how_long(context: Context, of: Literal["honest", "widths", "gain", "contrast"]) -> Answer:
    """A guess for a large model, from the time that this photo's caption took."""
    timed, passes = (
        context.timed,
        {"honest": _passes(context.model, context.caption), "gain": _GAIN, "contrast": _CONTRAST},
    )
    return {"seconds": _WIDTHS * timed.search_seconds if of == "widths" else passes[of] * timed.encoder_seconds}


def _passes(model: Model, caption: Caption) -> float:
    """The gradients pass through all the text, so a word costs more in a longer one."""
    length = len(caption.tokens) + (0 if caption.prompt is None else len(model.decoder.prompt_tokens(caption.prompt)))
    return _PASSES + _PASSES_PER_WORD * len(caption.words) * max(length / _USUAL_TOKENS, 1)


QUESTIONS = {"honest": Question(honest, "slow"), "how long": Question(how_long)}
