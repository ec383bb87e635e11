"""Steer: a beginning, required and banned words, and a painted region."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from captioner.explain import erase, look_inside
from demo.limits import MASK_SIDE, Text
from demo.views import Answer, Scene, Tab, caption_value

_Paint = Annotated[str, Field(pattern=f"^[01]{{{MASK_SIDE**2}}}$")]  # row by row


def steer(
    scene: Scene, prefix: Text, require: Text, ban: Text, paint: _Paint | None, use: Literal["focus", "hide", "erase"]
) -> Answer:
    model, features, masks = scene.model, scene.features, dict[str, Any]()
    if paint is not None and "1" in paint:
        mask = np.array(list(paint), int).reshape(MASK_SIDE, MASK_SIDE)
        if use == "erase":
            features = model.encode(erase(scene.studio.image(scene.path), mask))
        else:
            masks[use] = mask
    after = scene.caption
    if masks or features is not scene.features or prefix or require or ban:
        after = model.caption(
            features, scene.beam_width, prefix=prefix, require=require.split(","), ban=ban.split(","), **masks
        )
    rivals = look_inside(model, features, after, **masks).rivals
    return {"before": scene.caption.words, "after": caption_value(after), "rivals": rivals}


def objects(scene: Scene) -> Answer:
    return {"objects": scene.model.objects(scene.studio.image(scene.path))}


TAB = Tab(
    "steer",
    "Steer",
    "Force or forbid words, or paint on the first photo. The second shows what the model says then.",
    {"steer": steer},
    {"objects": objects},
)
