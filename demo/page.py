"""What the page is told when it starts: the models, the examples and the limits."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from captioner.checkpoint.format import Checkpoint, load_checkpoint, shipped_lexicon
from captioner.checkpoint.labels import (
    encoder_label,
    encoder_title,
    reported_scores,
    score_label,
)
from captioner.checkpoint.shipped import OFFERED, PAIR, STARTERS, shipped_names, starter_names
from captioner.explain.references import MAX_REFERENCES
from captioner.models.about import About
from captioner.models.loading import describe
from captioner.photo import MAX_BYTES
from captioner.request import MAX_BEAM_WIDTH, MAX_GROUNDING
from demo import limits
from demo.examples import ExamplePhoto
from demo.pair.job import NAMES as REAL_PAIR
from demo.questions import LINK_OPTIONS
from demo.studio import Studio
from demo.tabs import album_captions


def page_setup(studio: Studio, examples: Mapping[str, ExamplePhoto]) -> dict[str, Any]:
    """The `Setup` of static/core/types.d.ts."""
    abouts = {name: studio.about(name) for name in studio.names}
    places = {design: place for place, (design, _) in enumerate(OFFERED.designs.values())}
    ranks = {name: (about.year or math.inf, places.get(about.design or "", math.inf)) for name, about in abouts.items()}
    stand_ins = [name for name in PAIR if _is_shipped(name, abouts[name])]
    swaps = [(config.encoder.name, config.stands_in_for or "") for config in (_shipped(name).config for name in PAIR)]
    # Models that the owner has named come before the real pair.
    left, right = studio.opening or (
        REAL_PAIR if len(stand_ins) == len(PAIR) and set(REAL_PAIR) <= abouts.keys() - studio.learning else PAIR
    )
    return {
        "left": left,
        "right": right,
        "explained": "left" if studio.opening else "right",
        "standIns": {
            "names": stand_ins * (len(stand_ins) == len(PAIR)),
            "text": f"These are stand-ins: {', and '.join(' for '.join(map(encoder_title, swap)) for swap in swaps)}.",
        },
        "models": [_about(name, abouts[name], studio) for name in sorted(ranks, key=ranks.__getitem__)],
        "examples": [_example(name, example) for name, example in examples.items()],
        "beam": abouts["enhanced"].search.beam_width,
        "best": OFFERED.best if OFFERED.best["name"] in abouts else None,
        "judge": studio.judge_model if studio.has_judge else None,
        "options": list(LINK_OPTIONS),
        "captionFiles": album_captions.SUFFIXES,
        "limits": {
            "photoBytes": MAX_BYTES,
            "beam": MAX_BEAM_WIDTH,
            "grounding": MAX_GROUNDING,
            "text": limits.TEXT_LENGTH,
            "references": limits.REFERENCES_LENGTH,
            "referenceCount": MAX_REFERENCES,
            "maskSide": limits.MASK_SIDE,
            "album": limits.ALBUM_PHOTOS,
            "sheetBytes": limits.SHEET_BYTES,
            "animationPixels": limits.ANIMATION_PIXELS,
            "uploadMinutes": limits.UPLOAD_SECONDS // 60,
        },
    }


def warm_up(studio: Studio, examples: Mapping[str, ExamplePhoto]) -> None:
    """Do before the first visitor comes what the first screen would wait for."""
    page_setup(studio, examples)
    shipped_lexicon()
    for name in PAIR:
        studio.features(next(iter(examples.values())).path, name)


@functools.cache
def _shipped(name: str) -> Checkpoint:
    return load_checkpoint(STARTERS / name)


def _is_shipped(name: str, about: About) -> bool:
    if name in starter_names():  # `describe` would follow a variable that points the name elsewhere.
        return (about.encoder, about.scores) == (encoder_label(_shipped(name)), _shipped(name).scores)
    return name in shipped_names() and about == describe(name)


def _about(name: str, about: About, studio: Studio) -> dict[str, Any]:
    (split, scores), is_shipped = reported_scores(about), _is_shipped(name, about)
    # A score on other data must not pass for one of the shipped models'.
    data = f" on {scores.data} {split}" if scores and not is_shipped else ""
    score = f"CIDEr {scores.metrics['cider']:.0f}{data}" if scores else None
    learning = f"still learning, val CIDEr {scores.metrics['cider']:.0f}" if scores and name in studio.learning else ""
    design = ", ".join(str(part) for part in (about.design, about.year) if part)
    return {
        "id": studio.identity(name),
        "name": name,
        "label": " · ".join(filter(None, [name, design, about.encoder, learning or score])),
        "description": about.description,
        "facts": {"Encoder": about.encoder, "Trained on": about.source, "Score": score_label(about)},
        "note": " ".join(about.notes),
        "encoder": about.encoder,
        "design": about.design,
        "year": about.year,
        "cider": scores.metrics["cider"] if scores and is_shipped else None,
        "milestone": OFFERED.milestones.get(name) if is_shipped else None,
        "costly": about.is_large or about.names_things,
        "lacks": about.lacks,
        "prompt": about.prompt,
        "mapNote": about.map_note,
        "large": about.is_large,
        "learning": learning,
        "replaceable": name in REAL_PAIR,
    }


def _example(name: str, example: ExamplePhoto) -> dict[str, Any]:
    credit = ", ".join(filter(None, [example.author, example.licence, example.source and f"from {example.source}"]))
    shown = {key: getattr(example, key) for key in ("title", "notice", "lesson", "listed", "shape")}
    return shown | {"name": name, "hash": example.digest, "credit": credit}
