"""Features as one tensor for each photo, which is how programs written for version 0.1 pass them around.

A grid is just its cells. A region's vector ends with its box, its class and its confidence. Several encoders' tensors
lie end to end in a single cell. The package itself uses the named fields of `Features`.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from captioner.encoders import Features

REGION_FACTS = 6


def join(
    cells: Tensor,
    boxes: Tensor | None = None,
    classes: Tensor | None = None,
    confidences: Tensor | None = None,
    **_: object,
) -> Tensor:
    if boxes is None or classes is None or confidences is None:
        return cells
    return torch.cat([cells, torch.cat([boxes, classes[..., None], confidences[..., None]], -1)[..., None, :]], -1)


def pack(features: "Features") -> Tensor:
    own = join(**vars(features))
    return (
        torch.cat([part.flatten() for part in (own, *map(pack, features.others))])[None, None]
        if features.others
        else own
    )


def stack(photos: Sequence["Features"]) -> Tensor:
    return torch.stack([pack(features) for features in photos])


def unpack(grid: Tensor, like: "Features") -> "Features":
    """`like` is any features of the same encoder."""
    if like.others:
        parts = [dataclasses.replace(like, others=()), *like.others]
        pieces = grid.flatten().split([pack(part).numel() for part in parts])
        first, *others = (unpack(piece.view_as(pack(part)), part) for piece, part in zip(pieces, parts, strict=True))
        return dataclasses.replace(first, others=tuple(others))
    if like.boxes is None:
        return dataclasses.replace(like, cells=grid, whole=None)
    facts = {"boxes": grid[:, 0, -REGION_FACTS:-2], "classes": grid[:, 0, -2], "confidences": grid[:, 0, -1]}
    return dataclasses.replace(like, cells=grid[..., :-REGION_FACTS], **facts)  # type: ignore[arg-type]


def as_features(photos: Iterable["Features | Tensor"], like: "Features") -> list["Features"]:
    return [unpack(one, like) if isinstance(one, Tensor) else one for one in photos]


class RegionCells(nn.Module):
    """Drops each region's box, class and confidence."""

    def forward(self, regions: Tensor) -> Tensor:
        return regions[..., :-REGION_FACTS]


def region_boxes(regions: Tensor) -> Tensor:
    return regions[:, 0, -REGION_FACTS:-2].float().cpu()
