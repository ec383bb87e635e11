"""The report changed six things at once. This undoes each one alone."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from training.data import Source, open_data
from training.experiments.arms import Arm, Estimate, tally_of, train_seeds, write_report
from training.experiments.plots import plot_differences
from training.recipes import RECIPES

_BASELINE = RECIPES["baseline-starter"]
# The guard against repeats is off, as in the report: it would mend the free-running model's captions.
COMMON = {"epochs": 5, "search.block_repeats": False}
UNDONE: dict[str, tuple[str, dict[str, Any]]] = {
    "enhanced": ("Nothing undone", {}),
    "teacher-forcing": ("No teacher forcing", {"teacher_forcing": False}),
    "encoder": ("The baseline's encoder", {"encoder": _BASELINE.encoder, "stride": _BASELINE.stride}),
    "smoothing": ("No label smoothing", {"label_smoothing": 0.0}),
    "clipping": ("No gradient clipping", {"clip": 0.0}),
    "decay": ("No learning-rate decay", {"decay": 1.0}),
    "dropout": ("No dropout", {"decoder.dropout": 0.0, "decoder.feature_dropout": 0.0}),
}
_SHOWN = {"bleu_4": "BLEU-4", "cider": "CIDEr"}


def ablation(
    data: Source, out: Path, changes: Mapping[str, Any], *, limit: int = 2000, seeds: int = 3, cache: Path | None = None
) -> str:
    """Each run's epoch is chosen on val, and scored on test."""
    source = open_data(data, cache)
    test, arms, results = source.split("test", limit, boxes=False), {}, []
    for name, (title, undo) in UNDONE.items():
        tallies = []
        for model in train_seeds({**COMMON, **changes, **undo}, seeds, data, out / name, limit, cache):
            tallies.append(tally_of(model, test, model.search_options(), cache))
        arms[name] = arm = Arm(tallies)
        results.append(_Result(name, title, undo, arm.by_seed, arm.scores(), arm.minus(arms["enhanced"])))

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
    config = model.checkpoint.config
    about = {
        "data": config.data,
        "split": "test",
        "photos": len(tallies[0]),
        "search": [config.search] * seeds,
        "scale": 100,
    }
    panels = {title: {result.title: result.change[key] for result in results[1:]} for key, title in _SHOWN.items()}
    return write_report(out, "ablation", about | {"arms": results}, rows, plot_differences(panels))


@dataclasses.dataclass(frozen=True)
class _Result:
    name: str
    title: str
    settings: dict[str, Any]
    by_seed: dict[str, list[float]]
    scores: dict[str, Estimate]
    change: dict[str, Estimate]


def _excludes_zero(change: Estimate) -> bool:
    return change.interval[0] > 0 or change.interval[1] < 0
