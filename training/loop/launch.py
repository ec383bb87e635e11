"""Train a model, from its data to its checkpoint. The same call on the same folder resumes."""

import contextlib
import dataclasses
import hashlib
import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator

from captioner.checkpoint.format import TrainingData
from captioner.language.text import joined_words
from captioner.request import MAX_LENGTH
from captioner.support.errors import CaptionerError, OptionError
from captioner.support.files import write_atomically
from training.data import DataError, Example, Source, mix
from training.data.cleaning import in_sentence_case, typical_captions
from training.data.splits import sample
from training.features.cache import FeatureCache
from training.features.photos import PhotoFeatures, cached_splits
from training.loop.checkpoint_student import CheckpointStudent
from training.loop.run_folder import TOML, Run, open_run_data
from training.loop.student import Student
from training.loop.trainer import Trainer, Watcher
from training.losses.objective import uses_bf16
from training.processes import start_accelerator
from training.recipes.config_file import Inputs, settings_toml
from training.recipes.settings import LoraSettings, Recipe

log = logging.getLogger(__name__)
_LEAST_VAL = 50


def train(
    recipe: Recipe,
    data: Source | Sequence[Source],
    out: Path,
    *,
    limit: int | None = None,
    cache: Path | None = None,
    data_name: str | None = None,
    data_terms: str = "",
    init: Source | None = None,
    base: Source | None = None,
    val_data: Source | None = None,
    watch: Watcher | None = None,
    module: type[torch.nn.Module] | None = None,
) -> None:
    """Leave the best epoch's checkpoint in `out`. `limit` caps the photos of each split.

    Several data sets are mixed, in validation too unless `val_data` names one for that. `init` is a model to start
    from, for which `make_recipe` has an argument as well. If it is adapters, `base` can say where their model is.
    `module` is a user's own decoder, which `lab.train` passes.
    """
    sources = [data] if isinstance(data, str | os.PathLike) else data
    inputs = Inputs(
        data=list(map(_lasting, sources)),
        val_data=None if val_data is None else _lasting(val_data),
        init=None if init is None else _lasting(init),
        base=None if base is None else _lasting(base),
        limit=limit,
        data_name=data_name,
        data_terms=data_terms,
    )
    accelerator = start_accelerator()
    run, hardware = Run(out, recipe), _hardware(recipe, accelerator)
    sets = [open_run_data(source, out, cache) for source in sources]
    val_sets = sets if val_data is None else [open_run_data(val_data, out, cache)]
    # Before any download of data, as it may be refused.
    student = _student(recipe, init, base, accelerator.device, module)
    encoder = student.encoder

    features = PhotoFeatures(encoder) if recipe.finetune_blocks else FeatureCache(encoder, cache)
    splits = mix(sets, "train", limit, boxes=False), mix(val_sets, "val", limit, boxes=True)
    training, validation = cached_splits(list(map(student.learnable, splits)), features)
    validation = _unlearned(validation, training, features, run)
    if recipe.typical_captions:
        training = typical_captions(training, recipe.typical_captions)
    if recipe.sentence_case:
        training = in_sentence_case(training)
    captions = [caption for example in training for caption in example.captions]
    about = TrainingData(
        name=data_name or " and ".join(dict.fromkeys(data_set.name for data_set in sets)),
        photos=len(training),
        captions=len(captions),
        terms=data_terms or " ".join(dict.fromkeys(data_set.terms for data_set in sets if data_set.terms)),
    )
    trainable = student.prepare(about, training, features, run)
    _warn_of_sizes(recipe, len(training), len(validation))
    if not trainable.vocabulary.in_parts:
        _warn_of_words(recipe, sample(captions, 1000), run)

    accelerator.wait_for_everyone()
    with contextlib.ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(run.locked())
            run.claim(encoder.config.revision, _fingerprint([*training, *validation], features), student.digest)
            write_atomically(out / TOML, settings_toml(inputs, dataclasses.asdict(recipe)))
        accelerator.wait_for_everyone()
        log.info(
            "Training %s on %d photos, %d captions and %s, %s.",
            *(recipe.name, about.photos, about.captions, trainable.size, hardware),
        )
        try:
            trainer = Trainer(recipe, student, trainable, features, run, accelerator, watch)
            trainer.fit(training, validation, about.name if val_data is None else val_sets[0].name)
        except OSError as error:
            raise CaptionerError(
                f"The run stopped on a file: {error}. What was saved in “{out}” is whole, and the same command "
                "goes on from there."
            ) from error


def _student(
    recipe: Recipe, init: Source | None, base: Source | None, device: torch.device, module: type[torch.nn.Module] | None
) -> Student:
    if init is None or not isinstance(recipe.decoder, LoraSettings):
        if base is not None:
            raise OptionError("--base goes with an --init that is LoRA adapters.")
        return CheckpointStudent(recipe, init, device, module)
    from training.loop.adapters import AdapterStudent  # peft takes seconds to import.

    return AdapterStudent(recipe, init, device, base)


def _lasting(source: Source) -> str:
    """A path that holds from any working folder, or the name as it is."""
    return str(Path(source).resolve()) if os.path.exists(source) else str(source)


def _hardware(recipe: Recipe, accelerator: Accelerator) -> str:
    processes = f" in {accelerator.num_processes} processes" if accelerator.num_processes > 1 else ""
    return f"on {accelerator.device.type}{' with bf16' if uses_bf16(recipe, accelerator.device) else ''}{processes}"


def _warn_of_sizes(recipe: Recipe, training: int, validation: int) -> None:
    if recipe.warmup_steps > (steps := recipe.epochs * math.ceil(training / recipe.batch_photos)):
        log.warning(
            "The warm-up of %d steps outlasts the run's %d, so little will be learned. Use --set warmup_steps=%d, "
            "or for a small set `captioner-train tune`.",
            *(recipe.warmup_steps, steps, steps // 10),
        )
    if validation < _LEAST_VAL:
        kept = "" if recipe.select == "last" else ", and so is the choice of the best epoch"
        log.warning("Val has only %d photos, so its scores are mostly chance%s.", validation, kept)


def _warn_of_words(recipe: Recipe, captions: Sequence[str], run: Run) -> None:
    words = list(map(run.tokenizer, captions))
    if words != list(map(joined_words, captions)):
        log.warning(
            "This run goes on with an older way to split words, which misreads these. A new run will do better."
        )
    lengths = sorted(map(len, words))
    if (usual := lengths[len(lengths) * 9 // 10]) >= recipe.search.max_length:
        log.warning(
            "A tenth of the captions or more are cut to %d tokens. To keep them whole: --set search.max_length=%d",
            *(recipe.search.max_length, min(usual * 5 // 4, MAX_LENGTH)),
        )


def _unlearned(
    validation: list[Example], training: Sequence[Example], features: PhotoFeatures, run: Run
) -> list[Example]:
    """Val without the training photos, which another of several data sets may hold."""
    learned = {features.digests[example.photo] for example in training}
    kept = [example for example in validation if features.digests[example.photo] not in learned]
    if not (twice := len(validation) - len(kept)):
        return validation
    if run.reading == 1:
        log.warning("This run goes on with its split, in which %d val photos are training photos too.", twice)
        return validation
    if not kept:
        raise DataError(f"Every val photo, such as “{validation[0].photo}”, is a training photo too. Give other ones.")
    log.warning("Leaving %d photos out of val, as they are training photos too.", twice)
    return kept


def _fingerprint(examples: Sequence[Example], features: PhotoFeatures) -> str:
    """The same for the same photos and captions, wherever the folder lies."""
    digest = hashlib.sha256()
    for example in examples:
        digest.update(repr((features.digests[example.photo], example.captions)).encode())
    return digest.hexdigest()[:16]
