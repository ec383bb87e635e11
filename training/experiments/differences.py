"""Arms that each differ from the first in one thing, as a table and a plot of their differences."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from training.experiments.arms import Arm, Estimate, write_report
from training.experiments.plots import plot_differences

_SHOWN = {"bleu_4": "BLEU-4", "cider": "CIDEr"}


@dataclasses.dataclass(frozen=True)
class _Result:
    name: str
    title: str
    settings: dict[str, Any]
    by_seed: dict[str, list[float]]
    scores: dict[str, Estimate]
    change: dict[str, Estimate]


def report_differences(
    out: Path,
    name: str,
    about: Mapping[str, Any],
    plans: Mapping[str, tuple[str, dict[str, Any]]],
    arms: Mapping[str, Arm],
) -> str:
    """`plans` has each arm's title and settings."""
    first = next(iter(arms.values()))
    results = [_Result(key, *plans[key], arm.by_seed, arm.scores(), arm.minus(first)) for key, arm in arms.items()]
    rows = [["", *(heading for title in _SHOWN.values() for heading in (title, "Change")), "Beyond noise"]]
    for result in results:
        changed = result is not results[0]
        cells = [
            cell
            for key in _SHOWN
            for cell in (f"{result.scores[key].value:.1f}", result.change[key].text("+") if changed else "")
        ]
        real = [title for key, title in _SHOWN.items() if _excludes_zero(result.change[key])]
        rows.append([result.title, *cells, (", ".join(real) or "no") if changed else ""])
    panels = {title: {result.title: result.change[key] for result in results[1:]} for key, title in _SHOWN.items()}
    return write_report(out, name, {**about, "scale": 100, "arms": results}, rows, plot_differences(panels))


def _excludes_zero(change: Estimate) -> bool:
    return change.interval[0] > 0 or change.interval[1] < 0
