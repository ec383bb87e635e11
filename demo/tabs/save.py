"""Save: the page draws every picture itself. It only lacks a way to write a GIF, and figures with text."""

import base64
import contextlib
import io
from collections.abc import Iterator
from typing import Annotated, Literal

from PIL import Image
from pydantic import BaseModel, Field

from captioner import OptionError
from captioner.output import figures
from captioner.request import MAX_LENGTH
from demo.limits import ANIMATION_PIXELS, Text
from demo.questions import Answer, Context, Question
from demo.studio import data_url

_WORD_MS, _GLIDE_MS = 850, 90
# The two lines, the ink and the paper. The lines cover too few pixels to earn a colour of their own.
_MARKS = bytes.fromhex("5eead4 fcd34d 1c1917 ffffff")
Kind = Literal["pdf", "svg"]


class _Group(BaseModel):
    title: Text
    tiles: Annotated[list[tuple[Text, str]], Field(min_length=1, max_length=2 * MAX_LENGTH)]  # a label and a JPEG


def animation(
    context: Context,
    frames: Annotated[list[str], Field(min_length=1, max_length=2 * MAX_LENGTH + 1)],
    glide: Annotated[int, Field(ge=0, le=5)] = 0,
) -> Answer:
    """From JPEGs of one size, each as a data: URL. Between two words' frames lie `glide` brief ones."""
    with _readable():
        images = list(map(_jpeg, frames))
        if (
            len({image.size for image in images}) > 1
            or len(images) * images[0].width * images[0].height > ANIMATION_PIXELS
        ):
            raise OptionError(f"An animation's frames have one size, and {ANIMATION_PIXELS:,} pixels in all at most.")
        reduced = []
        for at, image in enumerate(images):
            context.progress(at / len(images))
            palette = image.reduce(4).quantize(256 - len(_MARKS) // 3, Image.Quantize.MEDIANCUT)
            palette.putpalette([*_MARKS, *(palette.getpalette() or ())])
            reduced.append(image.quantize(palette=palette))
            image.close()
    durations = [_GLIDE_MS if at % (glide + 1) else _WORD_MS - glide * _GLIDE_MS for at in range(len(reduced))]
    reduced[0].save(file := io.BytesIO(), "GIF", save_all=True, append_images=reduced[1:], duration=durations, loop=0)
    return {"url": data_url(file.getvalue(), "image/gif")}


def figure(context: Context, kind: Kind, groups: Annotated[list[_Group], Field(min_length=1, max_length=3)]) -> Answer:
    with _readable():
        drawn = [
            (group.title, [label for label, _ in group.tiles], [_jpeg(url) for _, url in group.tiles])
            for group in groups
        ]
        if sum(view.width * view.height for _, _, views in drawn for view in views) > ANIMATION_PIXELS:
            raise OptionError(f"A figure's pictures have {ANIMATION_PIXELS:,} pixels in all at most.")
        return figure_value(figures.tiles(drawn, kind), kind)


def figure_value(content: bytes, kind: Kind) -> Answer:
    return {"url": data_url(content, "application/pdf" if kind == "pdf" else "image/svg+xml")}


def _jpeg(url: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])), formats=["JPEG"])


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OptionError:
        raise
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise OptionError("A frame of the animation or the figure cannot be read.") from error


QUESTIONS = {"animation": Question(animation, "slow"), "figure": Question(figure, "slow")}
