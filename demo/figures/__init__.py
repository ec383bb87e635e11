"""Plotly figures, as pure functions of what `captioner` computes. The page sets their text colour to its theme's."""

import html
import json
from typing import Any

from plotly import graph_objects as go

ACCENT, GREEN, GREY, FAINT = "#d97706", "#0d9488", "#8c8580", "rgba(140, 133, 128, 0.22)"


def figure(*traces: Any, height: int, **layout: Any) -> go.Figure:
    axis = {"gridcolor": FAINT, "zeroline": False, "automargin": True, "fixedrange": True, "title_standoff": 6}
    made = go.Figure(traces, {"template": "none", "xaxis": axis, "yaxis": axis})
    return made.update_layout(
        height=height,
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        paper_bgcolor="rgba(0, 0, 0, 0)",
        plot_bgcolor="rgba(0, 0, 0, 0)",
        showlegend=False,
        dragmode=False,  # Else a swipe over the figure would not scroll the page.
        hoverlabel={"bgcolor": "#292524", "bordercolor": "#292524", "font_color": "white"},
    ).update_layout(**layout)


def plain(text: str) -> str:
    """Plotly reads tags in every label. It knows no entity for a quote."""
    return html.escape(text, quote=False)


def shown(word: str) -> str:
    """A word, or what a special token means."""
    return {"<start>": "(start)", "<end>": "(end)", "<unk>": "(a rare word)"}.get(word, word)


def as_json(made: go.Figure) -> dict[str, Any]:
    return json.loads(made.to_json())
