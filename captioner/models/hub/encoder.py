"""A Hub captioner's vision tower, as an `ImageEncoder`."""

import dataclasses
import math
from collections.abc import Sequence

import torch
from PIL import Image

from captioner.encoders import EncoderConfig, Features, ImageEncoder
from captioner.encoders.base import GREY
from captioner.models.hub.families import Family
from captioner.photo import thumbnail
from captioner.support.errors import ModelError

_MOST_CLASS_TOKENS = 5


class HubEncoder(ImageEncoder):
    """The cells are the tokens that the language part reads. Any class tokens before them are `Features.pooled`."""

    def __init__(self, family: Family, name: str, revision: str) -> None:
        self._family, self.device, grey = family, family.network.device, Image.new("RGB", (64, 48), GREY)
        *_, height, width = family.pixels([grey])["pixel_values"].shape
        if height != width:
            raise ModelError(f"it reads photos at {width}×{height} pixels, and captioner lays its maps over squares.")
        self.config = EncoderConfig(name, revision, size=width)
        self.precision = str(family.network.dtype)
        self.blank = dataclasses.replace(self.encode([grey])[0], source=None)

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        pixels = self._family.pixels(images)["pixel_values"].to(self.device, self._family.network.dtype)
        tokens = self._family.see(pixels).float()
        side = math.isqrt(count := tokens.shape[1])
        if (extra := count - side**2) > _MOST_CLASS_TOKENS:
            raise ModelError(f"its {count} tokens of a photo form no square grid.")
        return [
            Features(
                self.config,
                cells=row[extra:].unflatten(0, (side, side)),
                pooled=row[:extra] if extra else None,
                source=thumbnail(image),  # A tuned model that names things shares these features.
            )
            for row, image in zip(tokens, images, strict=True)
        ]
