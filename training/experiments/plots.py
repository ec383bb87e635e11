"""The experiments' pictures, as SVG."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from training.experiments.arms import Estimate

_OURS, _GREYS = "#d97706", ("#d6d3d1", "#a8a29e")


def plot_differences(panels: Mapping[str, Mapping[str, Estimate]]) -> bytes:
    """For each score, each arm's change with its interval."""
    figure, all_axes = _figure(len(panels), share_y=True)
    for axes, (score, changes) in zip(all_axes, panels.items(), strict=True):
        axes.axvline(0, color=_GREYS[1], linewidth=1)
        axes.hlines(list(changes), *np.transpose([change.interval for change in changes.values()]), color=_OURS)
        axes.plot([change.value for change in changes.values()], list(changes), "o", color=_OURS, markersize=4)
        axes.locator_params("x", nbins=5)
        axes.set_xlabel(f"Change in {score}, with 95% interval")
    all_axes[0].invert_yaxis()
    return _svg(figure)


def plot_bleu(
    published: Mapping[str, Sequence[float]],
    title: str,
    ours: Sequence[Estimate],
    history: Sequence[Mapping[str, float]],
) -> bytes:
    """BLEU-1 to 4 beside published figures, and BLEU-4 by epoch."""
    figure, (bars, curve) = _figure(2, share_y=False)
    width, orders = 0.8 / (len(published) + 1), np.arange(4)
    for at, (name, values) in enumerate(published.items()):
        bars.bar(orders + at * width, values, width, label=name, color=_GREYS[at % 2])
    places = orders + len(published) * width
    bars.bar(places, [estimate.value for estimate in ours], width, label=title, color=_OURS)
    bars.vlines(places, *np.transpose([estimate.interval for estimate in ours]), color="black", linewidth=1)
    bars.set_xticks((orders + places) / 2, [f"BLEU-{order + 1}" for order in orders])
    bars.set_ylabel("Test score, with 95% interval")
    bars.legend(frameon=False)
    scored = [epoch for epoch in history if "bleu_4" in epoch]
    curve.plot([epoch["epoch"] for epoch in scored], [epoch["bleu_4"] for epoch in scored], "o-", color=_OURS)
    curve.locator_params("x", integer=True)
    curve.set(xlabel="Epoch", ylabel="Val BLEU-4")
    return _svg(figure)


def _figure(columns: int, share_y: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    all_axes = list(figure.subplots(1, columns, sharey=share_y, squeeze=False)[0])
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "captioner"}):  # The same figures give the same file.
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
