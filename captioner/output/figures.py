"""Figures for a paper or a notebook, as PDF or SVG. Their words stay text, so they can be searched and restyled."""

import io
import itertools
import math
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from captioner.output.fonts import font_for
from captioner.support.errors import OptionError
from captioner.support.files import write_atomically

KINDS, TILE_PIXELS = ("pdf", "svg"), 400
_ACROSS, _TILE, _LINE, _GAP = 6, 1.15, 0.22, 0.06  # tiles, and then inches
_COLUMN, _ROW = 0.85, 0.3  # of the tree, in inches
_LABEL_WIDTH, _PLOT_WIDTH, _PLOT_HEIGHT = 1.5, 3.0, 1.2
_ACCENT, _GREY = "#b45309", "#78716c"
_MARKS = {"kept": ("o", _ACCENT), "finished": ("s", "#15803d"), "pruned": ("x", _GREY)}
_drawing = threading.Lock()  # Matplotlib's settings are global.


class Node(Protocol):
    """What a figure needs of a search tree's `Branch`."""

    @property
    def word(self) -> str: ...
    @property
    def step(self) -> int: ...
    @property
    def parent(self) -> int | None: ...
    @property
    def total(self) -> float: ...
    @property
    def fate(self) -> str: ...


class Saved:
    """A result that has a figure."""

    def export(self, kind: str) -> bytes:
        """Its figure, as "pdf" or "svg"."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """`export` to a file, whose ending chooses the kind."""
        save(path, self.export)


def bars(title: str, rows: Sequence[tuple[str, float]], unit: str, kind: str) -> bytes:
    """A labelled bar for each row, to the left where it is below 0."""
    least, most = min(0.0, *(value for _, value in rows)), max(1.0, *(value for _, value in rows))
    scale = _PLOT_WIDTH / (most - least)
    zero = _LABEL_WIDTH - least * scale

    def draw(axes: Any) -> None:
        _write(axes, 0, _LINE, title, 9)
        for at, (label, value) in enumerate(rows, 2):
            _write(axes, _LABEL_WIDTH - _GAP, at * _LINE + 0.04, _short(label), 8, ha="right")
            axes.barh(at * _LINE, value * scale, 0.6 * _LINE, zero, color=_ACCENT if value > 0 else _GREY)
            _write(
                axes,
                zero + max(value, 0) * scale + _GAP,
                at * _LINE + 0.04,
                f"{value:+.1f} {unit}".replace("-", "−"),
                8,
            )

    return _figure(_LABEL_WIDTH + _PLOT_WIDTH + 0.8, (len(rows) + 2) * _LINE, draw, kind)


def curve(title: str, probabilities: Sequence[float], ticks: Sequence[str], labels: Sequence[str], kind: str) -> bytes:
    """A column for each probability, with its tick below, and under that any label."""
    left, top, step = 0.4, 2 * _LINE, max(_PLOT_WIDTH / len(ticks), 0.18)
    bottom = top + _PLOT_HEIGHT

    def draw(axes: Any) -> None:
        _write(axes, 0, _LINE, title, 9)
        for height, mark in ((top, "100%"), (bottom, "0")):
            _write(axes, left - _GAP, height + 0.03, mark, 7, ha="right")
            axes.plot((left, left + step * len(ticks)), (height, height), color=_GREY, linewidth=0.4)
        for at, (probability, tick, label) in enumerate(
            itertools.zip_longest(probabilities, ticks, labels, fillvalue="")
        ):
            x = left + (at + 0.5) * step
            axes.bar(x, -float(probability) * _PLOT_HEIGHT, 0.8 * step, bottom, color=_ACCENT)
            _write(axes, x, bottom + 0.14, tick, 6, ha="center")
            _write(axes, x, bottom + _LINE, _short(label, 12), 7, ha="center", va="top", rotation=90)

    return _figure(left + step * len(ticks), bottom + _LINE + 0.8 * bool(labels), draw, kind)


def labelled(photo: Image.Image, labels: Sequence[tuple[float, float, str]], kind: str) -> bytes:
    """Words on a photo, each at a place from 0 to 1 across and down."""
    width, height = (1.5 * _PLOT_WIDTH * side / max(photo.size) for side in photo.size)
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}

    def draw(axes: Any) -> None:
        axes.imshow(photo, extent=(0, width, height, 0), interpolation="none", aspect="auto")
        for x, y, word in labels:
            _write(axes, x * width, y * height, _short(word, 12), 7, ha="center", va="center", bbox=box)

    return _figure(width, height, draw, kind)


def tiles(groups: Sequence[tuple[str, Sequence[str], Sequence[Image.Image]]], kind: str) -> bytes:
    """Each group is a title, and pictures with a label each."""
    across = min(_ACROSS, max(len(views) for _, _, views in groups))
    places, top = list[tuple[float, float, str, Image.Image | None]](), _GAP
    for title, labels, views in groups:
        places += [(_GAP, top, title, None)] * bool(title)
        top, height = top + _LINE * bool(title), _LINE + _GAP + _TILE * views[0].height / max(views[0].size)
        for at, (label, view) in enumerate(zip(labels, views, strict=True)):
            places.append((_GAP + at % across * (_TILE + _GAP), top + at // across * height, label, view))
        top += math.ceil(len(views) / across) * height

    def draw(axes: Any) -> None:
        for left, above, label, view in places:
            _write(axes, left, above + 0.7 * _LINE, label if view is None else _short(label), 8 if view else 9)
            if view is not None:
                width, height = (_TILE * side / max(view.size) for side in view.size)
                extent = left, left + width, above + _LINE + height, above + _LINE
                axes.imshow(view, extent=extent, interpolation="none", aspect="auto")

    return _figure(_GAP + across * (_TILE + _GAP), top, draw, kind)


def tree(branches: Sequence[Node], rows: Mapping[int, int], won: Collection[int], kind: str) -> bytes:
    """Each branch that has a row stands there at its step, with the log-probability of all words so far."""
    first = min((branches[at].step for at in rows), default=0)
    points = {at: ((branches[at].step - first + 0.6) * _COLUMN, (row + 1) * _ROW) for at, row in rows.items()}

    def draw(axes: Any) -> None:
        for at, (x, y) in points.items():
            branch = branches[at]
            mark, colour = _MARKS[branch.fate]
            if branch.parent is not None and branch.parent in points:
                line = {"linewidth": 2} if at in won else {"linewidth": 0.6, "alpha": 0.4}
                axes.plot(*zip(points[branch.parent], (x, y), strict=True), color=colour, zorder=1, **line)
            axes.plot(x, y, mark, color=colour, markersize=3.5)
            label = f"{_short(branch.word, 14)} {branch.total:.1f}".replace(" -", " −")
            _write(axes, x, y - 0.06, label, 7, ha="center", color=colour if branch.fate == "pruned" else "black")

    width, height = (max(axis) for axis in zip((0, 0), *points.values(), strict=True))
    return _figure(width + _COLUMN, height + _ROW, draw, kind)


def save(path: str | os.PathLike[str], export: Callable[[str], bytes]) -> None:
    """The file's ending chooses the kind."""
    file = Path(path).expanduser()
    content = export(file.suffix.lower().lstrip("."))
    try:
        write_atomically(file, content)
    except OSError as error:
        raise OptionError(f"“{path}” cannot be written: {error.strerror}.") from error


def _figure(width: float, height: float, draw: Callable[[Any], None], kind: str) -> bytes:
    """`draw` gets axes in inches, from the top left."""
    import matplotlib
    from matplotlib.figure import Figure

    if kind not in KINDS:
        raise OptionError(f"This can be saved as pdf or svg, not as “{kind}”.")
    with _drawing, matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "text.usetex": False}):
        page, file = Figure((width, height)), io.BytesIO()
        draw(axes := page.add_axes((0, 0, 1, 1)))
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        page.savefig(file, format=kind, bbox_inches="tight", pad_inches=0)
    return file.getvalue()


def _write(axes: Any, x: float, y: float, text: str, size: int, **style: Any) -> None:
    from matplotlib.font_manager import FontProperties
    from matplotlib.ft2font import FT2Font

    text = "".join(letter if letter.isprintable() else " " for letter in text)
    file = str(font_for(text, size).path)
    font = FontProperties(family=[FT2Font(file).family_name, "sans-serif"], fname=file, size=size)
    axes.text(x, y, text, fontproperties=font, parse_math=False, **style)


def _short(text: str, most: int = 22) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
