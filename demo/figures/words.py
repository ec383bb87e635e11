"""The map of the embedding."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from plotly import graph_objects as go

from demo.figures import figure, plain

_COLUMNS, _ROWS = 24, 96  # of places for a label


def map_figure(places: Mapping[str, tuple[float, float]]) -> go.Figure:
    xs, ys = _apart(np.array(list(places.values()))).T.tolist()
    words = go.Scatter(x=xs, y=ys, text=list(map(plain, places)), mode="text", textfont_size=11, hoverinfo="text")
    axis = {"visible": False, "fixedrange": False}
    return figure(words, height=620, xaxis=axis, yaxis=axis, dragmode="pan")


def _apart(points: NDArray) -> NDArray:
    """Each word moves to a place of its own, and all together as little as they can, so that no labels overlap."""
    from scipy.optimize import linear_sum_assignment

    slots = np.mgrid[0 : 1 : _COLUMNS * 1j, 0 : 1 : _ROWS * 1j].reshape(2, -1).T
    scaled = (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
    return slots[linear_sum_assignment(((scaled[:, None] - slots) ** 2).sum(-1))[1]]
