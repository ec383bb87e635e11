"""What sets a detector's regions apart from a grid."""

import torch
from torch import Tensor

_MAP_SIDE = 14


def spread_over_grid(weights: Tensor, boxes: Tensor) -> Tensor:
    """Weights [..., regions] as maps [..., rows, columns]. Each region's weight lies evenly over its box."""
    edges = torch.linspace(0, 1, _MAP_SIDE + 1)

    def shares(start: Tensor, end: Tensor) -> Tensor:
        start = start.clamp(0, 1 - 1e-3)
        end = torch.maximum(end, start + 1e-3)
        overlap = (torch.minimum(end[:, None], edges[1:]) - torch.maximum(start[:, None], edges[:-1])).clamp_min(0)
        return overlap / overlap.sum(1, keepdim=True)

    left, top, right, bottom = boxes.T
    return torch.einsum("...n,nr,nc->...rc", weights, shares(top, bottom), shares(left, right))
