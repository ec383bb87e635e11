"""Score a model on cached features, always from free decoding."""

import logging
from collections.abc import Sequence
from pathlib import Path

from captioner.checkpoint import Scores
from captioner.model import Features, Model
from captioner.search import SearchOptions
from training.cache import FeatureCache
from training.data import DataError, Example
from training.grounding import grounding_metrics
from training.metrics import caption_metrics

log = logging.getLogger(__name__)


def evaluate(
    model: Model,
    examples: Sequence[Example],
    data_name: str,
    search: SearchOptions | None = None,
    cache: Path | None = None,
) -> Scores:
    """Every score ×100. Those of attention come only if the examples have boxes."""
    features = FeatureCache(model.encoder, cache)
    usable = cached_examples(examples, features)
    search = search or model.search_options()
    return Scores(data_name, len(usable), search, measure(model, usable, features, search))


def cached_examples(examples: Sequence[Example], cache: FeatureCache) -> list[Example]:
    """Put the examples' features in the cache, and return those whose photos could be read."""
    failed = cache.fill([example.photo for example in examples])
    usable = [example for example in examples if example.photo not in failed]
    if not usable:
        raise DataError(f"None of the {len(examples)} photos can be read. {next(iter(failed.values()))}")
    if failed:
        log.warning("Skipping %d of %d photos:\n  %s", len(failed), len(examples), "\n  ".join(failed.values()))
    return usable


def measure(model: Model, examples: Sequence[Example], cache: FeatureCache, search: SearchOptions) -> dict[str, float]:
    """Caption and score examples that are in the cache."""
    features = (Features(cache.encoder.config, cache.read([example.photo])[0]) for example in examples)
    captions = model.caption_many(features, **vars(search))
    words = caption_metrics([caption.text for caption in captions], [example.captions for example in examples])
    return words | grounding_metrics(captions, [example.boxes for example in examples])
