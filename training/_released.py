"""Paths and names of earlier releases, which keep working. `captioner._released` has the table's format."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from captioner._released import Table

if TYPE_CHECKING:
    from PIL import Image
    from torch import Tensor

    from captioner import Caption, Model
    from captioner.decoders import Decoder
    from captioner.encoders import ImageEncoder
    from captioner.options import SearchOptions
    from training.data import Box, Example, Source
    from training.features.photos import PhotoFeatures
    from training.recipes.settings import Recipe


def measure(model: Model, examples: Sequence[Example], cache: PhotoFeatures, search: SearchOptions) -> dict[str, float]:
    """Caption and score examples that are in the cache."""
    from training.evaluation.captioning import caption_examples
    from training.evaluation.scoring import Tally

    return Tally.of(caption_examples(model, examples, cache, search), examples, model.checkpoint.seen).scores()


def grounding_metrics(captions: Sequence[Caption], boxes: Sequence[Sequence[Box]]) -> dict[str, float]:
    """The share ×100 of words whose attention peaks in their object's box. Empty if no word names a boxed object."""
    from training.evaluation.grounding import grounding_counts

    sums = {name: rows.sum(0).tolist() for name, rows in grounding_counts(captions, boxes).items()}
    words = sums["attention_in_box"][1]
    return {name: 100 * (hits / words) for name, (hits, _) in sums.items()} | {"object_words": words} if words else {}


def read_split(folder: Source, split: str, limit: int | None = None) -> list[Example]:
    from training.data import open_data

    return open_data(folder).split(split, limit, whole_file=True)


def encode(encoder: ImageEncoder, images: Sequence[Image.Image]) -> Tensor:
    from captioner.encoders import single_tensor
    from training.features.photos import encode_photos

    return single_tensor.stack(encode_photos(encoder, images))


def load_photos(photos: Sequence[Path]) -> tuple[dict[Path, Image.Image], dict[Path, str]]:
    """The photos that can be read, and for the others the reason."""
    from training.features.feed import in_workers
    from training.features.photos import image_or_fault

    found = dict(zip(photos, in_workers(image_or_fault, photos, len(photos)), strict=True))
    faults = {photo: one for photo, one in found.items() if isinstance(one, str)}
    return {photo: one for photo, one in found.items() if not isinstance(one, str)}, faults


def has_caption_heading(headings: Sequence[str]) -> bool:
    from training.data.formats.columns import named_like

    return bool(named_like("caption", headings))


def _recipe(name: str) -> Recipe:
    from training.recipes.named import RECIPES

    return RECIPES[name]


def _objective() -> type:
    from torch import nn

    from training.losses import objective

    class Objective(objective.Objective):
        def __init__(self, recipe: Recipe, front: nn.Module, decoder: Decoder) -> None:
            super().__init__(recipe, front, decoder)

        @property
        def front(self) -> nn.Module:
            return self.to_cells

    return Objective


_CONSTANTS = "baseline", "enhanced", "free-running", "hard", "lstnet", "m2", "nic", "self-critical", "transformer"

TABLE: Table = {
    "training.batches": "training.losses.batches",
    "training.board": "training.loop.tensorboard_log",
    "training.cache": "training.features.cache training.disk",
    "training.data:read_split": f"{__name__}:read_split",
    "training.data.coco": "training.data.formats.coco",
    "training.data.columns": "training.data.formats.columns training.data.formats.fields",
    "training.data.columns:has_caption_heading": f"{__name__}:has_caption_heading",
    "training.data.flickr": "training.data.formats.flickr",
    "training.data.json_lines": "training.data.formats.records",
    "training.data.karpathy": "training.data.formats.karpathy",
    "training.data.photos": "captioner.photo captioner.files",
    "training.data.recognise": "training.data.formats.recognise",
    "training.data.sidecars": "training.data.formats.sidecars",
    "training.data.sources:read_split": f"{__name__}:read_split",
    "training.data.tables": "training.data.formats.tables",
    "training.disk": "captioner.files",
    "training.evaluation": "training.evaluation.captioning training.features.photos",
    "training.evaluation:measure": f"{__name__}:measure",
    "training.features": "training.features.photos",
    "training.features:encode": f"{__name__}:encode",
    "training.features:load_photos": f"{__name__}:load_photos",
    "training.finetune": "training.features.finetune",
    "training.free_running": "training.losses.free_running",
    "training.grounding": "training.evaluation.grounding",
    "training.grounding:grounding_metrics": f"{__name__}:grounding_metrics",
    "training.java_scores": "training.evaluation.java_scores",
    "training.loop": "training.loop.launch",
    "training.losses": "training.losses.cross_entropy",
    "training.metrics": "captioner.metrics",
    "training.metrics:caption_metrics": "captioner._released:caption_metrics",
    "training.mirror": "training.features.mirror",
    "training.objective": "training.losses.objective",
    "training.objective:Objective": _objective,
    "training.objects": "training.evaluation.objects",
    "training.recipe": "training.recipes.settings",
    "training.recipes": "training.recipes.named",
    **{f"training.recipes:{name.upper().replace('-', '_')}": functools.partial(_recipe, name) for name in _CONSTANTS},
    "training.reinforce": "training.losses.reinforce",
    "training.report": "training.evaluation.report training.evaluation.table",
    "training.results": "training.evaluation.results",
    "training.retrieval": "training.evaluation.retrieval",
    "training.run": "training.loop.run_folder",
    "training.scoring": "training.evaluation.scoring",
    "training.self_critical": "training.losses.self_critical",
    "training.settings": "training.recipes.config_file",
    "training.start": "training.loop.initial_model",
    "training.trainer": "training.loop.trainer",
}
