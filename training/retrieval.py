"""Search by sentence, scored as in Show and Tell: where does a caption's own photo rank among all of a split's?"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from captioner.album import log_likelihoods
from captioner.model import Model
from captioner.search import MAX_LENGTH
from captioner.vocabulary import tokenize
from training.cache import FeatureCache
from training.data import Example
from training.evaluation import cached_examples
from training.processes import progress_bar

TITLES = {
    "recall_1": "Search: own photo first",
    "recall_10": "Search: among the first ten",
    "median_rank": "Search: median rank, not ×100",
}


def retrieval_scores(model: Model, examples: Sequence[Example], cache: Path | None = None) -> dict[str, float]:
    """Each photo's first caption is a query. The work grows with the square of the photos. A tie counts against."""
    features = FeatureCache(model.encoder, cache)
    usable = cached_examples(examples, features)
    queries = [" ".join(tokenize(example.captions[0])[: MAX_LENGTH - 1]) for example in usable]
    with progress_bar("Searching", len(usable), "photo") as progress:

        def read(chosen: range) -> Tensor:
            progress.update(len(chosen))
            return features.read([usable[at].photo for at in chosen])

        found = log_likelihoods(model, read, len(usable), queries)
    ranks = (found >= found.diagonal()).sum(0)
    recalls = {f"recall_{most}": 100 * float((ranks <= most).mean()) for most in (1, 10)}
    return recalls | {"median_rank": float(np.median(ranks))}
