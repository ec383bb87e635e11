"""What made a model say a word: this photo or its habits, and which of its heads."""

import dataclasses
import math
import weakref
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from captioner.caption import Caption
from captioner.encoders import Features, ImageEncoder
from captioner.explain.attribution import word_log_probs
from captioner.explain.layers import blinded_log_probs
from captioner.explain.passage import Passage
from captioner.explain.tree import Progress
from captioner.models.model import Model
from captioner.models.setup import Setup
from captioner.photo import Photo
from captioner.support.errors import OptionError

OTHER_PHOTOS = sorted(Path(__file__).with_name("other_photos").glob("*.jpg"))  # assets/examples credits them.
_SAME_PHOTO = 0.6  # the cosine of two photos' features, less the others' mean, above which they are one
_MOST_EXACT, _CHECKED = 64, 16  # heads
_encoded = weakref.WeakKeyDictionary[ImageEncoder, list[Features]]()


@dataclasses.dataclass(frozen=True, eq=False)
class HeadEffects:
    # [layers, heads], in bits: above 0 where the word is likelier with that head than without it
    effects: NDArray[np.float32]
    measured: NDArray[np.bool_]  # [layers, heads]: it was really switched off. The others' effects are estimates.
    # [layers, heads], in bits: what the word loses if that head is only kept from the photo. NaN if not `measured`.
    photo: NDArray[np.float32]

    @property
    def text(self) -> NDArray[np.float32]:
        """The rest of each effect."""
        return self.effects - self.photo


@torch.no_grad()
def photo_gain(
    model: Model,
    photo: Photo | Features,
    caption: Caption | str,
    others: Iterable[Photo | Features] | None = None,
    progress: Progress = lambda share: None,
    *,
    window: range | None = None,
) -> NDArray[np.float32]:
    """[words], in bits: each word's probability with this photo, over its mean probability with `others`.

    These are by default eight photos that ship with the package, less any that is this one.
    """
    setup = Setup.to_read(model, model.encode(photo), caption)
    passage = Passage.of(setup, caption, window)
    rest = (
        _without_twin(other_photos(model, progress), setup.features)
        if others is None
        else list(map(model.encode, others))
    )
    if not rest:
        raise OptionError("The others must be one photo or more.", option="others")
    log_probs = word_log_probs(model, setup, [setup.features, *rest], passage.tokens, passage.window.start).cpu()
    return ((log_probs[0] - log_probs[1:].logsumexp(0) + math.log(len(rest))) / math.log(2)).numpy()


def other_photos(model: Model, progress: Progress) -> list[Features]:
    """Those that ship with the package. They are encoded once."""
    if (others := _encoded.get(model.encoder)) is None:
        others = []
        for done, file in enumerate(OTHER_PHOTOS):
            progress(done / len(OTHER_PHOTOS))
            others.append(model.encode(file))
        _encoded[model.encoder] = others
    return others


def _without_twin(others: list[Features], features: Features) -> list[Features]:
    grids = (photo.cells.permute(2, 0, 1).float().cpu() for photo in (features, *others))
    rows, columns, _ = features.cells.shape
    cells = torch.stack([F.adaptive_avg_pool2d(grid, (rows, columns)).flatten() for grid in grids])
    cells = cells - cells[1:].mean(0)
    likeness = F.cosine_similarity(cells[:1], cells[1:])
    twin = int(likeness.argmax()) if likeness.max() > _SAME_PHOTO else None
    return [other for at, other in enumerate(others) if at != twin]


def head_effects(
    model: Model,
    photo: Photo | Features,
    caption: Caption | str,
    position: int,
    progress: Progress = lambda share: None,
) -> HeadEffects:
    """Each head is switched off in turn. Of over 64, only the 16 with the largest gradient are (Michel et al. 2019)."""
    model.about.require("heads")
    setup = Setup.to_read(model, model.encode(photo), caption)
    passage = Passage.at(setup, caption, position)
    kept = torch.ones(model.decoder.heads or (), device=setup.cells.device)

    def bits(kept_heads: torch.Tensor) -> torch.Tensor:
        return word_log_probs(model, setup, [setup.features], passage.tokens, position, kept_heads=kept_heads)[
            0, 0
        ] / math.log(2)

    effects, measured = torch.zeros(kept.shape), torch.ones(kept.shape, dtype=torch.bool)
    if kept.numel() > _MOST_EXACT:
        with torch.enable_grad():
            effects = torch.autograd.grad(bits(scales := kept.clone().requires_grad_()), scales)[0].cpu()
        measured = effects.abs().flatten().argsort(descending=True).argsort().view(kept.shape) < _CHECKED
    with torch.no_grad():
        with_all, heads = float(bits(kept)), measured.nonzero().tolist()
        for done, (layer, head) in enumerate(heads):
            progress(done / len(heads))
            (without := kept.clone())[layer, head] = 0
            effects[layer, head] = with_all - float(bits(without))
        one_each = torch.eye(kept.numel(), dtype=torch.bool)[measured.flatten()].view(-1, *kept.shape)
        seeing, *blind = blinded_log_probs(setup, passage, torch.cat([torch.zeros_like(one_each[:1]), one_each]))
    from_photo = torch.full(kept.shape, math.nan).masked_scatter(measured, (seeing - torch.stack(blind)) / math.log(2))
    return HeadEffects(effects.numpy(), measured.numpy(), from_photo.numpy())
