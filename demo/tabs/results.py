"""Results: all drawn from the files that training, evaluation and the benchmarks wrote."""

import functools
import json
from pathlib import Path
from typing import Any

from captioner.checkpoint.format import Checkpoint
from captioner.checkpoint.labels import data_label, encoder_label, reported_scores
from demo.figures import as_json
from demo.figures.results import differences, learning_curves, quality_against_time
from demo.studio import Studio
from demo.views import Answer, Scene, Tab
from demo.widgets import packaged

_EXPERIMENTS = packaged("experiments", "docs/experiments")
_PUBLISHED = Path(__file__).with_name("published.json")


def results(scene: Scene) -> Answer:
    return _results(scene.studio)


@functools.lru_cache(1)
def _results(studio: Studio) -> Answer:
    checkpoints = {name: studio.checkpoint(name) for name in studio.names}
    timing, experiments = _read("timing"), {name: _read(name) for name in ("ablation", "choices")}
    return {
        "scores": [_score_row(name, checkpoint) for name, checkpoint in checkpoints.items()],
        "published": json.loads(_PUBLISHED.read_bytes()),
        "curves": [as_json(one) for one in learning_curves({name: own.history for name, own in checkpoints.items()})],
        "names": list(checkpoints),
        "about": [checkpoint.config.description for checkpoint in checkpoints.values()],
        "time": timing and [as_json(quality_against_time(timing["models"])), timing["method"]],
        "experiments": {
            name: [as_json(differences(found["arms"])), _method(found)] for name, found in experiments.items() if found
        },
    }


def _score_row(name: str, checkpoint: Checkpoint) -> list[str]:
    split, scores = reported_scores(checkpoint)

    measured = "not measured" if scores is None else f"{scores.photos:,} {split} photos"
    cells = [scores.text(key) if scores else "–" for key in ("bleu_4", "cider", "attention_in_box", "centre_in_box")]
    shares = [cell.partition(" ")[0] for cell in cells[2:]]  # without their intervals, for room
    return [name, encoder_label(checkpoint), *cells[:2], *shares, data_label(checkpoint), measured]


def _method(found: dict[str, Any]) -> str:
    return (
        f"Change in CIDEr from “{found['arms'][0]['title']}”, with 95% intervals, on {found['photos']:,} "
        f"{found['split']} photos. Trained on {found['data']['photos']:,} photos; seeds: {len(found['search'])}."
    )


def _read(name: str) -> Any:
    file = _EXPERIMENTS / f"{name}.json"
    return json.loads(file.read_bytes()) if file.exists() else None


TAB = Tab(
    "results",
    "Results",
    "Scores are ×100, and higher is better. Where two intervals overlap, the difference may be chance.",
    {"results": results},
    shows_photo=False,
)
