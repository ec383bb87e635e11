"""`captioner-train pair`: which of two encoders is better, with the decoder, the recipe and the seed the same."""

import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.checkpoint.labels import encoder_title
from captioner.encoders import Encoder
from captioner.language.vocabulary import Vocabulary
from captioner.request import Request
from captioner.support.errors import OptionError
from captioner.support.files import write_atomically
from training.commands import command_line
from training.data import Example, Source, open_data
from training.disk import check_replaceable, check_room
from training.evaluation import gallery, per_photo
from training.evaluation.report import Entrant, build_report, shared_examples
from training.evaluation.table import report_text
from training.features.cache import FeatureCache
from training.loop.initial_model import starting_encoder
from training.loop.launch import train
from training.loop.run_folder import Run
from training.pace import CAPTIONING_STEPS, measure_pace, size_text, state_downloads
from training.processes import start_accelerator
from training.recipes.catalogue import PAIR_DATA, PAIR_ENCODERS, PAIR_OUT, PAIR_RECIPE
from training.recipes.named import make_recipe
from training.recipes.settings import Recipe

log = logging.getLogger(__name__)
_SETTINGS = {
    "description": "Soft attention, one of a pair that differ in their encoder alone",
    # Half the recipe's epochs, down to about the same rate. Its second half adds only 3 points to val CIDEr.
    "epochs": 4,
    "decay": 0.55,
}


def pair(
    data: Source = PAIR_DATA,
    out: Path = PAIR_OUT,
    *,
    left: str = PAIR_ENCODERS[0],
    right: str = PAIR_ENCODERS[1],
    limit: int | None = None,
    changes: Mapping[str, Any] | None = None,
    cache: Path | None = None,
) -> str:
    """Write `out`/left, `out`/right and `out`/report.html, and return the paired test. The same call resumes."""
    if "encoder" in (changes := dict(changes or {})):
        raise OptionError("A pair's encoders are chosen with --left and --right.")
    shared, source = make_recipe(PAIR_RECIPE, _SETTINGS | changes), open_data(data, cache)
    report = out / "report.html"
    check_replaceable(report, gallery.HTML_START)
    state_downloads(source, limit, [left, right])
    accelerator, recipes, encoders = start_accelerator(), {}, []
    for side, name in {"left": left, "right": right}.items():  # Both must be there before either trains.
        encoders.append(starting_encoder(dataclasses.replace(shared, encoder=name), None, accelerator.device))
        name = encoders[-1].config.name
        recipes[out / side] = dataclasses.replace(
            shared, name=encoder_title(name), encoder=name, published_encoder=name
        )
        Run(out / side, recipes[out / side])  # This refuses a folder that holds something else.
    held_out = "test" if source.has("test") else "val"
    splits = {name: source.split(name, limit, boxes=False, photos=False) for name in ("train", "val", held_out)}
    _state_costs(shared, encoders, splits, cache)

    for folder, recipe in recipes.items():
        train(recipe, data, folder, limit=limit, cache=cache)
        accelerator.wait_for_everyone()
    examples = source.split(held_out, limit)
    entrants = [
        dataclasses.replace(
            Entrant.from_model(str(folder), examples, Request(), cache), name=f"{recipe.name} ({folder.name})"
        )
        for folder, recipe in recipes.items()
    ]
    if not accelerator.is_main_process:
        return ""
    asked, examples = len(examples), shared_examples(examples, entrants)
    scores = report_text(
        build_report(entrants, examples, source.name, held_out, extra=(), judged=(), left_out=asked - len(examples))
    )
    columns = [
        per_photo.column_of(entrant.name, list(map(str, entrant.of(examples))), examples) for entrant in entrants
    ]
    page = gallery.report_page(scores, per_photo.photo_rows(examples, columns))
    write_atomically(report, page.encode(errors="backslashreplace"))
    caveat = "The intervals allow for the choice of photos, and not for the seed. To try another: --set seed=1"
    return f"{scores}\n{caveat}\n\n{_next_steps(out, report)}"


def _state_costs(
    recipe: Recipe, encoders: Sequence[Encoder], splits: Mapping[str, Sequence[Example]], cache: Path | None
) -> None:
    training, photos = splits["train"], sum(map(len, splits.values()))
    vocabulary = Vocabulary.build((text for example in training for text in example.captions), recipe.min_word_count)
    steps = recipe.epochs * math.ceil((len(training) + CAPTIONING_STEPS * len(splits["val"])) / recipe.batch_photos)
    paces = [measure_pace(recipe, encoder, vocabulary, training[: recipe.batch_photos]) for encoder in encoders]
    caches = [FeatureCache(encoder, cache) for encoder in encoders]
    sizes, place = [photos * features.row_bytes for features in caches], caches[0].folder.parent
    log.info("Disk: %s for the features of %s photos, in %s.", size_text(sum(sizes)), f"{photos:,}", place)
    log.info(
        "Time, at this device's pace just now: about %d min to encode them and %d min to train, less what is done.",
        math.ceil(sum(pace.photo_seconds for pace in paces) * photos / 60),
        math.ceil(sum(pace.step_seconds for pace in paces) * steps / 60),
    )
    lacking = sum(max(size - features.stored_bytes(), 0) for size, features in zip(sizes, caches, strict=True))
    check_room(place, lacking, "Caching both encoders' features")
    if len(grids := {"×".join(map(str, encoder.shape[:2])) for encoder in encoders}) > 1:
        log.warning("The encoders' grids differ too: %s.", " and ".join(sorted(grids)))


def _next_steps(out: Path, report: Path) -> str:
    left, right = out / "left", out / "right"
    return "\n".join(
        [
            f"Each photo's captions and faults: {report}",
            "To open the two:",
            f"  {command_line('captioner-demo', '--baseline', left, '--enhanced', right, '--open')}",
            "To host them, after `hf auth login` and with your name for YOU:",
            f"  {command_line('captioner', 'push', '--space', 'YOU/captioner', '--pair', out)}",
        ]
    )
