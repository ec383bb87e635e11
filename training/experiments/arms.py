"""One arm of an experiment: a recipe trained with several seeds, and scored over both seeds and photos."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import captioner
from captioner.checkpoint.labels import search_label
from captioner.models.model import Model
from captioner.request import SearchOptions
from captioner.support.files import json_bytes, write_together
from training.data import Example, Source
from training.evaluation.captioning import caption_usable
from training.evaluation.scoring import Tally, central_interval
from training.loop.launch import train
from training.processes import start_accelerator
from training.recipes.named import make_recipe

SCORES = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "cider")


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]  # 95%

    def text(self, sign: str = "") -> str:
        low, high = self.interval
        return f"{self.value:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})".replace("-", "−")


def estimate(by_seed: ArrayLike, by_resample: NDArray[np.float64]) -> Estimate:
    """The mean over seeds. Its interval adds their error, by Student's t, to that of the resampled photos.

    Resampling the seeds as well would not do: with three, it takes chance for an effect one time in four.
    """
    values = np.asarray(by_seed)
    if len(values) > 1:
        error = values.std(ddof=1) / np.sqrt(len(values))
        by_resample = by_resample + error * np.random.default_rng(2).standard_t(len(values) - 1, (50, len(by_resample)))
    return Estimate(float(values.mean()), central_interval(by_resample))


class Arm:
    """Arms are compared seed by seed and photo by photo."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        scores = [tally.scores() for tally in tallies]
        self.by_seed = {name: [seed_scores[name] for seed_scores in scores] for name in SCORES}
        resamples = [tally.resample() for tally in tallies]
        self._draws = {name: np.mean([draws[name] for draws in resamples], 0) for name in SCORES}

    def scores(self) -> dict[str, Estimate]:
        return {name: estimate(self.by_seed[name], self._draws[name]) for name in SCORES}

    def minus(self, other: "Arm") -> dict[str, Estimate]:
        return {
            name: estimate(np.subtract(self.by_seed[name], other.by_seed[name]), self._draws[name] - other._draws[name])
            for name in SCORES
        }


def train_seeds(
    changes: Mapping[str, Any],
    seeds: int,
    data: Source | Sequence[Source],
    out: Path,
    limit: int | None,
    cache: Path | None,
    recipe: str = "enhanced-starter",
    val_data: Source | None = None,
) -> Iterator[Model]:
    """The recipe with these changes, in the folders seed-0, seed-1 and so on."""
    for seed in range(seeds):
        folder = out / f"seed-{seed}"
        train(make_recipe(recipe, {**changes, "seed": seed}), data, folder, limit=limit, cache=cache, val_data=val_data)
        accelerator = start_accelerator()
        accelerator.wait_for_everyone()
        yield captioner.load(folder, device=accelerator.device)


def tally_of(model: Model, examples: Sequence[Example], search: SearchOptions, cache: Path | None) -> Tally:
    usable, captions = caption_usable(model, examples, search, cache)
    return Tally.of(captions, usable)


def write_report(out: Path, name: str, results: Mapping[str, Any], rows: Sequence[Sequence[str]], plot: bytes) -> str:
    """Return the table, whose first row is its heading, in Markdown."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    searches = " or ".join(dict.fromkeys(map(search_label, results["search"])))
    method = (
        f"All ×100, with 95% intervals, on {results['photos']:,} {results['split']} photos at {searches}. "
        f"Trained on {results['data'].photos:,} photos; seeds: {len(results['search'])}."
    )
    table = "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], "", method])
    if not start_accelerator().is_main_process:
        return ""
    contents = {"json": json_bytes(results), "md": f"{table}\n".encode(), "svg": plot}
    write_together({out / f"{name}.{suffix}": content for suffix, content in contents.items()})
    return table
