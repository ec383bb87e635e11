"""Steering by a painted region: a mask of any size that lies over the whole upright photo."""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from captioner.encoders.base import GREY
from captioner.encoders.regions import spread_over_grid
from captioner.photo import Photo, load_photo
from captioner.request import Mask, Painting
from captioner.support.errors import OptionError

_PATCH_SIDE = 112  # Patches are told apart in a copy of the mask that is this large at most.


def erase(photo: Photo, mask: Painting) -> Image.Image:
    """A copy with the painted part in plain grey. Unlike `hide`, this keeps it from the encoder too."""
    image, painted = load_photo(photo), Image.fromarray(Mask.of(mask).painted)
    image.paste(GREY, mask=painted.resize(image.size, Image.Resampling.NEAREST))
    return image


def visible_cells(focus: Mask | None, hide: Mask | None, shape: tuple[int, int], boxes: Tensor | None) -> Tensor:
    """[L]: which cells of the grid, or which boxes, the decoder may read."""

    areas = None if boxes is None else spread_over_grid(torch.eye(len(boxes)), boxes.cpu())

    def under(paint: Tensor) -> Tensor:
        if areas is None:
            shares = F.adaptive_avg_pool2d(paint[None], shape).flatten()
        else:
            shares = (areas * F.adaptive_avg_pool2d(paint[None], (areas.shape[1], areas.shape[2]))).sum((1, 2))
        return (shares > 0) & (shares >= shares.max() / 2)  # so that a thin stroke counts too

    def painted(mask: Mask) -> Tensor:
        return torch.stack([under(patch) for patch in _patches(torch.from_numpy(mask.painted).float())]).any(0)

    visible = torch.ones(shape[0] * shape[1], dtype=torch.bool) if focus is None else painted(focus)
    if hide is not None:
        visible &= ~painted(hide)
    if not visible.any():
        raise OptionError("That leaves the model nothing to look at. Paint another part of the photo.")
    return visible


def _patches(paint: Tensor) -> Iterator[Tensor]:
    """Each connected patch by itself, so that a small one counts beside a large one."""
    from scipy import ndimage

    rows, columns = (min(side, _PATCH_SIDE) for side in paint.shape)
    small = F.adaptive_avg_pool2d(paint[None], (rows, columns))[0]
    labels, count = ndimage.label(small.numpy() > 0, np.ones((3, 3)))
    yield from [paint] if count == 1 else (small * torch.from_numpy(labels == at + 1) for at in range(count))
