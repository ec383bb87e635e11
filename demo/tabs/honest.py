"""Is attention honest? Two other maps of each word, and how far the three agree."""

import weakref

from captioner import Caption
from captioner.explain import Attribution, agreement, integrated_gradients, occlusion
from demo.questions import Answer, Question, Scene, caption_value, rounded

_found = weakref.WeakKeyDictionary[Caption, tuple[Attribution, Attribution]]()  # while the studio keeps the caption
_GRADIENTS_SHARE = 0.2  # of the work


def honest(scene: Scene) -> Answer:
    model, caption, split = scene.model, scene.caption, _GRADIENTS_SHARE
    if caption not in _found:
        _found[caption] = (
            integrated_gradients(model, scene.features, caption, progress=lambda done: scene.progress(split * done)),
            occlusion(
                model, scene.studio.image(scene.path), caption, lambda done: scene.progress(split + (1 - split) * done)
            ),
        )
    gradients, covered = _found[caption]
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
        "agreement": {pair: rounded(agreement(one, other)) for pair, (one, other) in pairs.items() if one is not None},
    }


QUESTIONS = {"honest": Question(honest, "slow")}
