"""Which of a photo's tokens stands for which place. No model says so, and a wrong guess would draw wrong maps."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from captioner.models.hub.framing import Size, grid_of
from captioner.models.hub.maps import blots

_MOST_CLASS_TOKENS = 5
_LEAST_AGREEMENT = 0.8  # 0.5 is chance.


@dataclasses.dataclass(frozen=True)
class View:
    """A grid among the tokens, row by row."""

    first: int
    row_end: int = 0  # tokens that only mark the end of a row


@dataclasses.dataclass(frozen=True)
class Layout:
    """Some models read two views of the one photo. Tokens that are in no view stand for the whole of it."""

    count: int
    rows: int
    columns: int
    views: tuple[View, ...] = (View(0),)

    @functools.cached_property
    def cells(self) -> list[list[int]]:
        """[views, L]: each cell's token."""
        places = list(itertools.product(range(self.rows), range(self.columns)))
        return [
            [view.first + row * (self.columns + view.row_end) + column for row, column in places] for view in self.views
        ]

    @functools.cached_property
    def others(self) -> list[int]:
        return sorted(set(range(self.count)).difference(*self.cells))

    def split(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """From [n, D]: the cells [rows, columns, views × D], and any other tokens [others, D]."""
        cells = torch.cat([tokens[view] for view in self.cells], -1).unflatten(0, (self.rows, self.columns))
        return cells, tokens[self.others] if self.others else None

    def join(self, cells: Tensor, others: Tensor | None) -> Tensor:
        """The reverse, for B photos: [B, n, D] from [B, L, views × D] and [B, others, D]."""
        parts = [*cells.chunk(len(self.views), -1), *([] if others is None else [others])]
        order = torch.tensor([*itertools.chain(*self.cells), *self.others], device=cells.device).argsort()
        return torch.cat(parts, 1)[:, order]


def possible_layouts(count: int, size: Size) -> Iterator[Layout]:
    """Those that would explain so many tokens for a picture of this size, the plainest first."""
    for rows in range(count, 0, -1):
        columns = round(rows * size[0] / size[1])
        if 0 <= (extra := count - rows * columns) <= _MOST_CLASS_TOKENS and rows > 1:
            yield from (Layout(count, rows, columns, (View(first),)) for first in dict.fromkeys([extra, 0]))
        if extra == rows > 1:
            yield Layout(count, rows, columns, (View(0, 1),))
        if extra == rows * (columns + 1) and rows > 1:
            yield Layout(count, rows, columns, (View(0), View(rows * columns, 1)))


def plain_layout(count: int, size: Size) -> Layout:
    return Layout(count, *grid_of(count, size))


def proven_layout(
    see: Callable[[Image.Image], Tensor], size: Size, layouts: Callable[[int], list[Layout]]
) -> Layout | None:
    """A corner of a picture is painted over. In the right layout, the tokens that change most lie in that corner.

    None if there is no such layout, as where the tokens are learned queries.
    """
    picture, other = (blots(seed).resize(size) for seed in (0, 1))
    before = see(picture)
    corner = size[0] // 2, 0, size[0], size[1] // 2  # Rows that were taken for columns would put it elsewhere.
    picture.paste(other.crop(corner), corner)
    change = 1 - F.cosine_similarity(before, see(picture), dim=-1).cpu()
    agreements = {layout: _agreement(layout, change) for layout in layouts(len(before))}
    best = max(agreements, key=agreements.__getitem__, default=None)
    return best if best is not None and agreements[best] >= _LEAST_AGREEMENT else None


def _agreement(layout: Layout, change: Tensor) -> float:
    """How often a cell within the corner has changed more than one outside it, in the view where that is rarest."""
    rows, columns = torch.arange(layout.rows)[:, None], torch.arange(layout.columns)
    inside = ((rows + 1 <= layout.rows / 2) & (columns >= layout.columns / 2)).flatten()
    outside = ((rows >= layout.rows / 2) | (columns + 1 <= layout.columns / 2)).flatten()
    views = change[torch.tensor(layout.cells)]
    return float((views[:, inside, None] > views[:, None, outside]).float().mean((1, 2)).nan_to_num().min())
