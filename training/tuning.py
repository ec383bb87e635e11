"""`captioner-train tune`: fit a trained model to a small set of one's own, with settings that follow from its size."""

import dataclasses
import gc
import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import captioner
from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.format import Checkpoint
from captioner.checkpoint.shipped import OFFERED, shipped_names
from captioner.cli.formats import printable
from captioner.language.text import written_words
from captioner.language.vocabulary import Vocabulary
from captioner.models.loading import load_checkpoint_of
from captioner.models.model import Model
from captioner.request import MAX_LENGTH
from captioner.support.errors import OptionError
from training.commands import command_line
from training.data import DataError, Example, Source
from training.data.splits import sample
from training.evaluation.captioning import caption_usable
from training.loop.launch import train
from training.loop.run_folder import open_run_data, stored_recipe
from training.processes import start_accelerator
from training.recipes.named import adapter_recipe, make_recipe
from training.recipes.settings import Recipe

LEAST_PHOTOS = 20
_STEPS, _LEAST_EPOCHS, _MOST_EPOCHS = 90, 3, 15
_ADAPTER_STEPS, _ADAPTER_BATCH, _MOST_ADAPTER_EPOCHS = 60, 4, 6  # More only learn the captions by heart.
_PHOTOS_SHOWN, _WORDS_SHOWN = 8, 30
_UNNAMED = "SigLIP gives the new model no names, so that yours win. To keep them, tune with --set name_share=0.3."


def tune(
    data: Source,
    out: Path,
    *,
    init: Source = OFFERED.default,
    base: Source | None = None,
    changes: Mapping[str, Any] | None = None,
    cache: Path | None = None,
) -> str:
    """Leave the model in `out`, and return a summary of what it learned. `changes` are as in `make_recipe`."""
    source, device = open_run_data(data, out, cache), start_accelerator().device
    training = source.split("train", boxes=False)
    if len(training) < LEAST_PHOTOS and (count := len(source.split("all", boxes=False))) < LEAST_PHOTOS:
        raise DataError(f"Tuning needs {LEAST_PHOTOS} photos with captions, and “{source.name}” has {count}.")
    parent = load_checkpoint_of(init) if find_folder(init).kind == "checkpoint" else None
    if parent is not None and not parent.config.recipe.get("teacher_forcing", True):
        raise OptionError(f"“{init}” was trained to be weak, and tuning would undo that. Start from another model.")
    # It is loaded again below, since a large one must not lie in memory beside the one that learns.
    begun = {} if parent else {key: value for key, value in stored_recipe(out).items() if key == "search.max_length"}
    recipe = _recipe(captioner.load(init, base=base, device=device), parent, training, begun | dict(changes or {}))
    train(recipe, data, out, cache=cache, init=init, base=base)

    held_out = source.split("test" if source.has("test") else "val", boxes=False)
    gc.collect()
    old, new = captioner.load(init, base=base, device=device), captioner.load(out, device=device)
    command = command_line(
        "captioner-demo", "--baseline", init, "--enhanced", out, *(["--base", base] if base else []), "--open"
    )
    return "\n\n".join(
        [
            _before_and_after(old, new, sample(held_out, _PHOTOS_SHOWN), cache),
            *([] if parent is None else [_words(old, new, training, recipe)]),
            *([_UNNAMED] if old.about.names_things and not new.about.names_things else []),
            f"To see the old and the new side by side:\n  {command}",
        ]
    )


def _recipe(old: Model, parent: Checkpoint | None, training: Sequence[Example], changes: Mapping[str, Any]) -> Recipe:
    stem = old.about.name.removesuffix("-tuned")
    name = f"{stem}-custom" if f"{stem}-tuned" in shipped_names() else f"{stem}-tuned"
    given = {"name": name, "description": f"{old.about.name}, tuned on other captions", "select": "last", **changes}
    if parent is None:
        recipe = adapter_recipe(old, _adapter_settings(training) | given)
    else:
        recipe = make_recipe("m2-starter", _settings(training, parent) | given, parent)
    steps = recipe.epochs * math.ceil(len(training) / recipe.batch_photos)
    return recipe if "warmup_steps" in changes else dataclasses.replace(recipe, warmup_steps=steps // 10)


def _settings(training: Sequence[Example], parent: Checkpoint) -> dict[str, Any]:
    """About as many steps for any small set. A few val photos cannot choose an epoch, so the last is kept."""
    photos, captions = len(training), sum(len(example.captions) for example in training)
    batch = min(max(photos // 12, 4), 16)
    steps = math.ceil(photos / batch)
    epochs = min(max(round(_STEPS / steps), _LEAST_EPOCHS), _MOST_EPOCHS)
    return {
        "published_encoder": parent.config.stands_in_for or parent.config.encoder.name,
        "min_word_count": 1 if captions < 100 else 2 if captions < 5000 else 3,
        "batch_photos": batch,
        "epochs": epochs,
        "learning_rate": 2e-4 * math.sqrt(batch / 10),
        "decay": 0.2 ** (1 / epochs),
        "average": 0.9,
        "weight_decay": 0.0,
        "label_smoothing": 0.0,
        "doubly_stochastic": 0.0,
    }


def _adapter_settings(training: Sequence[Example]) -> dict[str, Any]:
    """Its captions may be a little longer than the longest of these that it can learn."""
    lengths = [len(written_words(caption)) for example in training for caption in example.captions]
    longest = max((length for length in lengths if length < MAX_LENGTH), default=MAX_LENGTH)
    epochs = min(max(round(_ADAPTER_STEPS * _ADAPTER_BATCH / len(training)), 1), _MOST_ADAPTER_EPOCHS)
    return {
        "search.max_length": min(longest * 5 // 4 + 5, MAX_LENGTH),
        "batch_photos": _ADAPTER_BATCH,
        "epochs": epochs,
        "learning_rate": 1e-3,
        "decay": 0.2 ** (1 / epochs),
    }


def _before_and_after(old: Model, new: Model, examples: Sequence[Example], cache: Path | None) -> str:
    examples, before = caption_usable(old, examples, old.about.search, cache)
    after = caption_usable(new, examples, new.about.search, cache)[1]
    lines = ["On photos that it did not train on:"]
    for example, *captions in zip(examples, before, after, strict=True):
        texts = zip(("wanted", "before", "after"), (example.captions[0], *captions), strict=True)
        lines += [f"  {example.photo.name}", *(f"    {title:<8}{text}" for title, text in texts)]
    return "\n".join(map(printable, lines))


def _words(old: Model, new: Model, training: Sequence[Example], recipe: Recipe) -> str:
    assert isinstance(new.vocabulary, Vocabulary)
    captions = [new.vocabulary.split(caption) for example in training for caption in example.captions]
    length, least = recipe.search.max_length, recipe.min_word_count
    counts, read = Counter(itertools.chain(*captions)), {word for words in captions for word in words[:length]}
    fresh = [word for word, _ in counts.most_common() if word not in old.vocabulary]

    def listed(test: Callable[[str], bool]) -> str:
        words = list(filter(test, fresh))
        more = f", and {len(words) - _WORDS_SHOWN:,} more" * (len(words) > _WORDS_SHOWN)
        return f"{', '.join(words[:_WORDS_SHOWN])}{more}" or "none"

    reason = f", as they occur under {least} times" * (least > 1)
    lines = [
        f"Words learned: {listed(lambda word: word in read and word in new.vocabulary)}.",
        f"Words left out{reason}: {listed(lambda word: word in read and word not in new.vocabulary)}.",
    ]
    if not read.issuperset(fresh):
        cut = listed(lambda word: word not in read)
        lines.append(f"Words left out, as they occur only after the cut at {length} tokens: {cut}.")
    return "\n".join(lines)
