"""Mercado's report changed six things at once. This undoes each one alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from training.data import Source, open_data
from training.experiments.arms import Arm, tally_of, train_seeds
from training.experiments.differences import report_differences
from training.recipes.named import RECIPES

_BASELINE = RECIPES["baseline-starter"]
# Repeats are allowed, as in her report: blocking them would mend the free-running model's captions.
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


def ablation(
    data: Source, out: Path, changes: Mapping[str, Any], *, limit: int = 2000, seeds: int = 3, cache: Path | None = None
) -> str:
    """Each run's epoch is chosen on val, and scored on test."""
    source = open_data(data, cache)
    test, arms = source.split("test", limit, boxes=False), {}
    for name, (_, undo) in UNDONE.items():
        tallies = []
        for model in train_seeds({**COMMON, **changes, **undo}, seeds, data, out / name, limit, cache):
            tallies.append(tally_of(model, test, model.about.search, cache))
        arms[name] = Arm(tallies)
    config = model.checkpoint.config
    about = {"data": config.data, "split": "test", "photos": len(tallies[0]), "search": [config.search] * seeds}
    return report_differences(out, "ablation", about, UNDONE, arms)
