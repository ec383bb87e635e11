"""Score a model on its features, always from free decoding."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from captioner.caption import Caption
from captioner.checkpoint import Scores
from captioner.model import Features, Model
from captioner.search import SearchOptions
from training.cache import FeatureCache
from training.data import DataError, Example
from training.features import CHUNK, PhotoFeatures
from training.processes import progress_bar, share_out
from training.scoring import Tally

log = logging.getLogger(__name__)


def evaluate(
    model: Model,
    examples: Sequence[Example],
    data_name: str,
    search: SearchOptions | None = None,
    cache: Path | None = None,
) -> Scores:
    """Every score ×100, with its interval. Those about objects come only if the examples have boxes."""
    search = search or model.search_options()
    usable, captions = caption_usable(model, examples, search, cache)
    tally = Tally.of(captions, usable, model.checkpoint.seen)
    return Scores(data_name, len(usable), search, tally.scores(), tally.intervals())


def caption_usable(
    model: Model, examples: Sequence[Example], search: SearchOptions, cache: Path | None = None, naming: bool = True
) -> tuple[list[Example], list[Caption]]:
    """The examples whose photos can be read, and the model's caption for each."""
    features = FeatureCache(model.encoder, cache)
    usable = cached_examples(examples, features)
    return usable, caption_examples(model, usable, features, search, naming)


def cached_examples(examples: Sequence[Example], cache: PhotoFeatures) -> list[Example]:
    """Put the examples' features in the cache, and return those whose photos could be read."""
    return cached_splits([examples], cache)[0]


def cached_splits(splits: Sequence[Sequence[Example]], cache: PhotoFeatures) -> list[list[Example]]:
    """The same for several splits at once, so that the room for all of them is checked first."""
    photos = [example.photo for examples in splits for example in examples]
    failed = cache.fill(photos)
    usable = [[example for example in examples if example.photo not in failed] for examples in splits]
    for examples, left in zip(splits, usable, strict=True):
        if not left:
            raise DataError(f"None of the {len(examples)} photos can be read. {failed[examples[0].photo]}")
    if failed:
        log.warning("Skipping %d of %d photos:\n  %s", len(failed), len(photos), "\n  ".join(failed.values()))
    return usable


def caption_examples(
    model: Model, examples: Sequence[Example], cache: PhotoFeatures, search: SearchOptions, naming: bool = True
) -> list[Caption]:
    """Caption examples that are in the cache. Several processes share them out, and each gets all the captions."""

    def features(mine: Sequence[Example]) -> Iterator[Features]:
        with progress_bar("Captioning", len(mine), "photo") as progress:
            for first in range(0, len(mine), CHUNK):
                for one in cache.features([example.photo for example in mine[first : first + CHUNK]]):
                    yield one
                    progress.update()

    return share_out(lambda mine: model.caption_many(features(mine), **vars(search), naming=naming), examples)


def measure(model: Model, examples: Sequence[Example], cache: PhotoFeatures, search: SearchOptions) -> dict[str, float]:
    """Caption and score examples that are in the cache."""
    return Tally.of(caption_examples(model, examples, cache, search), examples, model.checkpoint.seen).scores()
