"""Attention as an outline around the places that hold half of it. The app's parts/field.js draws the same."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter

MARKER = "#fcd34d"
_SHARE = 0.5
_SOFT_EDGE = 0.25  # The light fades out over this share of the outline's level.
_INSIDE_LIGHT, _OUTSIDE_COLOUR, _OUTSIDE_LIGHT = 1.08, 0.35, 0.68


def outlined(image: Image.Image, weights: NDArray) -> Image.Image:
    """The map [rows, columns] lies over the whole image. Unlike brightness, an outline's size shows how sharp it is."""
    field = np.asarray(Image.fromarray(weights.astype(np.float32)).resize(image.size, Image.Resampling.BICUBIC)).clip(0)
    if not field.any():
        return lit(image, field)
    level = half_level(field)
    view = lit(image, (field / level - 1) / _SOFT_EDGE + 1)
    inside = Image.fromarray(np.pad(field >= level, 2).astype(np.uint8) * 255)
    grown, shrunk = (np.asarray(inside.filter(kind(3))) for kind in (ImageFilter.MaxFilter, ImageFilter.MinFilter))
    line = Image.fromarray((grown - shrunk)[2:-2, 2:-2]).filter(ImageFilter.SMOOTH)
    view.paste(MARKER, mask=line)
    return view


def half_level(field: NDArray) -> float:
    """The places that are at least this strong hold half of the field. A flat one lies inside as a whole."""
    ranked = np.sort(field, axis=None)[::-1].astype(float)
    totals = ranked.cumsum()
    return float(ranked[np.searchsorted(totals, _SHARE * totals[-1])]) * (1 - 1e-4)


def lit(image: Image.Image, light: NDArray) -> Image.Image:
    """Bright where `light` is 1 or more, and pale and dim where it is 0 or less."""
    inside = ImageEnhance.Brightness(image).enhance(_INSIDE_LIGHT)
    outside = ImageEnhance.Brightness(ImageEnhance.Color(image).enhance(_OUTSIDE_COLOUR)).enhance(_OUTSIDE_LIGHT)
    return Image.composite(inside, outside, Image.fromarray((255 * light.clip(0, 1)).astype(np.uint8)))
