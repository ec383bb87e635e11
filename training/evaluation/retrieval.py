"""Search by sentence, scored as in Show and Tell: where does a caption's own photo rank among all of a split's?"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from captioner.encoders import Features
from captioner.explain.album import log_likelihoods
from captioner.explain.judging import Judge
from captioner.language.text import tokenize
from captioner.models.model import Model
from captioner.request import MAX_LENGTH
from training.data import Example
from training.features.cache import FeatureCache
from training.features.photos import PhotoFeatures, cached_examples
from training.processes import progress_bar

TITLES = {
    f"{key}{name}": f"{method}: {title}"
    for key, method in (("", "Search"), ("judge_", "Judged search"))
    for name, title in {
        "recall_1": "own photo first",
        "recall_10": "among the first ten",
        "median_rank": "median rank, not ×100",
    }.items()
}


def retrieval_scores(model: Model, examples: Sequence[Example], cache: Path | None) -> dict[str, float]:
    """Each photo's first caption is a query. The work grows with the square of the photos. A tie counts against."""
    features = FeatureCache(model.encoder, cache)
    usable = cached_examples(examples, features)
    with progress_bar("Searching", len(usable), "photo") as progress:

        def read(chosen: range) -> list[Features]:
            progress.update(len(chosen))
            return features.features([usable[at].photo for at in chosen])

        return _recalls(log_likelihoods(model, read, len(usable), _queries(usable)))


def judged_retrieval_scores(judge: Judge, photos: PhotoFeatures, examples: Sequence[Example]) -> dict[str, float]:
    """The same, ranked by the judge. `photos` has its features of the examples."""
    pooled_vectors = torch.stack([judge.pooled(*photos.features([example.photo])).clone() for example in examples])
    return {
        f"judge_{name}": score
        for name, score in _recalls(judge.fits(pooled_vectors, _queries(examples)).numpy()).items()
    }


def _queries(examples: Sequence[Example]) -> list[str]:
    return [" ".join(tokenize(example.captions[0])[: MAX_LENGTH - 1]) for example in examples]


def _recalls(fits: NDArray) -> dict[str, float]:
    """From scores [photos, queries]."""
    ranks = (fits >= fits.diagonal()).sum(0)
    recalls = {f"recall_{most}": 100 * float((ranks <= most).mean()) for most in (1, 10)}
    return recalls | {"median_rank": float(np.median(ranks))}
