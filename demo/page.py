"""What the page is told when it starts: the models, the examples and the limits."""

import os
from collections.abc import Mapping
from typing import Any

from captioner.checkpoint.format import Checkpoint, load_checkpoint
from captioner.checkpoint.labels import (
    adapter_label,
    data_label,
    encoder_label,
    reported_scores,
    score_label,
    stand_in_label,
)
from captioner.photo import MAX_BYTES
from captioner.search.beam import MAX_BEAM_WIDTH
from captioner.starters import OPEN, STARTERS, starter_names
from demo import limits
from demo.examples import ExamplePhoto
from demo.studio import Studio
from training.data.formats.recognise import CAPTION_SUFFIXES

# By recipe, in order of history.
_PAPERS = {
    "nic": "Show and Tell, 2015",
    "baseline": "Show, Attend and Tell, 2015",
    "hard": "Hard attention, 2015",
    "transformer": "Transformer, 2017",
    "m2": "Meshed-Memory Transformer, 2020",
    "lstnet": "LSTNet, 2023",
    "free-running": "Mercado's weak baseline, 2025",
    "enhanced": "Mercado's enhanced model, 2025",
    "m2-open": "M² with an open vocabulary, 2026",
}
_HOST_ADVICE = "To try the paper's own encoder on this computer, run “make real-pair”."


def page_setup(studio: Studio, examples: Mapping[str, ExamplePhoto]) -> dict[str, Any]:
    """The `Setup` of static/core/types.d.ts."""
    checkpoints, order = {name: studio.checkpoint(name) for name in studio.names}, list(_PAPERS)
    ranks = {
        name: order.index(own) if (own := one.config.name) in order else len(order) for name, one in checkpoints.items()
    }
    return {
        "models": [_about(name, checkpoints[name]) for name in sorted(ranks, key=ranks.__getitem__)],
        "examples": [_example(name, example) for name, example in examples.items()],
        "beam": checkpoints["enhanced"].config.search.beam_width,
        "judge": OPEN if studio.has_judge else None,
        "captionFiles": CAPTION_SUFFIXES,
        "limits": {
            "photoBytes": MAX_BYTES,
            "beam": MAX_BEAM_WIDTH,
            "text": limits.TEXT_LENGTH,
            "references": limits.REFERENCES_LENGTH,
            "maskSide": limits.MASK_SIDE,
            "album": limits.ALBUM_PHOTOS,
            "sheetBytes": limits.SHEET_BYTES,
            "animationPixels": limits.ANIMATION_PIXELS,
            "uploadMinutes": limits.UPLOAD_SECONDS // 60,
        },
    }


def _about(name: str, checkpoint: Checkpoint) -> dict[str, Any]:
    config, (split, scores) = checkpoint.config, reported_scores(checkpoint)
    shipped = name in starter_names() and config == load_checkpoint(STARTERS / name).config
    # A score on other data must not pass for one of the shipped models'.
    data = f" on {scores.data} {split}" if scores and not shipped else ""
    score = f"CIDEr {scores.metrics['cider']:.0f}{data}" if scores else None
    advises = shipped and name in ("baseline", "enhanced") and config.stands_in_for and "SPACE_ID" not in os.environ
    notes = adapter_label(checkpoint), stand_in_label(checkpoint), _HOST_ADVICE if advises else None
    return {
        "name": name,
        "label": " · ".join(filter(None, [name, _PAPERS.get(config.name), encoder_label(checkpoint), score])),
        "description": config.description,
        "facts": {
            "Encoder": encoder_label(checkpoint),
            "Trained on": data_label(checkpoint),
            "Score": score_label(checkpoint),
        },
        "note": " ".join(filter(None, notes)),
    }


def _example(name: str, example: ExamplePhoto) -> dict[str, Any]:
    credit = ", ".join(filter(None, [example.author, example.licence, example.source and f"from {example.source}"]))
    shown = {key: getattr(example, key) for key in ("title", "notice", "lesson")}
    return shown | {"name": name, "hash": example.digest, "credit": credit}
