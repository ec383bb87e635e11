"""A linear map from one encoder's features to those that a decoder was trained on. `training.adapt` fits it."""

import dataclasses

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.encoders import GridSide


@dataclasses.dataclass(frozen=True)
class AdapterConfig:
    source: str  # the encoder that the decoder was trained on
    input_size: PositiveInt  # the width of the new encoder's cells
    rows: GridSide  # the decoder's grid
    columns: GridSide
    photos: PositiveInt  # how many it was fitted on


class Adapter(nn.Module):
    """Predicts each old cell in three parts: its layer-normed direction, the log of its spread, and its mean."""

    def __init__(self, config: AdapterConfig, feature_size: int) -> None:
        super().__init__()
        self.config = config
        self.linear = nn.Linear(2 * config.input_size + 1, feature_size + 2)
        self.requires_grad_(False)

    def forward(self, grids: Tensor) -> Tensor:
        """[B, any rows, any columns, input_size] → [B, rows, columns, feature_size]"""
        cells = self._cells(grids)
        of_cell, of_mean = self.linear.weight.split(cells.shape[-1], 1)  # A photo's mean cell is mapped just once.
        parts = F.linear(cells, of_cell) + F.linear(
            cells[..., :-1].mean((1, 2), keepdim=True), of_mean, self.linear.bias
        )
        return self.rebuild(parts.float())

    @staticmethod
    def rebuild(parts: Tensor) -> Tensor:
        """The reverse of `targets`."""
        direction, log_spread, mean = parts[..., :-2], parts[..., -2:-1], parts[..., -1:]
        # Regression shrinks what it is unsure of, so the direction gets its full length back.
        return (F.layer_norm(direction, direction.shape[-1:]) + mean) * log_spread.exp()

    def inputs(self, grids: Tensor) -> Tensor:
        """Each cell on the decoder's grid, then the log of its norm, then the mean cell of its photo."""
        cells = self._cells(grids)
        return torch.cat([cells, cells[..., :-1].mean((1, 2), keepdim=True).expand_as(cells[..., :-1])], -1)

    def _cells(self, grids: Tensor) -> Tensor:
        grids = grids.float()  # Not every device resizes in bf16.
        roots = grids.sign() * grids.abs().clamp_min(1e-12).sqrt()  # They tame the few large channels.
        log_norm = grids.norm(dim=-1, keepdim=True).clamp_min(1e-3).log()
        cells = torch.cat([F.layer_norm(roots, grids.shape[-1:]), log_norm], -1)
        size = self.config.rows, self.config.columns
        if cells.shape[1:3] != size:
            cells = F.interpolate(cells.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)
        return cells

    @staticmethod
    def targets(grids: Tensor) -> Tensor:
        """The three parts of the old encoder's cells."""
        variance, mean = torch.var_mean(grids, -1, correction=0, keepdim=True)
        spread = (variance + 1e-5).sqrt()
        return torch.cat([(grids - mean) / spread, spread.log(), mean / spread], -1)
