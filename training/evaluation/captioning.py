"""Score a model on its features, always from free decoding."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from captioner.caption import Caption
from captioner.checkpoint.format import Scores
from captioner.encoders import Features
from captioner.models.model import Model
from captioner.request import Request, SearchOptions
from training.data import Example
from training.evaluation.references import fair_examples
from training.evaluation.scoring import Tally
from training.features.cache import FeatureCache
from training.features.photos import CHUNK, PhotoFeatures, cached_examples
from training.processes import progress_bar, share_out


def evaluate(
    model: Model,
    examples: Sequence[Example],
    data_name: str,
    search: SearchOptions | None = None,
    cache: Path | None = None,
) -> Scores:
    """Every score ×100, with its interval. Those about objects come only if the examples have boxes."""
    search = search or model.about.search
    usable, captions = caption_usable(model, examples, search, cache)
    by_photo = {example.photo: caption for example, caption in zip(usable, captions, strict=True)}
    usable = fair_examples(usable, captions, model.about.name, model.about.seen)
    tally = Tally.of([by_photo[example.photo] for example in usable], usable, model.about.seen)
    return Scores(data_name, len(usable), search, tally.scores(), tally.intervals())


def caption_usable(
    model: Model,
    examples: Sequence[Example],
    search: SearchOptions,
    cache: Path | None = None,
    request: Request | None = None,
) -> tuple[list[Example], list[Caption]]:
    """The examples whose photos can be read, and the model's caption for each."""
    features = FeatureCache(model.encoder, cache)
    usable = cached_examples(examples, features)
    return usable, caption_examples(model, usable, features, search, request)


def caption_examples(
    model: Model,
    examples: Sequence[Example],
    cache: PhotoFeatures,
    search: SearchOptions,
    request: Request | None = None,
) -> list[Caption]:
    """Caption examples that are in the cache. Several processes share them out, and each gets all the captions."""

    def features(mine: Sequence[Example]) -> Iterator[Features]:
        with progress_bar("Captioning", len(mine), "photo") as progress:
            for first in range(0, len(mine), CHUNK):
                for encoded in cache.features([example.photo for example in mine[first : first + CHUNK]]):
                    yield encoded
                    progress.update()

    asked = (request or Request()).changed(**vars(search))
    return share_out(lambda mine: model.caption_many(features(mine), request=asked), examples)
