"""A checkpoint in plain words, for the app's panels and the model card."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Protocol

from captioner.checkpoint.format import Checkpoint, Scores
from captioner.request import SearchOptions

_TITLES = {
    "facebook/dinov2-small": "DINOv2-small",
    "facebook/detr-resnet-50": "DETR",
    "google/vit-base-patch16-224": "ViT-B/16",
    "google/siglip-base-patch16-224": "SigLIP-B/16",
}


class Scored(Protocol):
    @property
    def scores(self) -> Mapping[str, Scores]: ...


def encoder_title(name: str) -> str:
    """“ResNet-50” for timm/resnet50.a1_in1k. Other families keep their own name."""
    match = re.fullmatch(r"(?:timm/)?(resnet|vgg)(\d+)(\.\w+)?", name)
    if match:
        return f"{'ResNet' if match[1] == 'resnet' else 'VGG'}-{match[2]}"
    return _TITLES.get(name) or PurePath(name).name


def data_label(checkpoint: Checkpoint) -> str:
    data = checkpoint.config.data
    start = checkpoint.config.started_from
    tuned = ", with self-critical training" * (checkpoint.config.recipe.get("self_critical", "off") != "off")
    amount = f"{data.photos:,} photos of " if data.photos else ""  # An imported model's is unknown.
    return f"{amount}{data.name}{tuned}" + (f", starting from {start}" if start else "")


def encoder_label(checkpoint: Checkpoint) -> str:
    encoder = checkpoint.config.encoder
    if encoder.carried:
        return f"{encoder_title(encoder.name)} (the checkpoint's own)"
    marks = [mark for mark, holds in (("adapted", checkpoint.adapter), ("fine-tuned", encoder.tuned)) if holds]
    return encoder_title(encoder.name) + (f" ({', '.join(marks)})" if marks else "")


def adapter_label(checkpoint: Checkpoint) -> str | None:
    if checkpoint.adapter is None:
        return None
    config = checkpoint.adapter.config
    trained = " Captions then trained the map and the decoder." * bool(
        checkpoint.config.recipe.get("map_learning_rate")
    )
    return (
        f"Adapted: the decoder learned on {encoder_title(config.source)}, and a linear map fitted on "
        f"{config.photos:,} photos translates this encoder's features for it.{trained}"
    )


def reported_scores(checkpoint: Scored) -> tuple[str, Scores | None]:
    """The test scores, or else the validation scores, after their split."""
    for split in ("test", "val"):
        scores = checkpoint.scores.get(split)
        if scores and {"bleu_4", "cider"} <= scores.metrics.keys():
            return split, scores
    return "", None


def score_label(checkpoint: Scored) -> str:
    split, scores = reported_scores(checkpoint)
    if scores is None:
        return "not measured"
    return (
        f"BLEU-4 {scores.metrics['bleu_4']:.1f}, CIDEr {scores.metrics['cider']:.1f} "
        f"({scores.photos:,} {split} photos, beam {scores.search.beam_width})"
    )


def stand_in_label(checkpoint: Checkpoint) -> str | None:
    """Where the model was not trained on its paper's encoder, a sentence that says so."""
    config = checkpoint.config
    if config.stands_in_for is None:
        return None
    return f"{encoder_title(config.encoder.name)} stands in for {encoder_title(config.stands_in_for)}."


def search_label(search: SearchOptions) -> str:
    """The three settings that papers give, and any other that is not at its default."""
    repeats = "blocked" if search.block_repeats else "allowed"
    usual = vars(SearchOptions(search.beam_width, search.length_penalty, search.block_repeats))
    others = "".join(f", {name.replace('_', ' ')} {own}" for name, own in vars(search).items() if own != usual[name])
    return f"beam {search.beam_width}, length penalty {search.length_penalty:g}, repeats {repeats}{others}"
