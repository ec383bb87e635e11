"""`captioner-train real-pair`: `baseline` and `enhanced`, trained on the encoders of their papers.

For a first look, a ridge regression moves each shipped decoder to its new encoder. Then each recipe trains a decoder
anew. Every step leaves its result on disk, so the same call goes on where the last one stopped.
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
from captioner.checkpoint.format import CONFIG, Checkpoint, Scores, load_checkpoint
from captioner.checkpoint.labels import encoder_label, encoder_title, reported_scores
from captioner.checkpoint.shipped import PAIR, STARTERS
from captioner.encoders import Encoder, ImageEncoder, describe_encoder, load_encoder
from captioner.encoders.network import encoder_source, trial_encoder
from captioner.language.text import joined_words
from captioner.language.vocabulary import Vocabulary
from captioner.models.building import from_checkpoint
from captioner.models.model import Model
from captioner.support.errors import OptionError
from captioner.support.files import check_unused, default_cache_folder
from training import adapt
from training.commands import command_line
from training.data import DataSet, Example, Source, open_data
from training.data.sources import captioned_or_bare
from training.disk import check_room, locked, real_pair_folder
from training.evaluation.captioning import evaluate
from training.features.cache import FeatureCache, stored_bytes
from training.features.temporary import TemporaryFeatures
from training.loop.launch import train
from training.loop.run_folder import STATE
from training.loop.student import Student
from training.loop.trainer import Watcher
from training.pace import CAPTIONING_STEPS, measure_pace, photo_seconds, size_text, state_downloads
from training.processes import start_accelerator
from training.real_pair_files import UNFINISHED, ModelFiles, can_improve, val_cider
from training.recipes.catalogue import MAP_RUN_PHOTOS, MAP_RUN_SETTINGS, PAIR_DATA, PAIR_ENCODERS, REAL_PAIR_EPOCHS
from training.recipes.named import make_recipe
from training.recipes.settings import Recipe
from training.saving import save

log = logging.getLogger(__name__)
_USUAL_WORDS, _FITTING_STEPS = 11, 1  # of a COCO caption; and what the regression takes for a batch, in training steps
_PHOTO_BYTES = 14 * 14 * 512 * 2  # VGG-19's features, and as much as ResNet-101's. Larger ones get a coarser grid.


@dataclasses.dataclass(frozen=True)
class _Side(ModelFiles):
    encoder: str

    @property
    def shipped(self) -> Path:
        return STARTERS / self.name

    @property
    def title(self) -> str:
        return encoder_title(self.encoder)

    @property
    def has_map_run(self) -> bool:
        """Version 0.2 trained the map and the moved decoder together, and may have been stopped at that."""
        return not self.is_finished and (self.stage("run") / STATE).exists()


def real_pair(
    data: Source = PAIR_DATA,
    out: Path | None = None,
    *,
    left: str = PAIR_ENCODERS[0],
    right: str = PAIR_ENCODERS[1],
    limit: int | None = None,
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
    both = [_Side(out, name, encoder) for name, encoder in zip(PAIR, (left, right), strict=True)]
    sides = [side for side in both if _has_work(side)]
    features = TemporaryFeatures(out / UNFINISHED / "features.json")
    if sides:
        work = _Work(data, _open(data, cache), limit, stride, penalty, changes or {}, cache, features)
        if not work.has_captions or any(side.has_map_run for side in sides):
            sides = [side for side in sides if not side.is_finished]
        if not sides:
            return _summary(out)
        for side in sides:
            _check_data(side, work.source)
        strides = work.state_costs(sides)
    if sides or (out / UNFINISHED).exists():
        with locked(out):
            if sides:
                work.run(strides)
            features.delete()
            shutil.rmtree(out / UNFINISHED)
    return _summary(out)


@dataclasses.dataclass(frozen=True)
class _Work:
    data: Source
    source: DataSet
    limit: int | None
    stride: int | None
    penalty: float
    changes: Mapping[str, Any]
    cache: Path | None
    features: TemporaryFeatures

    @property
    def device(self) -> torch.device:
        return start_accelerator().device

    @property
    def has_captions(self) -> bool:
        return "train" in self.source.split_sizes(self.limit)

    @property
    def fitting_limit(self) -> int:
        return min(self.limit or adapt.PHOTOS, adapt.PHOTOS)

    def state_costs(self, sides: Sequence[_Side]) -> dict[_Side, int]:
        """Return the stride of each one's encoder."""
        limit = max(map(self._limit, sides), key=lambda photos: photos or math.inf)
        downloads = state_downloads(self.source, limit, [side.encoder for side in sides])
        strides, seconds, needed, stored = {}, 0.0, 0, 0
        for side in sides:
            shipped, sizes = load_checkpoint(side.shipped), self.source.split_sizes(self._limit(side))
            photos, training, val = sum(sizes.values()), sizes.get("train", 0), sizes.get("val", 0)
            fitted = 0 if side.is_finished else min(training or photos, adapt.PHOTOS)
            old = trial_encoder(shipped.config.encoder.name, shipped.config.encoder.stride, self.device)
            new = trial_encoder(side.encoder, self.stride or old.config.stride, self.device)
            if self.stride is None and _row_bytes(new) > _PHOTO_BYTES:
                new = trial_encoder(side.encoder, 2 * new.config.stride, self.device)
            strides[side] = self.stride or new.config.stride
            recipe, encoded = self._recipe(side, strides[side]), photos if training else fitted
            batch = [Example("", Path(), ("a " * _USUAL_WORDS,) * 5)] * recipe.batch_photos
            pace = measure_pace(recipe, new, shipped.vocabulary, batch)
            captioned = (recipe.epochs + 3) * val + sizes.get("test", 0)  # Three are for the preview and the choice.
            steps = (recipe.epochs * training + CAPTIONING_STEPS * captioned + _FITTING_STEPS * fitted) / len(batch)
            seconds += fitted * photo_seconds(old) + encoded * pace.photo_seconds + steps * pace.step_seconds
            for encoder, rows in ((old, fitted), (new, encoded)):
                needed += (size := rows * _row_bytes(encoder))
                stored += min(size, stored_bytes(encoder.config.name, self.cache))
        place, minutes = self.cache or default_cache_folder(), math.ceil(seconds / 60)
        log.info("Disk: %s for features, in %s. They are deleted at the end.", size_text(needed), place)
        estimate = {"news": "estimate"}
        log.info("Time, at this device's pace just now: about %d min, less what is done.", minutes, extra=estimate)
        check_room(place, downloads + needed - stored, "The real pair")
        return strides

    def run(self, strides: Mapping[_Side, int]) -> None:
        """Both first looks come before any training."""
        unseen, trained = [side for side in strides if not side.is_finished], list(strides) * self.has_captions
        numbers, count = itertools.count(1), 1 + len(unseen) + 2 * len(trained)

        def step(title: str) -> None:
            log.info("Step %d of %d: %s.", next(numbers), count, title, extra={"news": "step"})

        step(f"getting {' and '.join(side.title for side in strides)}")
        # Either may be refused, so both come before the photos.
        configs = {side: describe_encoder(side.encoder, stride) for side, stride in strides.items()}
        for side in unseen:
            step(f"moving {side.name} to {side.title}{', for a first look' * self.has_captions}")
            self._move(side, load_encoder(configs[side], self.device))
        for side in trained:
            step(f"training {side.name} on {side.title}")
            run = self._resume_map_run(side) if side.has_map_run else self._train(side, strides[side])
            step(f"scoring {side.name}")
            self._finish(side, run)

    def _limit(self, side: _Side) -> int | None:
        return self.limit or (MAP_RUN_PHOTOS if side.has_map_run else None)

    def _recipe(self, side: _Side, stride: int) -> Recipe:
        own = {"encoder": side.encoder, "stride": stride, "epochs": REAL_PAIR_EPOCHS[side.name]}
        recipe = make_recipe(f"{side.name}-starter", own | dict(self.changes))
        if recipe.map_learning_rate and not side.has_map_run:
            raise OptionError("real-pair trains each decoder anew, with no map. Leave out map_learning_rate.")
        return recipe

    def _move(self, side: _Side, encoder: Encoder) -> None:
        moved = side.stage("map")
        if not (moved / CONFIG).exists():
            shutil.rmtree(moved, ignore_errors=True)
            shipped = captioner.load(side.shipped, device=self.device)
            photos = self.source.training_photos(self.fitting_limit)
            self._will_encode(shipped.encoder, photos)
            self._will_encode(encoder, photos)
            settings: dict[str, Any] = {"limit": self.fitting_limit, "penalty": self.penalty, "cache": self.cache}
            adapt.adapt(side.shipped, side.encoder, self.data, moved, stride=encoder.config.stride, **settings)
        _check_encoder(side, moved, side.folder / UNFINISHED)
        if not self.has_captions:
            log.info("Keeping %s so, since the photos have no captions to train or score it on.", side.name)
            side.finish(moved)
        elif side.latest_preview() is None and not side.has_map_run:
            model = captioner.load(moved, device=self.device)
            _offer(side, dataclasses.replace(model.checkpoint, scores={"val": self._score(side, model, "val")}))

    def _train(self, side: _Side, stride: int) -> Path | None:
        """Return the run's folder, unless there is too little to learn from."""
        recipe, run = self._recipe(side, stride), side.stage("training")
        examples, val = (self.source.split(name, self.limit, boxes=False) for name in ("train", "val"))
        captions = [caption for example in examples for caption in example.captions]
        if not Vocabulary.build(captions, recipe.min_word_count, joined_words).words:
            log.warning("No word occurs %d times, which is too little to train on.", recipe.min_word_count)
            return None
        encoder = load_encoder(describe_encoder(side.encoder, stride), self.device)
        self._will_encode(encoder, [example.photo for example in (*examples, *val)])
        watch = None if side.is_finished else _offering_epochs(side, run)
        train(recipe, self.data, run, limit=self.limit, cache=self.cache, watch=watch)
        return run

    def _resume_map_run(self, side: _Side) -> Path:
        moved, run = side.stage("map"), side.stage("run")
        recipe = make_recipe(f"{side.name}-starter", MAP_RUN_SETTINGS | dict(self.changes), load_checkpoint(moved))
        train(recipe, self.data, run, limit=self._limit(side), cache=self.cache, init=moved)
        return run

    def _finish(self, side: _Side, run: Path | None) -> None:
        """Keep the better on val. With few photos, a moved decoder beats one that has learned from them alone."""
        rival = None if side.has_map_run else side.finished if side.is_finished else side.stage("map")
        models = {folder: captioner.load(folder, device=self.device) for folder in (rival, run) if folder}
        if rival and run and "search.length_penalty" not in self.changes:
            models[run] = _with_length_penalty(models[run], load_checkpoint(side.shipped).config.search.length_penalty)
        val = {folder: self._score(side, model, "val") for folder, model in models.items()}
        best = max(val, key=lambda folder: val[folder].metrics["cider"])
        if best == rival:
            log.info("Training has not beaten the moved %s on val, so that one is kept.", side.name)
        if best != side.finished:
            scores = {"val": val[best]}
            if "test" in self.source.split_sizes(self.limit):
                scores["test"] = self._score(side, models[best], "test")
            save(dataclasses.replace(models[best].checkpoint, scores=scores), side.stage("scored"))
            side.finish(side.stage("scored"))
            log.info("“%s” is finished.", side.finished, extra={"news": "model"})

    def _score(self, side: _Side, model: Model, split: str) -> Scores:
        examples = self.source.split(split, self._limit(side))
        self._will_encode(model.encoder, [example.photo for example in examples])
        return evaluate(model, examples, self.source.name, cache=self.cache)

    def _will_encode(self, encoder: ImageEncoder, photos: Sequence[Path]) -> None:
        self.features.add(FeatureCache(encoder, self.cache), photos)


def _open(data: Source, cache: Path | None) -> DataSet:
    folder = Path(data).expanduser()
    return captioned_or_bare(folder) if folder.is_dir() else open_data(data, cache)


def _has_work(side: _Side) -> bool:
    side.recover()
    if not side.is_finished:
        check_unused(side.finished)
        return True
    if can_improve(_check_encoder(side, side.finished, side.finished)):
        return True
    log.info("“%s” is finished. To make it anew, delete it.", side.finished)
    return False


def _check_encoder(side: _Side, folder: Path, to_delete: Path) -> Checkpoint:
    checkpoint = load_checkpoint(folder)
    if (stored := checkpoint.config.encoder.name) != encoder_source(side.encoder)[0]:
        raise OptionError(
            f"“{to_delete}” holds {side.name} on {encoder_title(stored)}, not on {side.title}. "
            "Delete that folder, or choose another with --out."
        )
    return checkpoint


def _check_data(side: _Side, source: DataSet) -> None:
    """A model that learned from other captions would lose on these, though it may be the better for its owner."""
    if side.is_finished and (old := load_checkpoint(side.finished)).history and old.config.data.name != source.name:
        raise OptionError(
            f"“{side.finished}” learned from “{old.config.data.name}”, so “{source.name}” cannot improve it. "
            "Give `captioner-train real-pair` the same --data as then, or another folder with --out."
        )


def _row_bytes(encoder: Encoder) -> int:
    return encoder.to_row(encoder.blank).nbytes


def _with_length_penalty(model: Model, penalty: float) -> Model:
    """Training validates without one, and a shipped model's was chosen on val afterwards."""
    config = model.checkpoint.config
    config = dataclasses.replace(config, search=dataclasses.replace(config.search, length_penalty=penalty))
    return from_checkpoint(dataclasses.replace(model.checkpoint, config=config), model.encoder)


def _offering_epochs(side: _Side, run: Path) -> Watcher:
    """The run writes its checkpoint anew after each epoch that is its best so far."""
    last_written = None

    def watch(step: int, student: Student) -> None:
        nonlocal last_written
        if (run / CONFIG).exists() and (written := (run / CONFIG).stat().st_mtime_ns) != last_written:
            last_written = written
            _offer(side, load_checkpoint(run))

    return watch


def _offer(side: _Side, checkpoint: Checkpoint) -> None:
    """As a preview, if it beats the latest."""
    latest, folder = side.latest_preview(), side.preview(len(checkpoint.history))
    if not folder.exists() and (latest is None or val_cider(checkpoint) > val_cider(load_checkpoint(latest))):
        save(checkpoint, side.stage("saving"))
        side.stage("saving").replace(folder)
        message = "Still learning, with val CIDEr %.1f: %s"
        log.info(message, val_cider(checkpoint), folder, extra={"news": "model"})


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
