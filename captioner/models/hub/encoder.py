"""A Hub captioner's vision tower, as an `ImageEncoder`."""

import dataclasses
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from captioner.encoders import EncoderConfig, Features, ImageEncoder
from captioner.encoders.base import GREY
from captioner.models.hub.family import Family
from captioner.models.hub.framing import MOST_CELLS, Frame, FreeFrame, Size
from captioner.models.hub.layout import Layout, plain_layout


class HubEncoder(ImageEncoder):
    """The cells are the tokens that the language part reads, and any that are in no cell are `Features.pooled`.

    Tokens that lie on no grid are one column.
    """

    def __init__(self, family: Family, frame: Frame, layout: Layout | None, name: str, revision: str) -> None:
        self._family, self.frame, self.device = family, frame, family.network.device
        self.config = EncoderConfig(name, revision, size=frame.size[0])
        self.precision, self.keeps_shape = str(family.network.dtype), isinstance(frame, FreeFrame)
        self.has_grid = layout is not None
        with torch.no_grad():
            tokens = family.see(grey := Image.new("RGB", frame.size, GREY))
        self._layout = layout or Layout(len(tokens), len(tokens), 1)
        self.blank = self._features(tokens, grey)

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return [self._features(self._family.see(image), image) for image in map(self.frame.fit, images)]

    def squash(self, image: Image.Image) -> Image.Image:
        return self.frame.fit(image)

    def layout(self, size: Size) -> Layout:
        return plain_layout(self.frame.count(size), size) if isinstance(self.frame, FreeFrame) else self._layout

    def size_of(self, size: Tensor | None) -> Size:
        """From `Features.size`."""
        return self.frame.size if size is None else (int(size[0]), int(size[1]))

    def blank_like(self, features: Features) -> Features:
        if not self.keeps_shape:
            return self.blank
        return self.encode([Image.new("RGB", self.size_of(features.size), GREY)])[0]

    def to_row(self, features: Features) -> Tensor:
        """Rows must all be of one length, so a photo that keeps its shape is padded to the most cells."""
        if self.keeps_shape:
            cells = features.cells.flatten(0, 1)
            features = dataclasses.replace(features, cells=F.pad(cells, (0, 0, 0, MOST_CELLS - len(cells))))
        return super().to_row(features)

    def from_row(self, row: Tensor) -> Features:
        """A stack of such rows stays padded, as one column."""
        if not self.keeps_shape:
            return super().from_row(row)
        cells, size = row[..., :-2].float().unflatten(-1, (MOST_CELLS, 1, -1)), row[..., -2:].float()
        if row.ndim == 1:
            layout = self.layout(self.size_of(size))
            cells = cells[: layout.count].view(layout.rows, layout.columns, -1)
        return Features(self.config, cells, size=size)

    def _features(self, tokens: Tensor, image: Image.Image) -> Features:
        cells, others = self.layout(image.size).split(tokens)
        return Features(
            self.config,
            cells=cells,
            pooled=others,
            size=tokens.new_tensor(image.size) if self.keeps_shape else None,
        )
