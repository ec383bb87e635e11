"""The scores under Learn's decade: all drawn from the files that training, evaluation and the benchmarks wrote."""

import functools
import json
from pathlib import Path
from typing import Any

from captioner.checkpoint.labels import reported_scores
from captioner.checkpoint.shipped import OFFERED
from captioner.models.about import About
from captioner.models.loading import describe
from demo.examples import packaged
from demo.figures import as_json
from demo.figures.results import differences, learning_curves, quality_against_time
from demo.limits import Text
from demo.questions import Answer, Context, Question
from demo.studio import Studio

_EXPERIMENTS = packaged("experiments", "docs/experiments")
_PUBLISHED = Path(__file__).with_name("published.json")


def results(context: Context, models: list[Text] | None = None) -> Answer:
    """The page names the `models` that it knows, so that it asks again when they change."""
    return _results(context.studio, context.studio.edition, *context.studio.names)


@functools.lru_cache(1)
def _results(studio: Studio, edition: object, *names: str) -> Answer:
    unsorted = {name: studio.about(name) for name in names}
    abouts = dict(sorted(unsorted.items(), key=lambda pair: -_cider(pair[1])))
    # Scores compare only on the same photos. Those of the shipped models come first.
    tables: dict[str, list[list[str]]] = {_scored_on(describe(OFFERED.default)): []}
    for name, about in abouts.items():
        tables.setdefault(_scored_on(about), []).append(_score_row(name, about))
    timing, experiments = _read("timing"), {name: _read(name) for name in ("ablation", "choices")}
    return {
        "scores": [{"title": title, "rows": rows} for title, rows in tables.items() if rows],
        "gender": [_gender_row(row[0], abouts[row[0]]) for row in next(filter(None, tables.values()))],
        "published": json.loads(_PUBLISHED.read_bytes()),
        "curves": [
            as_json(curve) for curve in learning_curves({name: about.history for name, about in abouts.items()})
        ],
        "names": list(abouts),
        "about": [about.description for about in abouts.values()],
        "time": timing and [as_json(quality_against_time(timing["models"])), timing["method"]],
        "experiments": {
            name: [as_json(differences(experiment["arms"])), _method(experiment)]
            for name, experiment in experiments.items()
            if experiment
        },
    }


def _cider(about: About) -> float:
    scores = reported_scores(about)[1]
    return -1 if scores is None else scores.metrics["cider"]


def _scored_on(about: About) -> str:
    split, scores = reported_scores(about)
    return "Not scored" if scores is None else f"On {scores.photos:,} {split} photos of {scores.data}"


def _score_row(name: str, about: About) -> list[str]:
    scores = reported_scores(about)[1]
    cells = [scores.text(key) if scores else "–" for key in ("cider", "bleu_4", "attention_in_box", "centre_in_box")]
    shares = [cell.partition(" ")[0] for cell in cells[2:]]  # without their intervals, for room
    width = str(scores.search.beam_width) if scores else "–"
    return [name, *cells[:2], about.encoder, *shares, width, about.source]


def _gender_row(name: str, about: About) -> list[str]:
    scores = reported_scores(about)[1]
    return [name, *(scores.text(key) if scores else "–" for key in ("women_as_men", "men_as_women", "ungendered"))]


def _method(experiment: dict[str, Any]) -> str:
    return (
        f"Change in CIDEr from “{experiment['arms'][0]['title']}”, with 95% intervals, "
        f"on {experiment['photos']:,} {experiment['split']} photos. "
        f"Trained on {experiment['data']['photos']:,} photos; seeds: {len(experiment['search'])}."
    )


def _read(name: str) -> Any:
    file = _EXPERIMENTS / f"{name}.json"
    return json.loads(file.read_bytes()) if file.exists() else None


QUESTIONS = {"results": Question(results)}
