"""A caption's attention as pictures to keep: an animation, and the paper's word-by-word grid."""

import io
import itertools
import math
import textwrap
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from captioner.language.text import goes_by_character
from captioner.output import figures
from captioner.output.fonts import font_for, runs_leftward
from captioner.output.outline import MARKER, lit, outlined
from captioner.photo import Photo, load_photo
from captioner.support.errors import OptionError

_INK, _PAPER = "#1c1917", "#ffffff"
_WORD_MS, _FADE_MS = 700, 70
_FRAME_SIDE, _TILE_SIDE, _TILES_ACROSS, _MARGIN = 480, 240, 5, 12


class Drawable(Protocol):
    """What a picture needs of a `Caption`."""

    @property
    def words(self) -> list[str]: ...
    @property
    def probabilities(self) -> NDArray[np.float32]: ...
    @property
    def attention(self) -> NDArray[np.float32] | None: ...
    @property
    def photo(self) -> Image.Image | None: ...
    def outlines(self) -> list[list[list[float]]] | None: ...


def animation(caption: Drawable, photo: Photo | None = None) -> bytes:
    """A looping GIF. `photo` takes the place of the caption's own small copy."""
    views = _views(caption, photo, _FRAME_SIDE)
    width, fonts = max(views[0].width, _FRAME_SIDE * 2 // 3), [font_for(word, 19) for word in caption.words]
    labels = [
        (_shortened(word, font, width - 2 * _MARGIN), font) for word, font in zip(caption.words, fonts, strict=True)
    ]
    places, left, top = [], float(_MARGIN), views[0].height + _MARGIN
    for label, font in labels:
        if left > _MARGIN and left + font.getlength(label) > width - _MARGIN:
            left, top = _MARGIN, top + 30
        places.append((width - left - font.getlength(label) if runs_leftward("".join(caption.words)) else left, top))
        left += font.getlength(label if goes_by_character(label) else f"{label} ") + 3

    def frame(view: Image.Image, marked: int) -> Image.Image:
        page = Image.new("RGB", (width, top + 24 + _MARGIN), _PAPER)
        page.paste(view, ((width - view.width) // 2, 0))
        draw = ImageDraw.Draw(page)
        for at, ((label, font), (x, y)) in enumerate(zip(labels, places, strict=True)):
            if at == marked:
                draw.rounded_rectangle((x - 4, y - 2, x + font.getlength(label) + 4, y + 25), 5, MARKER)
            draw.text((x, y), label, _INK, font)
        return page.quantize(method=Image.Quantize.FASTOCTREE)

    frames = [frame(views[0], -1)]
    for at, (before, view) in enumerate(itertools.pairwise(views)):
        if at and caption.attention is not None and caption.outlines() is None:
            between = outlined(views[0], caption.attention[at - 1 : at + 1].mean(0))
        else:
            between = Image.blend(before, view, 0.5)
        frames += [frame(between, at), frame(view, at)]
    durations = [_WORD_MS, *[_FADE_MS, _WORD_MS] * len(labels)]
    return _encoded(frames[0], "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def word_grid(caption: Drawable, photo: Photo | None = None) -> bytes:
    """A PNG: the photo, then one tile for each word with its probability."""
    views = _views(caption, photo, _TILE_SIDE)
    width, height = max(views[0].width, _TILE_SIDE * 2 // 3) + _MARGIN, views[0].height + 26 + _MARGIN
    across = math.ceil(len(views) / math.ceil(len(views) / _TILES_ACROSS))
    page = Image.new("RGB", (_MARGIN + across * width, _MARGIN + math.ceil(len(views) / across) * height), _PAPER)
    draw = ImageDraw.Draw(page)
    for at, view in enumerate(views):
        left, top = _MARGIN + at % across * width, _MARGIN + at // across * height
        if at:
            font = font_for(word := caption.words[at - 1], 16)
            draw.text((left, top), label := _shortened(word, font, width - 70), _INK, font)
            chance = f" ({caption.probabilities[at - 1]:.2f})"
            draw.text((left + font.getlength(label), top), chance, _INK, font_for(chance, 16))
        page.paste(view, (left, top + 24))
    return _encoded(page, "PNG")


def word_figure(caption: Drawable, kind: str, photo: Photo | None = None) -> bytes:
    """The same grid for a paper."""
    labels = [f"{word} ({chance:.2f})" for word, chance in zip(caption.words, caption.probabilities, strict=True)]
    return figures.tiles([("", ["", *labels], _views(caption, photo, figures.TILE_PIXELS))], kind)


def captioned(photo: Photo, text: str) -> Image.Image:
    """A small copy with the text under it."""
    view, lines = _fitted(load_photo(photo), _TILE_SIDE), textwrap.wrap(_one_line(text), 30, max_lines=4)
    page = Image.new("RGB", (_TILE_SIDE, view.height + 76), _PAPER)
    page.paste(view, ((_TILE_SIDE - view.width) // 2, 0))
    ImageDraw.Draw(page).text((4, view.height + 4), "\n".join(lines), _INK, font_for(text, 13))
    return page


def _views(caption: Drawable, photo: Photo | None, side: int) -> list[Image.Image]:
    """The bare photo, then the photo with each word's outline."""
    if (source := caption.photo if photo is None else photo) is None:
        raise OptionError("This caption keeps no copy of its photo, so pass the photo too.")
    image = _fitted(load_photo(source), side)
    if caption.attention is None:
        return [image] * (len(caption.words) + 1)
    if (outlines := caption.outlines()) is not None:
        return [image, *(_boxed(image, boxes) for boxes in outlines)]
    return [image, *under_maps(image, caption.attention, side)]


def under_maps(photo: Image.Image, maps: NDArray, side: int) -> list[Image.Image]:
    """The photo with an outline, for each of the maps [maps, rows, columns]."""
    image = _fitted(photo, side)
    return [outlined(image, weights) for weights in maps]


def _fitted(image: Image.Image, side: int) -> Image.Image:
    scale = side / max(image.size)
    return image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))


def _boxed(image: Image.Image, boxes: list[list[float]]) -> Image.Image:
    corners = (np.array(boxes)[:, :4] * (*image.size, *image.size)).round().astype(int).tolist()
    field = np.zeros((image.height, image.width))
    for (left, top, right, bottom), box in reversed(list(zip(corners, boxes, strict=True))):  # the strongest last
        field[top:bottom, left:right] = box[4]
    view = lit(image, field / max(field.max(), 1e-9))
    ImageDraw.Draw(view).rectangle(corners[0], outline=MARKER, width=2)
    return view


def _one_line(text: str) -> str:
    """Pillow cannot lay out a paragraph separator, and a Hub captioner may write one."""
    return " ".join(text.split())


def _shortened(word: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    word = _one_line(word)[:60]
    while len(word) > 2 and font.getlength(word) > width:
        word = f"{word[:-2]}…"
    return word


def _encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
