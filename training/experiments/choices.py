"""What to train the Transformer starters on. Each choice is tried alone on a small `m2`, and scored on val."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from training.data import Source, open_data
from training.experiments.arms import Arm, tally_of, train_seeds
from training.experiments.differences import report_differences

# As many passes over the photos as the starter makes, and smaller batches, so that there are steps enough.
COMMON = {"epochs": 8, "patience": 8, "batch_photos": 8, "warmup_steps": 150, "mirror": False}
_MORE_DATA = "more-data"
CHOICES: dict[str, tuple[str, dict[str, Any]]] = {
    "plain": ("DINOv2-small, 8×8", {}),
    "mirror": ("Mirrored photos", {"mirror": True}),
    _MORE_DATA: ("As many photos again from {}", {}),
    "regions": ("DETR's 36 regions", {"encoder": "facebook/detr-resnet-50", "stride": 32}),
    "resnet": ("ResNet-50, 7×7", {"encoder": "timm/resnet50.a1_in1k", "stride": 32}),
    "fine-grid": ("DINOv2-small, 16×16", {"stride": 14}),
    "no-average": ("No weight averaging", {"average": 0.0}),
}


def choices(
    data: Source,
    out: Path,
    changes: Mapping[str, Any],
    *,
    limit: int = 1000,
    seeds: int = 1,
    cache: Path | None = None,
    more_data: Source | None = None,
) -> str:
    """Without `more_data`, that choice is left out."""
    validation = open_data(data, cache).split("val", limit, boxes=False)
    plans, arms, about = dict(CHOICES), {}, dict[str, Any]()
    if more_data is not None:
        plans[_MORE_DATA] = CHOICES[_MORE_DATA][0].format(open_data(more_data, cache).name), {}
    for name, (_, choice) in CHOICES.items():
        sources = [data]
        if name == _MORE_DATA:
            if more_data is None:
                continue
            sources.append(more_data)
        settings, tallies = {**COMMON, **changes, **choice}, []
        for model in train_seeds(settings, seeds, sources, out / name, limit * len(sources), cache, "m2-starter", data):
            tallies.append(tally_of(model, validation, model.about.search, cache))
        arms[name], config = Arm(tallies), model.checkpoint.config
        about = about or {"data": config.data, "photos": len(tallies[0]), "search": [config.search] * seeds}
    return report_differences(out, "choices", about | {"split": "val"}, plans, arms)
