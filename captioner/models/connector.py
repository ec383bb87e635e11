"""Between an encoder and a decoder: from `Features` to the cells that are read, and from attention to maps."""

import abc
import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from captioner.decoders.base import NO_HINTS, Hints, InferenceDecoder
from captioner.encoders import Features, ImageEncoder
from captioner.encoders.adapter import Adapter
from captioner.encoders.regions import spread_over_grid
from captioner.request import Request
from captioner.search.painting import visible_cells


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Where a decoder's cells lie on the photo."""

    shape: tuple[int, int]
    boxes: Tensor | None  # [regions, 4], if the cells are a detector's regions

    @classmethod
    def of(cls, features: Features) -> "Grid":
        rows, columns, _ = features.cells.shape
        return cls((rows, columns), None if features.boxes is None else features.boxes.cpu())

    def maps(self, weights: Tensor) -> Tensor:
        """From weights [..., L] on the cells to maps [..., rows, columns] over the photo."""
        return weights.unflatten(-1, self.shape) if self.boxes is None else spread_over_grid(weights, self.boxes)

    def visible(self, request: Request) -> Tensor | None:
        """[L]: the cells that may be read. None if nothing is painted."""
        return visible_cells(request.focus, request.hide, self.shape, self.boxes) if request.is_painted else None


class Connector(abc.ABC):
    @abc.abstractmethod
    def cells(self, photos: Sequence[Features]) -> Tensor:
        """[B, L, D], for the decoder's `start`."""

    @abc.abstractmethod
    def grid(self, features: Features) -> Grid: ...

    @abc.abstractmethod
    def condition(
        self, decoder: InferenceDecoder, photos: Sequence[Features], request: Request, hints: Hints = NO_HINTS
    ) -> InferenceDecoder:
        """The decoder that goes with these photos' `cells`, and reads only what the request lets it."""


class FeatureConnector(Connector):
    """Hands on one encoder's cells, through an adapter if the decoder learned on another encoder."""

    def __init__(self, encoder: ImageEncoder, adapter: Adapter | None = None) -> None:
        self._encoder = encoder
        self._adapter = nn.Identity() if adapter is None else adapter.to(encoder.device)
        self._shape = None if adapter is None else (adapter.config.rows, adapter.config.columns)

    def cells(self, photos: Sequence[Features]) -> Tensor:
        grids = torch.stack([features.cells for features in photos]).to(self._encoder.device)
        return self._adapter(grids).flatten(1, 2)

    def grid(self, features: Features) -> Grid:
        grid = Grid.of(features)
        return grid if self._shape is None else Grid(self._shape, grid.boxes)

    def condition(
        self, decoder: InferenceDecoder, photos: Sequence[Features], request: Request, hints: Hints = NO_HINTS
    ) -> InferenceDecoder:
        vectors = [pooled_under(request, self._encoder, features) for features in photos]
        if present := [vector for vector in vectors if vector is not None]:
            hints = dataclasses.replace(hints, pooled=torch.stack(present))
        if sizes := [features.size for features in photos if features.size is not None]:
            hints = dataclasses.replace(hints, size=torch.stack(sizes).cpu())
        decoder, visible = decoder.given(hints.to(self._encoder.device)), self.grid(photos[0]).visible(request)
        return decoder if visible is None else decoder.within(visible.to(self._encoder.device))


def pooled_under(request: Request, encoder: ImageEncoder, features: Features) -> Tensor | None:
    """Under a mask the photo's vector is pooled from the visible cells, or it would give the others away."""
    visible = None if features.pooled is None else Grid.of(features).visible(request)
    if visible is None or visible.all():
        return features.pooled
    pooled = encoder.pool(features.cells.flatten(0, 1)[None, visible])
    return features.pooled if pooled is None else pooled[0]
