"""How to hand a photo to a processor, so that the model sees all of it, once, with no crop, padding or tiles.

Processors have no common settings for that. So it is found by trying a few pictures on them.
"""

import dataclasses
import math
from collections.abc import Callable

from PIL import Image
from torch import Tensor

Size = tuple[int, int]  # width and height
MOST_CELLS = 576  # where the model leaves their number to the photo's size
_MOST_ASPECT, _LONGEST_SIDE, _USUAL_SIDE = 8, 2048, 448
_TRIED = (448, 448), (672, 336), (288, 864)


def grid_of(count: int, size: Size) -> tuple[int, int]:
    """The rows and columns of so many cells that are nearest in shape to a picture.

    A processor rounds each side to whole cells, and any other way to divide the count is farther off than that.
    """
    divisors = (rows for rows in range(1, count + 1) if not count % rows)
    rows = min(divisors, key=lambda rows: abs(math.log(count / rows**2 * size[1] / size[0])))
    return rows, count // rows


@dataclasses.dataclass(frozen=True)
class FixedFrame:
    """Every photo is squashed to one size."""

    size: Size
    squashes: bool  # The processor does that by itself.
    tiles: bool  # It would cut a larger picture into tiles.

    @classmethod
    def of(cls, process: Callable[[Image.Image], Tensor]) -> "FixedFrame":
        """`process` gives a picture's pixels as the model gets them."""
        pixels = process(Image.new("RGB", (64, 64)))
        size = (pixels.shape[-1], pixels.shape[-2]) if pixels.ndim > 3 else (_USUAL_SIDE, _USUAL_SIDE)
        ramp = Image.linear_gradient("L").rotate(90).convert("RGB")  # A crop or a padding changes it most.
        plain, wide, large = (process(ramp.resize((size[0] * x, size[1] * y))) for x, y in ((1, 1), (2, 1), (3, 3)))
        squashes = wide.shape == plain.shape and bool((wide - plain).abs().mean() < 0.05 * plain.std())
        return cls(size, squashes, large.shape != plain.shape)

    def fit(self, image: Image.Image) -> Image.Image:
        has_its_shape = image.width * self.size[1] == image.height * self.size[0]
        if not self.tiles and (self.squashes or has_its_shape):
            return image
        return image.resize(self.size, Image.Resampling.BICUBIC)


@dataclasses.dataclass(frozen=True)
class FreeFrame:
    """The photo keeps its shape, and is shrunk until it has at most `MOST_CELLS` cells."""

    count: Callable[[Size], int]  # the tokens of a picture of that size
    size: Size = _TRIED[1]  # of the pictures that it is tried on

    @classmethod
    def of(cls, count: Callable[[Size], int]) -> "FreeFrame | None":
        """None unless its tokens follow the picture's shape, as the cells of one grid do."""
        frame = cls(count)
        sizes = list(map(frame._fitting, _TRIED))
        counts = list(map(count, sizes))
        if len(set(counts)) == 1 or max(counts) > MOST_CELLS:
            return None
        for tokens, (width, height) in zip(counts, sizes, strict=True):
            rows, columns = grid_of(tokens, (width, height))
            if abs(math.log(columns / rows * height / width)) > math.log1p(1 / min(rows, columns)):
                return None
        return cls(count, sizes[1])

    def fit(self, image: Image.Image) -> Image.Image:
        return image.resize(self._fitting(image.size), Image.Resampling.BICUBIC)

    def _fitting(self, size: Size) -> Size:
        width, height = min(size[0], _MOST_ASPECT * size[1]), min(size[1], _MOST_ASPECT * size[0])
        scale = min(_LONGEST_SIDE / max(width, height), 1.0)
        while True:
            size = max(round(width * scale), 1), max(round(height * scale), 1)
            if (tokens := self.count(size)) <= MOST_CELLS or min(size) < _MOST_ASPECT:
                return size
            scale *= min(math.sqrt(MOST_CELLS / tokens), 0.97)


Frame = FixedFrame | FreeFrame
