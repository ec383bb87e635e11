"""What every encoder offers, and what it makes of a photo."""

import dataclasses
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from captioner.support import hub
from captioner.support.errors import ModelError

GREY = (124, 116, 104)  # ImageNet's mean colour, which most encoders take for 0
CARRIED = ("resnet101", "resnet152", "resnet50", "resnet34", "resnet18", "vgg19")  # what a checkpoint may hold whole
_MOST_CELLS = 64  # along one side
GridSide = Annotated[int, Field(ge=1, le=_MOST_CELLS)]


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """All that decides a photo's features."""

    name: str  # a repo on the Hub, or a folder laid out like one
    revision: str | None = None  # the repo's commit, or the SHA-256 of the folder's weights
    stride: Annotated[int, Field(ge=1, le=1024)] = 32  # pixels per grid cell
    size: Annotated[int, Field(ge=16, le=1024)] = 224  # the whole photo is squashed to size × size
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    tuned: str | None = None  # the `tuned_digest` of fine-tuned weights, which the checkpoint carries
    # For imported models:
    carried: bool = False  # The checkpoint has all the weights, and `name` is just the architecture.
    resampling: Literal["bicubic", "bilinear"] = "bicubic"
    grid: GridSide | None = None  # the network's grid is pooled, up or down, to so many cells a side

    @property
    def is_folder(self) -> bool:
        return not self.carried and not hub.parse_repo_id(self.name)

    def check(self) -> None:
        """Refuse what a checkpoint's config.json must not ask for."""
        if (
            len(self.mean) != 3
            or len(self.std) != 3
            or not all(map(math.isfinite, self.mean))
            or not all(0 < spread < 1e3 for spread in self.std)
        ):
            raise ModelError("the encoder's mean and std must be three numbers each, and std above 0.")
        if self.size > _MOST_CELLS * self.stride * 2:
            raise ModelError(f"the encoder's size {self.size} is far too large for its stride {self.stride}.")
        if self.carried and self.name not in CARRIED:
            raise ModelError(f"an encoder that it carries must be one of {', '.join(CARRIED)}.")
        if self.is_folder and not (os.path.isabs(self.name) and re.fullmatch("[0-9a-f]{64}", self.revision or "")):
            raise ModelError("its encoder must be a Hub repo, or a full path together with the SHA-256 of its weights.")


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """An encoded photo. It stands in for the photo with every model that has the same encoder."""

    encoder: EncoderConfig
    # [rows, columns, D]. A detector's regions are one column, the surest first.
    cells: Tensor = dataclasses.field(repr=False)
    photo: Image.Image | None = dataclasses.field(default=None, repr=False)  # a small copy, for pictures
    pooled: Tensor | None = dataclasses.field(default=None, repr=False)  # [D]: SigLIP's vector of the whole photo
    # [2]: the width and height of the picture, if the encoder's grid follows these
    size: Tensor | None = dataclasses.field(default=None, repr=False, kw_only=True)
    # Of regions. [regions, 4]: left, top, right and bottom, in fractions of the photo; and then [regions] each.
    boxes: Tensor | None = dataclasses.field(default=None, repr=False)
    classes: Tensor | None = dataclasses.field(default=None, repr=False)
    confidences: Tensor | None = dataclasses.field(default=None, repr=False)
    # Of an ensemble with several encoders. The fields above are its first one's, and these are the others'.
    others: tuple["Features", ...] = dataclasses.field(default=(), repr=False)
    # The photo's file or a small copy, which SigLIP is shown if a name or grounding needs that.
    source: Path | Image.Image | None = dataclasses.field(default=None, repr=False)

    @property
    def has_regions(self) -> bool:
        return any(features.boxes is not None for features in (self, *self.others))

    def tensors(self) -> Iterator[Tensor]:
        yield from (value for value in vars(self).values() if isinstance(value, Tensor))
        for other in self.others:
            yield from other.tensors()

    def map(self, change: Callable[[Tensor], Tensor]) -> "Features":
        """With each of `tensors` changed, in their order."""
        changed: dict[str, Any] = {
            name: change(value) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return dataclasses.replace(self, **changed, others=tuple(other.map(change) for other in self.others))


class ImageEncoder(Protocol):
    """Photos in, `Features` out. An encoder has the three attributes and `encode`, and inherits the rest."""

    config: EncoderConfig
    device: torch.device
    blank: Features  # of a plain grey photo, so they show which fields this encoder fills, and their shapes
    precision: str | None = None  # in which it computes, if the device or CAPTIONER_PRECISION decides that
    keeps_shape: bool = False  # Each photo has a grid of its own shape.

    def encode(self, images: Sequence[Image.Image]) -> list[Features]: ...

    def squash(self, image: Image.Image) -> Image.Image:
        """The part of `encode` that any thread can do beforehand. Both images get the same features."""
        return image

    def pool(self, cells: Tensor) -> Tensor | None:
        """What `Features.pooled` would be if the photo had only these cells [B, L, D]. Gradients pass."""
        return None

    @property
    def networks(self) -> tuple[str, ...]:
        """The names of those that it runs."""
        return (self.config.name,)

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows, columns and D."""
        return tuple(self.blank.cells.shape)

    @property
    def feature_size(self) -> int:
        return self.shape[-1]

    @property
    def gives_regions(self) -> bool:
        return self.blank.boxes is not None

    def blank_like(self, features: Features) -> Features:
        """Of a grey photo with the same grid."""
        return self.blank

    def to_row(self, features: Features) -> Tensor:
        """All their numbers in 16 bits and in one row, for a file."""
        return torch.cat([tensor.flatten() for tensor in features.tensors()]).half().cpu()

    def from_row(self, row: Tensor) -> Features:
        """The reverse of `to_row`. From a stack of rows, each field is a stack too."""
        parts = iter(row.float().split([tensor.numel() for tensor in self.blank.tensors()], -1))
        return self.blank.map(lambda tensor: next(parts).unflatten(-1, tensor.shape))
