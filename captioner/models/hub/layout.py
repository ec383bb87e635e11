"""Which of a photo's tokens stands for which place. No model says so, and a wrong guess would draw wrong maps."""

import dataclasses
import functools
import itertools
import statistics
from collections.abc import Callable, Iterator

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from captioner.models.hub.framing import Size, grid_of
from captioner.models.hub.maps import blots

_MOST_CLASS_TOKENS = 5
_CORNERS, _ENOUGH_TOKENS = [(True, False), (False, True), (False, False), (True, True)], 64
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
        if 0 <= (extra := count - rows * columns) <= min(_MOST_CLASS_TOKENS, rows) and rows > 1:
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
    before, changes = see(picture), {}
    # Rows that were taken for columns would put the first elsewhere. A few tokens may fit one corner by chance.
    for right, low in _CORNERS if len(before) < _ENOUGH_TOKENS else _CORNERS[:1]:
        left, top = right * size[0] // 2, low * size[1] // 2
        box = left, top, left + size[0] // 2, top + size[1] // 2
        (painted := picture.copy()).paste(other.crop(box), box[:2])
        changes[right, low] = 1 - F.cosine_similarity(before, see(painted), dim=-1).cpu()
    agreements = {
        layout: statistics.mean(_agreement(layout, change, *corner) for corner, change in changes.items())
        for layout in layouts(len(before))
    }
    best = max(agreements, key=agreements.__getitem__, default=None)
    return best if best is not None and agreements[best] >= _LEAST_AGREEMENT else None


def _agreement(layout: Layout, change: Tensor, right: bool, low: bool) -> float:
    """How often a cell within the corner has changed more than one outside it, in the view where that is rarest."""
    # How far each row and column lies toward the corner. One in the very middle counts for neither side.
    down = (torch.arange(layout.rows) - (layout.rows - 1) / 2)[:, None] * (1 if low else -1)
    across = (torch.arange(layout.columns) - (layout.columns - 1) / 2) * (1 if right else -1)
    inside, outside = ((down > 0) & (across > 0)).flatten(), ((down < 0) | (across < 0)).flatten()
    views = change[torch.tensor(layout.cells)]
    return float((views[:, inside, None] > views[:, None, outside]).float().mean((1, 2)).nan_to_num().min())
