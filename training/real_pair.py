"""`captioner-train real-pair`: the shipped `baseline` and `enhanced`, moved to the encoders of their papers.

A ridge regression gives each decoder a map from its new encoder. Captions then train the map and the decoder together.
Every step leaves its result on disk, so the same call goes on where the last one stopped.
"""

import dataclasses
import itertools
import logging
import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

import captioner
from captioner.checkpoint.format import CONFIG, Checkpoint, load_checkpoint
from captioner.checkpoint.labels import encoder_label, encoder_title, reported_scores
from captioner.checkpoint.shipped import PAIR, STARTERS
from captioner.encoders import describe_encoder
from captioner.encoders.adapter import Adapter, AdapterConfig
from captioner.encoders.network import encoder_source, trial_encoder
from captioner.support.errors import OptionError
from captioner.support.files import check_unused
from training import adapt
from training.commands import command_line
from training.data import DataSet, Example, Source, open_data
from training.data.sources import captioned_or_bare
from training.disk import check_room, default_cache_folder, locked, real_pair_folder
from training.evaluation.captioning import evaluate
from training.features.cache import stored_bytes
from training.loop.launch import train
from training.pace import CAPTIONING_STEPS, measure_pace, photo_seconds, size_text, state_downloads
from training.processes import start_accelerator
from training.recipes.catalogue import PAIR_DATA, PAIR_ENCODERS, REAL_PAIR_PHOTOS, REAL_PAIR_SETTINGS
from training.recipes.named import make_recipe
from training.recipes.settings import Recipe
from training.saving import save

log = logging.getLogger(__name__)
_UNFINISHED = ".unfinished"
_USUAL_WORDS, _FITTING_STEPS = 11, 1  # of a COCO caption; and what the regression takes for a batch, in training steps


@dataclasses.dataclass(frozen=True)
class _Move:
    name: str
    encoder: str
    out: Path
    changes: Mapping[str, Any]

    @property
    def shipped(self) -> Path:
        return STARTERS / self.name

    def stage(self, name: str) -> Path:
        return self.out.parent / _UNFINISHED / f"{self.name}-{name}"

    def recipe(self, start: Checkpoint) -> Recipe:
        return make_recipe(f"{self.name}-starter", REAL_PAIR_SETTINGS | dict(self.changes), start)


def real_pair(
    data: Source = PAIR_DATA,
    out: Path | None = None,
    *,
    left: str = PAIR_ENCODERS[0],
    right: str = PAIR_ENCODERS[1],
    limit: int = REAL_PAIR_PHOTOS,
    stride: int | None = None,
    penalty: float = adapt.PENALTY,
    changes: Mapping[str, Any] | None = None,
    cache: Path | None = None,
) -> str:
    """Write `out`/baseline and `out`/enhanced, and return their scores. By default they go where the app looks.

    Photos without captions give the ridge regression alone, and no scores.
    """
    out, accelerator = out or real_pair_folder(), start_accelerator()
    if accelerator.num_processes > 1:
        raise OptionError("real-pair is work for one process. Start it without a launcher.")
    both = [_Move(name, encoder, out / name, changes or {}) for name, encoder in zip(PAIR, (left, right), strict=True)]
    if moves := [move for move in both if not _is_finished(move)]:
        source, numbers = _open(data, cache), itertools.count(1)
        state_downloads(source, limit, [move.encoder for move in moves])
        _state_costs(moves, source.split_sizes(limit), stride, cache, accelerator.device)

        def step(title: str) -> None:
            log.info("Step %d of %d: %s.", next(numbers), 2 + 2 * len(moves), title, extra={"is_step": True})

        with locked(out):
            step(f"getting {' and '.join(encoder_title(move.encoder) for move in moves)}")
            for move in moves:  # Either may be refused, so both come before the photos.
                describe_encoder(move.encoder, 32)
            step("getting the photos")
            splits = {name: source.split(name, limit) for name in source.split_sizes(limit)}
            for move in moves:
                step(f"fitting {move.name} to {encoder_title(move.encoder)}")
                if not (move.stage("map") / CONFIG).exists():
                    shutil.rmtree(move.stage("map"), ignore_errors=True)
                    settings: dict[str, Any] = {"limit": min(limit, adapt.PHOTOS), "stride": stride, "penalty": penalty}
                    adapt.adapt(move.shipped, move.encoder, data, move.stage("map"), cache=cache, **settings)
                _check_encoder(move, move.stage("map"), out / _UNFINISHED)
                if "train" in splits:
                    step(f"training and scoring {move.name}")
                    _train_and_score(move, data, source.name, splits.get("test", ()), limit, cache)
                else:
                    step(f"keeping {move.name} as it is, since the photos have no captions to train or score it on")
                move.stage("scored" if "train" in splits else "map").replace(move.out)
            shutil.rmtree(out / _UNFINISHED)
    return _summary(out)


def _open(data: Source, cache: Path | None) -> DataSet:
    folder = Path(data).expanduser()
    return captioned_or_bare(folder) if folder.is_dir() else open_data(data, cache)


def _is_finished(move: _Move) -> bool:
    if not (move.out / CONFIG).exists():
        check_unused(move.out)
        return False
    _check_encoder(move, move.out, move.out)
    log.info("“%s” is finished. To make it anew, delete it.", move.out)
    return True


def _check_encoder(move: _Move, checkpoint: Path, to_delete: Path) -> None:
    if (stored := load_checkpoint(checkpoint).config.encoder.name) != encoder_source(move.encoder)[0]:
        raise OptionError(
            f"“{to_delete}” holds {move.name} on {encoder_title(stored)}, not on {encoder_title(move.encoder)}. "
            "Delete that folder, or choose another with --out."
        )


def _state_costs(
    moves: Sequence[_Move], sizes: Mapping[str, int], stride: int | None, cache: Path | None, device: torch.device
) -> None:
    photos, training = sum(sizes.values()), sizes.get("train", 0)
    fitted, seconds, needed, stored = min(training or photos, adapt.PHOTOS), 0.0, 0, 0
    for move in moves:
        start = load_checkpoint(move.shipped)
        old = trial_encoder(start.config.encoder.name, start.config.encoder.stride, device)
        new = trial_encoder(move.encoder, stride or old.config.stride, device)
        config = AdapterConfig("", new.feature_size, old.shape[0], old.shape[1], fitted)
        recipe, encoded = move.recipe(start), photos if training else fitted
        batch = [Example("", Path(), ("a " * _USUAL_WORDS,) * 5)] * recipe.batch_photos
        pace = measure_pace(recipe, new, start.vocabulary, batch, Adapter(config, old.feature_size).requires_grad_())
        captioned = recipe.epochs * sizes.get("val", 0) + sizes.get("test", 0)
        steps = (recipe.epochs * training + CAPTIONING_STEPS * captioned + _FITTING_STEPS * fitted) / len(batch)
        seconds += fitted * photo_seconds(old) + encoded * pace.photo_seconds + steps * pace.step_seconds
        needed += fitted * old.blank.to_row().nbytes + encoded * new.blank.to_row().nbytes
        stored += sum(stored_bytes(encoder.config.name, cache) for encoder in (old, new))
    place = cache or default_cache_folder()
    log.info("Disk: %s for features, in %s.", size_text(needed), place)
    log.info("Time, at this device's pace just now: about %d min, less what is done.", math.ceil(seconds / 60))
    check_room(place, needed - stored, "Caching the features")


def _train_and_score(
    move: _Move, data: Source, data_name: str, test: Sequence[Example], limit: int, cache: Path | None
) -> None:
    start = load_checkpoint(move.stage("map"))
    train(move.recipe(start), data, move.stage("run"), limit=limit, cache=cache, init=move.stage("map"))
    model = captioner.load(move.stage("run"), device=start_accelerator().device)
    if test:
        model.checkpoint.scores["test"] = evaluate(model, test, data_name, cache=cache)
    save(model.checkpoint, move.stage("scored"))


def _summary(out: Path) -> str:
    lines = []
    for name in PAIR:
        checkpoint = load_checkpoint(out / name)
        split, scores = reported_scores(checkpoint)
        measured = "not measured"
        if scores is not None:
            measured = (
                f"CIDEr {scores.text('cider')}, BLEU-4 {scores.text('bleu_4')} on {scores.photos:,} {split} photos"
            )
        lines.append(f"{name} on {encoder_label(checkpoint)}: {measured}")
    named = () if out == real_pair_folder() else ("--real-pair", out)
    return "\n".join(
        [
            *lines,
            "Brackets hold 95% intervals. The two differ in their decoders too: `captioner-train pair` tests encoders.",
            "",
            "To open them:",
            f"  {command_line('captioner-demo', *named, '--open')}",
            "To host them, after `hf auth login` and with your name for YOU:",
            f"  {command_line('captioner', 'push', '--space', 'YOU/captioner', '--pair', out)}",
        ]
    )
