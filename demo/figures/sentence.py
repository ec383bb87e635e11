"""Figures with a caption's words along the bottom."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from plotly import graph_objects as go

from captioner import Caption
from demo.figures import ACCENT, GREEN, figure, plain


def along_the_sentence(caption: Caption, window: range) -> list[go.Figure]:
    """The gate and the attention's entropy, of those that the model has."""
    lines = [(caption.gates, "Gate", ACCENT), (caption.entropy, "Entropy of attention, bits", GREEN)]
    return [
        figure(
            go.Scatter(y=values[window].tolist(), mode="lines+markers", line_color=colour, hoverinfo="y"),
            height=200,
            xaxis=_word_axis(caption.words[window.start : window.stop]),
            yaxis={"title_text": title, "hoverformat": ".2f"},
        )
        for values, title, colour in lines
        if values is not None and values.any()
    ]


def surprise_bars(caption: Caption) -> go.Figure:
    surprise = caption.surprise.tolist()
    return figure(
        go.Bar(y=surprise, marker_color=ACCENT, hoverinfo="y"),
        height=260,
        xaxis=_word_axis(caption.words),
        yaxis={"title_text": "Surprise, bits", "hoverformat": ".1f", "range": [0, 1.05 * max(12, *surprise)]},
    )


def mesh_gates(words: Sequence[str], gates: NDArray) -> go.Figure:
    """From gates [words, decoder layers, encoder layers]."""
    _, layers, levels = gates.shape
    names = [f"decoder {layer + 1}, encoder {level + 1}" for layer in range(layers) for level in range(levels)]
    cells = go.Heatmap(
        z=gates.reshape(len(words), -1).T.tolist(),
        y=names,
        colorscale="YlOrBr",
        colorbar={"thickness": 10, "outlinewidth": 0},
        xgap=2,
        ygap=2,
        hoverinfo="y+z",
        zhoverformat=".2f",
    )
    return figure(cells, height=70 + 26 * len(names), xaxis=_word_axis(words), yaxis={"autorange": "reversed"})


def _word_axis(words: Sequence[str]) -> dict[str, Any]:
    """By position, since a word can come twice."""
    labels = [plain(word if len(word) <= 20 else f"{word[:19]}…") for word in words]
    return {
        "tickvals": list(range(len(words))),
        "ticktext": labels,
        "showgrid": False,
        "range": [-0.5, len(words) - 0.5],
    }
