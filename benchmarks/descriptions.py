"""Long descriptions by SmolVLM of photos with boxes. Each result is kept as it comes, so a run can go on later."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from captioner import Caption, Features, Model
from captioner.models.setup import Setup
from captioner.request import Request
from captioner.support.files import default_cache_folder
from training.data import Example, open_data
from training.data.splits import sample
from training.features.cache import FeatureCache

REQUEST = Request(prompt="Describe this image in detail.", max_length=150)
Record = dict[str, Any]


def boxed_photos(data: str, split: str, count: int) -> list[Example]:
    return sample([example for example in open_data(data).split(split) if example.boxes], count)


def kept(
    name: str,
    model: Model,
    examples: Sequence[Example],
    work: Callable[[list[Example], list[Features]], Iterator[Record]],
) -> list[Record]:
    """A record for each example. `work` makes those that the file of this name lacks, a batch at a time."""
    file, cache = default_cache_folder() / "descriptions" / f"{name}.jsonl", FeatureCache(model.encoder)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    records = {record["photo"]: record for record in map(json.loads, file.read_text().splitlines())}
    missing = [example for example in examples if example.photo.name not in records]
    for first in range(0, len(missing), size := model.decoder.photos_at_once):
        batch = missing[first : first + size]
        cache.fill(photos := [example.photo for example in batch])
        for photo, record in zip(photos, work(batch, cache.features(photos)), strict=True):
            records[photo.name] = record | {"photo": photo.name}
            with file.open("a") as lines:
                print(json.dumps(records[photo.name]), file=lines)
    return [records[example.photo.name] for example in examples]


def described(name: str, model: Model, examples: Sequence[Example], **options: Any) -> list[Record]:
    def work(batch: list[Example], photos: list[Features]) -> Iterator[Record]:
        groups = [[photo] for photo in photos] if "adjust" in options else [photos]  # A predictor follows one text.
        for group in groups:
            for caption in model.caption_many(group, request=REQUEST, **options):
                yield {"text": caption.text, "tokens": caption.tokens, "cut_off": caption.cut_off}

    return kept(name, model, examples, work)


def reread(model: Model, features: Features, record: Record) -> tuple[Setup, Caption]:
    setup = Setup(model, features, REQUEST)
    return setup, setup.caption(setup.follow([*record["tokens"], model.vocabulary.end]))
