"""One map for each word, from hundreds of heads. docs/other-models.md has the measurements.

The plain mean of the heads shows mostly their habits: places that they favour in every photo. So each head is divided
by its own mean map over a few pictures that show nothing. That needs no boxes and no training, and so serves any model.

A model looks at a thing most sharply once it has named it, so a word's map comes from the step after its own.
"""

import math
import random

import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional as F

NOTE = (
    "the map is its attention just after it wrote the word. Each head's habit, the places that it favours in every "
    "photo, is divided out. The heads are then averaged, the middle layers counting most, and the contrast is raised. "
    "Raw attention is the plain mean of all heads as the word was chosen."
)
SENTENCE = "A man and a dog are next to a table with a cup in the street."  # read on the empty pictures
DRAWN, _SIDE, _BLOTS = 2, 256, 600
_BLUR = 0.09  # the Gaussian's σ, as a share of the photo's side


def blots(seed: int) -> Image.Image:
    """A picture of nothing: a heap of blots, whose sizes are spread as those of the things in photos are."""
    picture, chance = Image.new("RGB", (_SIDE, _SIDE)), random.Random(seed)
    draw = ImageDraw.Draw(picture)
    for _ in range(_BLOTS):
        x, y, size = chance.uniform(0, _SIDE), chance.uniform(0, _SIDE), min(5 / chance.random() ** 0.7, 70)
        grey, blot = chance.randrange(30, 220), draw.ellipse if chance.random() < 0.5 else draw.rectangle
        blot((x - size, y - size, x + size, y + size), tuple(grey + chance.randrange(-35, 35) for _ in range(3)))
    return picture


def habits_of(weights: Tensor) -> Tensor:
    """[layers, heads, L], from weights on a grey photo and the empty pictures [pictures, steps, layers, heads, L]."""
    grey, *drawn = _scaled(weights).mean(1)
    habits = grey + torch.stack(drawn).mean(0)
    return habits.where(habits > 0, 2 / habits.shape[-1]).clamp_min(1e-12)  # A sliding window may have missed a cell.


def resized(habits: Tensor, rows: int, columns: int) -> Tensor:
    """For a grid of another shape. Heads favour the corners, so those stay corners."""
    if habits.shape[2:] == (rows, columns):
        return habits
    return F.interpolate(habits, (rows, columns), mode="bilinear", align_corners=True)


def sharpened(shown: Tensor) -> Tensor:
    """Maps [..., L] in the same order of cells. After the root and the smoothing, they would light the whole photo."""
    floor = shown.where(shown > 0, 1).amin(-1, True) * (1 - 1e-3)  # An even map stays even, and hidden cells at 0.
    return _scaled(_scaled((shown - floor).clamp_min(0)) ** 3)


def plain(weights: Tensor) -> Tensor:
    """[..., L], from [..., layers, heads, L]."""
    return _scaled(weights.mean((-3, -2)))


def corrected(weights: Tensor, habits: Tensor) -> Tensor:
    """[..., L], from [..., layers, heads, L] and habits [layers, heads, rows, columns]. A hidden cell stays at 0."""
    layers, _, rows, columns = habits.shape
    middle = ((torch.arange(layers, device=weights.device) + 0.5) / layers * math.pi).sin().square()
    roots = (weights / habits.flatten(2)).sqrt()  # The root keeps a few sharp heads from deciding.
    mean = middle @ _scaled(roots).mean(-2)
    down, across = (_blur(side, _BLUR * math.sqrt(rows * columns), weights.device) for side in (rows, columns))
    smooth = (down @ mean.unflatten(-1, (rows, columns)) @ across.T).flatten(-2)
    return _scaled(smooth * (mean > 0))


def _blur(side: int, spread: float, device: torch.device) -> Tensor:
    places = torch.arange(side, device=device)
    return _scaled((-(((places - places[:, None]) / spread) ** 2) / 2).exp())


def _scaled(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp_min(1e-30)
