"""Figures of training and evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from plotly import graph_objects as go

from demo.figures import ACCENT, GREY, figure, plain

# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for black and a darker yellow.
_COLOURS = ("#0072b2", "#e69f00", "#8c8580", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#b5a800")


def learning_curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> list[go.Figure]:
    """BLEU-1 to 4 on val by epoch, with one trace for each model, in order. A diamond is a self-critical epoch."""

    def curve(at: int, name: str, metric: str) -> go.Scatter:
        epochs = [epoch for epoch in histories[name] if metric in epoch and "epoch" in epoch]
        return go.Scatter(
            x=[epoch["epoch"] for epoch in epochs],
            y=[epoch[metric] for epoch in epochs],
            mode="lines+markers",
            line={"color": _COLOURS[at % len(_COLOURS)], "dash": "dot" if at >= len(_COLOURS) else "solid"},
            marker_symbol=["diamond" if epoch.get("self_critical") else "circle" for epoch in epochs],
            marker_size=[9 if epoch.get("self_critical") else 5 for epoch in epochs],
            marker_line_width=0,
            marker_opacity=1,
            hovertext=[f"{plain(name)}: {epoch[metric]:.1f}" for epoch in epochs],
            hoverinfo="text",
        )

    return [
        figure(
            *(curve(at, name, f"bleu_{order}") for at, name in enumerate(histories)),
            height=250,
            xaxis_title_text="Epoch",
            yaxis_title_text=f"Val BLEU-{order}",
        )
        for order in (1, 2, 3, 4)
    ]


def differences(arms: Sequence[Mapping[str, Any]]) -> go.Figure:
    """Each arm of an experiment against the first."""
    changes = [arm["change"]["cider"] for arm in arms[1:]]
    points = go.Scatter(
        x=[change["value"] for change in changes],
        y=[plain(arm["title"]).replace(" from ", "<br>from ") for arm in arms[1:]],
        error_x=_bars(changes),
        mode="markers",
        marker={"color": ACCENT, "size": 8},
        hoverinfo="x",
    )
    return figure(
        points,
        height=60 + 36 * len(changes),
        xaxis={"title_text": "Change in CIDEr", "zeroline": True, "zerolinecolor": GREY, "hoverformat": "+.1f"},
        yaxis={"autorange": "reversed", "showgrid": False},
    )


def quality_against_time(models: Mapping[str, Mapping[str, Any]]) -> go.Figure:
    scores = [model["cider"] for model in models.values()]
    times = [model["milliseconds"] for model in models.values()]
    by_time = sorted(times)
    points = go.Scatter(
        x=times,
        y=[score["value"] for score in scores],
        error_y=_bars(scores),
        text=[f" {plain(name)} " for name in models],
        mode="markers+text",
        textposition=["middle right" if by_time.index(time) % 2 else "middle left" for time in times],
        marker={"color": ACCENT, "size": 9},
        hoverinfo="text+x+y",
    )
    return figure(
        points,
        height=320,
        xaxis={"title_text": "Milliseconds for a caption", "range": [0, 1.3 * max(times)], "hoverformat": ".0f"},
        yaxis={"title_text": "Test CIDEr", "hoverformat": ".1f"},
    )


def _bars(estimates: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        "array": [estimate["interval"][1] - estimate["value"] for estimate in estimates],
        "arrayminus": [estimate["value"] - estimate["interval"][0] for estimate in estimates],
        "color": ACCENT,
        "width": 0,
    }
