"""Mirrored photos, as more training data."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from captioner.encoders import Features, ImageEncoder
from captioner.language.text import tokenize
from training.data import Example
from training.features.cache import FeatureCache

_SIDES = {"left", "right", "leftmost", "rightmost", "left-hand", "right-hand", "left-handed", "right-handed"}


class MirrorCache:
    """Gives each training photo's features as it is or mirrored, by a coin that depends on the step alone."""

    def __init__(self, plain: FeatureCache, training: Sequence[Example]) -> None:
        self._plain, self._mirrored = plain, FeatureCache(_MirrorEncoder(plain.encoder), plain.folder.parent)
        photos = [example.photo for example in training if may_mirror(example)]
        self._photos = set(photos) - self._mirrored.fill(photos).keys()

    def rows(self, examples: Sequence[Example], seed: int, step: int) -> Tensor:
        rows = []
        for example in examples:
            coin = np.random.default_rng([seed, step, int(self._plain.digests[example.photo][:8], 16)]).random()
            cache = self._mirrored if coin < 0.5 and example.photo in self._photos else self._plain
            rows.append(cache.rows([example.photo]))
        return torch.cat(rows)


def may_mirror(example: Example) -> bool:
    """Not if a caption names a side. Swapping the words would spoil "right next to" and "left on the table"."""
    return not any(_SIDES.intersection(tokenize(caption)) for caption in example.captions)


class _MirrorEncoder(ImageEncoder):
    def __init__(self, encoder: ImageEncoder) -> None:
        self._encoder, self.device, self.blank = encoder, encoder.device, encoder.blank
        self.config = dataclasses.replace(encoder.config, name=f"{encoder.config.name}-mirrored")
        self.precision = encoder.precision

    def to_row(self, features: Features) -> Tensor:
        return self._encoder.to_row(features)

    def squash(self, image: Image.Image) -> Image.Image:
        return self._encoder.squash(image)

    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return self._encoder.encode([ImageOps.mirror(image) for image in images])
