"""Against the 2015 paper on its own benchmark: Flickr8k's 6,000 training photos, and its official test split."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.checkpoint.labels import encoder_title
from captioner.models.model import Model
from captioner.request import Request, SearchOptions
from training.data import Example, Source, open_data
from training.experiments.arms import SCORES, Arm, tally_of, train_seeds, write_report
from training.experiments.plots import plot_bleu

log = logging.getLogger(__name__)
# Chosen on val, against the starter's dropout and attention noise, and against more dropout.
SETTINGS = {
    "select": "bleu_4",
    "patience": 2,
    "doubly_stochastic": 0.0,
    "decoder.dropout": 0.25,
    "decoder.attention_noise": 0.0,
}
# BLEU-1 to 4 from Table 1 of Xu et al. (2015), on VGG features.
PUBLISHED = {"Xu et al., soft": (67.0, 44.8, 29.9, 19.5), "Xu et al., hard": (67.0, 45.7, 31.4, 21.3)}
_OFFICIAL_SIZES = (6000, 1000, 1000)
_BEAM_WIDTHS, _LENGTH_PENALTIES = (3, 5), (0.0, 0.5)


def flickr8k(
    data: Source,
    out: Path,
    changes: Mapping[str, Any],
    *,
    limit: int | None = None,
    seeds: int = 1,
    cache: Path | None = None,
) -> str:
    """The epoch and the search options are chosen on val."""
    source = open_data(data, cache)
    validation, test = (source.split(split, limit, boxes=False) for split in ("val", "test"))
    sizes = len(source.split("train", limit, boxes=False)), len(validation), len(test)
    if sizes != _OFFICIAL_SIZES:
        log.warning(
            "The splits have %d, %d and %d photos, so this is not the paper's benchmark. That needs all of Flickr8k "
            "with its three split lists, which Kaggle's copy lacks.",
            *sizes,
        )
    tallies, searches = [], []
    for model in train_seeds({**SETTINGS, **changes}, seeds, data, out, limit, cache):
        searches.append(best_search(model, validation, cache))
        tallies.append(tally_of(model, test, searches[-1], cache))
    scores, config, history = Arm(tallies).scores(), model.checkpoint.config, model.checkpoint.history

    title = f"enhanced, {encoder_title(config.encoder.name)}"
    title += "" if sizes == _OFFICIAL_SIZES else ", on another split"
    rows = [
        ["", "BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "CIDEr"],
        *([name, *(f"{value:.1f}" for value in values), ""] for name, values in PUBLISHED.items()),
        [title, *(scores[name].text() for name in SCORES)],
    ]
    about = {"data": config.data, "split": "test", "photos": len(tallies[0]), "search": searches, "scale": 100}
    results = about | {"model": title, "scores": scores, "published": PUBLISHED}
    plot = plot_bleu(PUBLISHED, title, [scores[name] for name in SCORES[:4]], history)
    return write_report(out, "flickr8k", results, rows, plot)


def best_search(model: Model, validation: Sequence[Example], cache: Path | None) -> SearchOptions:
    options = [
        Request(beam_width=width, length_penalty=penalty, block_repeats=blocked).search(model.about.search)
        for width, penalty, blocked in itertools.product(_BEAM_WIDTHS, _LENGTH_PENALTIES, (True, False))
    ]
    return max(options, key=lambda search: tally_of(model, validation, search, cache).scores()["bleu_4"])
