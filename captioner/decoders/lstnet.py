"""LSTNet, the Locality-Sensitive Transformer Network (Ma et al. 2023). It gives the encoder a sense of neighbourhood.

LSA, locality-sensitive attention, reweighs each layer's cells by their neighbours: A + A ⊙ σ(MS₂(ReLU(MS₁(A)))).
LSF, locality-sensitive fusion, shifts the first two layers' grids by one cell and adds them to the third.

Departures from the authors' code, which discards LSA's result: LSA follows the paper's figure, with no batch norm
between the two convolutions of a branch, so that folding is exact on the border too. Residuals are single, and the
shifts do not overwrite their source. Row and column each get half of the position code, so (r, c) differs from (c, r).
"""

import dataclasses
import math
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.decoders.base import Fraction, State
from captioner.decoders.probe import probe
from captioner.decoders.statistics import BatchNorm
from captioner.decoders.transformer import Attention, FeedForward, TransformerConfig, TransformerDecoder, sinusoids
from captioner.support.errors import OptionError

_UP, _DOWN, _LEFT, _RIGHT = (-1, 0), (1, 0), (0, -1), (0, 1)
_SHIFTS = ((_UP, _DOWN, _LEFT, _RIGHT), (_LEFT, _RIGHT, _UP, _DOWN))  # for each layer, whence each quarter comes


@dataclasses.dataclass(frozen=True)
class LstNetConfig(TransformerConfig):
    attention_dropout: Fraction = 0.1
    lsa: bool = True
    lsa_groups: PositiveInt = 1  # above 1, LSA's convolutions are grouped and that much cheaper
    lsf_weight: NonNegativeFloat = 0.2  # λ; 0 is no LSF
    lsf_shift: Annotated[int, Field(ge=1, le=64)] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.lsa_groups or (self.lsf_weight and self.encoder_layers != 3):
            raise ValueError("width must be a multiple of lsa_groups, and LSF needs three encoder layers")


class MultiScale(nn.Module):
    """MS(x) = BN(x) + BN(1×1 x) + BN(3×3 1×1 x) in training. Otherwise one 3×3 convolution that equals it."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        self.point, self.before, self.around = (
            nn.Conv2d(width, width, size, padding=size // 2, groups=groups, bias=False) for size in (1, 1, 3)
        )
        self.norms = nn.ModuleList(BatchNorm(width) for _ in range(3))
        self._folded: tuple[object, Tensor, Tensor] | None = None

    def forward(self, grid: Tensor) -> Tensor:
        if self.training:
            return self.branches(grid)
        tensors = *self.parameters(), *self.buffers()
        state = [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors]
        if (folded := self._folded) is None or folded[0] != state:
            with torch.inference_mode(False):  # The kernel may later serve a pass with gradients.
                folded = self._folded = (state, *self.fold())
        return F.conv2d(grid, *folded[1:], padding=1, groups=self.groups)

    def branches(self, grid: Tensor) -> Tensor:
        outputs = grid, self.point(grid), self.around(self.before(grid))
        return torch.stack([norm(output) for norm, output in zip(self.norms, outputs, strict=True)]).sum(0)

    @torch.no_grad()
    def fold(self) -> tuple[Tensor, Tensor]:
        """The kernel and the bias."""
        width, inner = self.point.weight.shape[:2]
        identity = torch.eye(inner).to(self.point.weight).repeat(self.groups, 1)[..., None, None]
        around, before = (conv.weight.unflatten(0, (self.groups, inner)) for conv in (self.around, self.before))
        with torch.autocast(around.device.type, enabled=False):
            chained = torch.einsum("gomuv,gmi->goiuv", around, before[..., 0, 0]).flatten(0, 1)
        kernels = F.pad(identity, (1, 1, 1, 1)), F.pad(self.point.weight, (1, 1, 1, 1)), chained
        kernel, bias = torch.zeros_like(chained), chained.new_zeros(width)
        norms: Any = self.norms
        for norm, branch in zip(norms, kernels, strict=True):
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            kernel += scale[:, None, None, None] * branch
            bias += norm.bias - scale * norm.running_mean
        return kernel, bias


class LocalitySensitiveLayer(nn.Module):
    def __init__(self, config: LstNetConfig) -> None:
        super().__init__()
        self.attention, self.feed_forward = Attention(config), FeedForward(config)
        scales = [MultiScale(config.width, config.lsa_groups) for _ in range(2 * config.lsa)]
        self.lsa = nn.Sequential(scales[0], nn.ReLU(), scales[1], nn.Sigmoid()) if config.lsa else None

    def forward(self, cells: Tensor, geometry: Tensor) -> Tensor:
        cells = self.attention(cells, geometry)
        if self.lsa is not None:
            cells = cells + cells * probe("locality", self.lsa(_as_grid(cells)).flatten(2).mT)
        return self.feed_forward(cells)


class LocalitySensitiveFusion(nn.Module):
    def __init__(self, config: LstNetConfig) -> None:
        super().__init__()
        self._weight, self._shift, wide = config.lsf_weight, config.lsf_shift, 3 * config.width
        self.mix = nn.Sequential(
            *(nn.Linear(wide, wide, bias=False), BatchNorm(wide), nn.ReLU()),
            *(nn.Linear(wide, config.width, bias=False), BatchNorm(config.width)),
        )

    def forward(self, levels: list[Tensor]) -> Tensor:
        shifted = [shift_quarters(level, sources, self._shift) for level, sources in zip(levels, _SHIFTS, strict=False)]
        fused = self.mix(torch.cat([*shifted, levels[-1]], -1).flatten(0, 1))
        return levels[-1] + self._weight * fused.view_as(levels[-1])


class LstNetDecoder(TransformerDecoder):
    architecture = "lstnet"
    config_type = LstNetConfig
    needs_grid = True

    def __init__(self, config: LstNetConfig, feature_size: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_size, vocabulary_size)
        self.geometry = nn.Linear(64, config.heads)
        nn.init.ones_(self.geometry.bias)  # At 0, half of all pairs would start out unable to see each other.
        self.lsf = LocalitySensitiveFusion(config) if config.lsf_weight else None

    def start_within(self, features: Tensor, visible: Tensor) -> State:
        """The encoder layers need the whole grid, so the other cells take the visible ones' mean."""
        state = self.start(features.where(visible[:, None], features[:, visible].mean(1, keepdim=True)))
        return State(tuple(part[..., visible, :] for part in state.memory), state.carry)

    def _make_encoder_layer(self) -> nn.Module:
        return LocalitySensitiveLayer(self.config)

    def _encode(self, features: Tensor) -> list[Tensor]:
        places = _places(features)
        half = features.shape[-1] // 2
        code = torch.cat([sinusoids(places[:, 0], half), sinusoids(places[:, 1], features.shape[-1] - half)], -1)
        levels = self._every_level(features + code, self._relative_bias(places))
        return [levels[-1] if self.lsf is None else self.lsf(levels)]

    def _relative_bias(self, places: Tensor) -> Tensor:
        """[heads, L, L]. Of the four measures of a pair, the two that compare sizes are 0 on a grid."""
        distances = (places / 2).clamp_min(1e-3).log()  # The offsets that two cells can have are just the places.
        rates = 100 / 1000 ** (torch.arange(8, device=places.device) / 8)
        angles = (F.pad(distances, (0, 2))[..., None] * rates).flatten(-2)
        by_offset = self.geometry(torch.cat([angles.sin(), angles.cos()], -1)).clamp_min(1e-6).log().T
        rows, columns = (places[:, None] - places).abs().unbind(-1)
        offsets = rows * math.isqrt(len(places)) + columns
        return by_offset.index_select(1, offsets.flatten()).unflatten(1, offsets.shape)


def shift_quarters(cells: Tensor, sources: tuple[tuple[int, int], ...], distance: int) -> Tensor:
    """Each quarter of the channels comes from one neighbour. A cell that lacks that neighbour keeps its own."""
    places, side, quarters = _places(cells), math.isqrt(cells.shape[1]), []
    for quarter, source in zip(cells.chunk(4, -1), sources, strict=True):
        moved = places + distance * places.new_tensor(source)
        moved = torch.where(((moved >= 0) & (moved < side)).all(1, keepdim=True), moved, places)
        quarters.append(quarter.index_select(1, moved[:, 0] * side + moved[:, 1]))
    return torch.cat(quarters, -1)


def _places(cells: Tensor) -> Tensor:
    """[L, 2]: each cell's row and column."""
    side = math.isqrt(cells.shape[1])
    if side * side != cells.shape[1]:
        raise OptionError(f"LSTNet needs a square grid, and this encoder gives {cells.shape[1]} cells.")
    return torch.cartesian_prod(*[torch.arange(side, device=cells.device)] * 2)


def _as_grid(cells: Tensor) -> Tensor:
    return cells.mT.unflatten(2, (math.isqrt(cells.shape[1]), -1))
