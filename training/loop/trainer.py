"""Epochs and steps, on any device and in any number of processes. Only the first process writes."""

import copy
import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn
from tqdm import tqdm

from captioner.caption import Caption
from captioner.checkpoint.card import write_card
from captioner.checkpoint.format import HISTORY, Scores, save_checkpoint
from captioner.cli.formats import printable
from captioner.decoders.base import CaptionBatch, Hints, TrainableDecoder
from captioner.encoders import Encoder
from captioner.models.building import from_checkpoint
from captioner.models.model import Model
from captioner.support.errors import CaptionerError, OptionError
from captioner.support.files import write_json
from training.data import Example
from training.data.splits import sample
from training.disk import check_room
from training.evaluation.captioning import caption_examples
from training.evaluation.losses import val_losses
from training.evaluation.scoring import Tally
from training.features.cache import FeatureCache
from training.features.feed import Feed
from training.features.finetune import TunedEncoder
from training.features.mirror import MirrorCache
from training.features.photos import PhotoFeatures
from training.loop.run_folder import BOARD, STATE, Progress, Run, best_epoch
from training.loop.tensorboard_log import Board
from training.losses.batches import epoch_batches, in_parts
from training.losses.objective import Objective, Share, share_of
from training.losses.self_critical import SelfCritical
from training.losses.slots import Slots
from training.processes import progress_bar
from training.recipes.settings import Recipe

log = logging.getLogger(__name__)
_LOG_EVERY_STEPS, _CAPTIONS_SHOWN = 10, 3


class Trainer:
    """It trains one of our checkpoints. For any other `start`, override `_assemble` and `_store`."""

    decoder: TrainableDecoder
    kept: Model  # It is validated and saved.

    def __init__(self, recipe: Recipe, start: Any, features: PhotoFeatures, run: Run, accelerator: Accelerator) -> None:
        self.recipe, self.features, self.run, self.accelerator = recipe, features, run, accelerator
        self.modules, self._weights = nn.ModuleDict(), list[Tensor]()
        self._averaged, self._copied = list[tuple[Tensor, Tensor]](), list[tuple[Tensor, Tensor]]()  # kept, trained
        self._earlier: Sequence[dict[str, float]] = ()
        self._tuned: TunedEncoder | None = None
        self._slots: Slots | None = None
        self._steps: int | None = None  # of the whole run
        to_cells, groups = self._assemble(start)
        self._objective = Objective(recipe, to_cells, self.decoder).to(accelerator.device)
        if self._objective.reinforce is not None:
            self.modules["reinforce"] = self._objective.reinforce
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, recipe.beta2), fused=True)
        self.progress = run.restore(self.modules, self.optimizer)
        if len(set(gather_object([(self.progress.epoch, self.progress.batch)]))) > 1:
            raise CaptionerError(f"The machines see different states in “{run.folder}”. Put it on storage they share.")
        self._prepared = accelerator.prepare(self._objective)
        self._mirror: MirrorCache | None = None
        self._board: Board | None = None
        self._feed = Feed(self._read)

    def _assemble(self, start: Any) -> tuple[nn.Module, list[dict]]:
        """Set up what learns. Return what makes the decoder's cells, and the optimiser's groups."""
        recipe, device, groups = self.recipe, self.accelerator.device, list[dict]()
        self.decoder, self._earlier = start.decoder.to(device).train(), start.history
        # Its weights are a moving average of the trained ones, or just their copy.
        self.kept = from_checkpoint(
            dataclasses.replace(start, decoder=copy.deepcopy(self.decoder)), self.features.encoder
        )
        self._copied += zip(self.kept.decoder.buffers(), self.decoder.buffers(), strict=True)

        def learn(suffix: str, trained: nn.Module, kept: nn.Module, rate: float, weight_decay: float = 0.0) -> None:
            self.modules.update({f"trained{suffix}": trained, f"kept{suffix}": kept})
            self._weights += trained.parameters()
            self._averaged += zip(kept.parameters(), trained.parameters(), strict=True)
            groups.extend(parameter_groups(list(trained.parameters()), weight_decay, rate / recipe.learning_rate))

        learn("", self.decoder, self.kept.decoder, recipe.learning_rate, recipe.weight_decay)
        if recipe.finetune_blocks:
            self._tuned = TunedEncoder(start, recipe.finetune_blocks).to(device)
            tuned = nn.ParameterList(self._tuned.trained().values())
            learn("_encoder", tuned, copy.deepcopy(tuned), recipe.encoder_learning_rate)
        adapter: nn.Module = start.adapter or nn.Identity()
        if recipe.map_learning_rate:
            if start.adapter is None:
                raise OptionError("map_learning_rate is for a model that `captioner-train adapt` has given a map.")
            learn("_map", adapter := copy.deepcopy(adapter).requires_grad_(), start.adapter, recipe.map_learning_rate)
        if start.lexicon and recipe.teacher_forcing:
            self._slots = Slots(recipe, start.lexicon, start.vocabulary)
        return nn.Sequential(*filter(None, [self._tuned, adapter])), groups

    def _store(self, model: Model, val_name: str | None, photos: int, metrics: dict[str, float]) -> None:
        checkpoint = model.checkpoint
        scores = Scores(val_name or checkpoint.config.data.name, photos, self.recipe.search, metrics)
        checkpoint.scores, checkpoint.history = {"val": scores} if metrics else {}, self._history()
        save_checkpoint(checkpoint, self.run.folder)
        write_card(checkpoint, self.run.folder)

    def fit(self, training: Sequence[Example], validation: Sequence[Example], val_name: str | None = None) -> None:
        recipe, steps = self.recipe, math.ceil(len(training) / self.recipe.batch_photos)
        self._steps = steps * recipe.epochs
        if self.progress.epoch or self.progress.batch:
            log.info(
                "Resuming with epochs done: %d, and batches of the next: %d.", self.progress.epoch, self.progress.batch
            )
        if self._goes_on() and self.accelerator.is_main_process:
            self._check_room()
            self._board = Board(self.run.folder / BOARD, self.progress.epoch * steps + self.progress.batch)
        if self._goes_on() and recipe.self_critical != "off":
            self._objective.self_critical = SelfCritical(recipe, self.kept.checkpoint.vocabulary, training)
        if self._goes_on() and recipe.mirror:
            if not isinstance(self.features, FeatureCache):
                raise OptionError("mirror works on cached features, so it cannot go with finetune_blocks.")
            self._mirror = MirrorCache(self.features, training)
        while self._goes_on():
            began, share = time.monotonic(), 1 - self.progress.batch / steps
            loss = self._train_epoch(training)
            metrics, shown = self._finish_epoch(loss, validation, val_name)
            self._log(self.progress.epoch * steps, "val", metrics)
            line = f"Epoch {self.progress.epoch}: loss {loss:.3f}, val loss {metrics['loss']:.3f}"
            if "cider" in metrics:
                line += f", val BLEU-4 {metrics['bleu_4']:.1f}, CIDEr {metrics['cider']:.1f}"
            if share > 0.5 and self._goes_on():
                left = (time.monotonic() - began) / share * (recipe.epochs - self.progress.epoch)
                line += f", up to {tqdm.format_interval(left)} left"
            log.info(line)
            for number, (example, caption) in enumerate(shown, 1):
                log.info("  %s: %s", printable(example.photo.name), printable(caption.text))
                if self._board is not None:
                    self._board.add_caption(self.progress.epoch * steps, number, example.photo, caption.text)
        if self.progress.epoch < recipe.epochs:
            log.info("Val %s has stopped rising. To go on, raise patience from %d.", recipe.select, recipe.patience)
        log.info("Kept epoch %d of %d in %s.", self._best_epoch(), self.progress.epoch, self.run.folder)

    def _train_epoch(self, examples: Sequence[Example]) -> float:
        progress, saved = self.progress, time.monotonic()
        batches = epoch_batches(examples, self.recipe.batch_photos, self.recipe.seed, progress.epoch)
        title = f"Epoch {progress.epoch + 1}/{self.recipe.epochs}"
        with progress_bar(title, len(batches), "batch", progress.batch) as bar:
            for batch in batches[progress.batch :]:
                step = progress.epoch * len(batches) + progress.batch
                if progress.batch + 1 < len(batches):
                    self._feed.expect(batches[progress.batch + 1], step + 1)
                progress.loss_sum += self._train_step(batch, step)
                progress.batch += 1
                bar.set_postfix(loss=f"{progress.loss_sum / progress.batch:.3f}", refresh=False)
                bar.update()
                if time.monotonic() - saved >= self.recipe.save_every:
                    self._save_state()
                    saved = time.monotonic()
        return progress.loss_sum / len(batches)

    def _train_step(self, examples: Sequence[Example], step: int) -> float:
        recipe = self.recipe
        loss, words = self.backward(examples, step)
        if not math.isfinite(loss):
            raise self.run.diverged(f"the loss is {loss} at step {step + 1}")
        if recipe.clip:
            nn.utils.clip_grad_value_(self._weights, recipe.clip)
        rate = recipe.rate(self.progress.epoch, step, self._steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["pace"]
        self.optimizer.step()
        with torch.no_grad():
            memory = min(recipe.average, step / (step + 9))  # Early on, the average forgets faster.
            for kept, trained in self._averaged:
                kept.lerp_(trained, 1 - memory)
            for old, new in self._copied:
                old.copy_(new)
        if step % _LOG_EVERY_STEPS == 0:
            self._log(step + 1, "train", {"loss": words, "learning_rate": rate})
            if self._objective.coverage is not None:
                self._log(step + 1, "train", {"doubly_stochastic": float(self._objective.coverage)})
        return words

    def backward(self, examples: Sequence[Example], step: int) -> tuple[float, float]:
        """Leave the whole batch's gradient in every process. Return its loss, and the word part of that."""
        recipe, accelerator = self.recipe, self.accelerator
        index, count = accelerator.process_index, accelerator.num_processes
        # Dropout depends on the step and the process alone, so a resumed run draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([recipe.seed, step]).generate_state(count)[index]))
        shares = Share.of_parts(self._parts(examples), self.kept.vocabulary, recipe.search.max_length, index, count)
        self.optimizer.zero_grad()
        losses = [self._descend(*pair) for pair in zip(shares, self._feed.take(examples, step), strict=True)]
        total, words = (accelerator.reduce(torch.stack(losses).sum(0), "sum") / count).tolist()
        return total, words

    def _descend(self, share: Share, read: Tensor) -> Tensor:
        inputs, pooled = self._on_device(read)
        captions, hints = self._with_names(share, pooled)
        share = dataclasses.replace(share, captions=captions)
        loss, words = self._prepared(inputs, share, hints.to(self.accelerator.device))
        self.accelerator.backward(loss)
        return torch.stack([loss.detach(), words])

    def _with_names(self, share: Share, pooled: Tensor | None) -> tuple[CaptionBatch, Hints]:
        if self._slots is None or pooled is None:
            return share.captions, Hints(pooled)
        captions, names = self._slots.batch(share.examples, pooled)
        return captions, Hints(pooled, names)

    def _parts(self, batch: Sequence[Example]) -> list[Sequence[Example]]:
        """A self-critical step reads the model's own captions, and its reward needs all of a photo's references."""
        at_once = self.recipe.self_critical != "off"
        return [batch] if at_once else in_parts(batch, self.kept.vocabulary, self.recipe.search.max_length)

    def _read(self, batch: Sequence[Example], step: int) -> list[Tensor]:
        """This process's share of each part: its features in 16 bits, or while the encoder learns, its pixels in 8."""
        index, count = self.accelerator.process_index, self.accelerator.num_processes
        shares = [share_of(part, index, count) for part in self._parts(batch)]
        if self._mirror is not None:
            return [self._mirror.rows(mine, self.recipe.seed, step) for mine in shares]
        read = self.features.rows if self._tuned is None else self.features.levels
        return [read([example.photo for example in mine]) for mine in shares]

    def _on_device(self, read: Tensor) -> tuple[Tensor, Tensor | None]:
        """The photos' cells or pixels, and then their whole vectors, if they have any."""
        encoder = self.features.encoder
        if self._tuned is not None:
            assert isinstance(encoder, Encoder)
            return encoder.normalise(read).to(self.accelerator.device), None
        found = encoder.from_row(read.to(self.accelerator.device))
        return found.cells, found.pooled

    def _finish_epoch(
        self, loss: float, validation: Sequence[Example], val_name: str | None
    ) -> tuple[dict[str, float], list[tuple[Example, Caption]]]:
        """Val's scores and losses, and the captions of a few photos, the same in every epoch."""
        self._save_state()  # Whatever happens in validation, the epoch's training is safe.
        model, options, epoch = self._kept_model(), self.recipe.search, self.progress.epoch + 1
        features = self.features if self._tuned is None else PhotoFeatures(model.encoder)
        captions = caption_examples(model, validation, features, options)
        try:
            metrics = Tally.of(captions, validation, model.about.seen).scores()
            if not all(map(math.isfinite, metrics.values())):
                raise ArithmeticError("a score is not finite")
        except Exception as error:  # Hours of training must not end over a score.
            log.warning("Epoch %d could not be scored, and training goes on: %r", epoch, error)
            metrics = {}
        self.progress = Progress(epoch, history=[*self.progress.history, {"epoch": epoch, "loss": loss, **metrics}])
        if self.accelerator.is_main_process:
            if self._best_epoch() == epoch:
                self._store(model, val_name, len(validation), metrics)
            else:
                write_json(self.run.folder / HISTORY, self._history())
        self._save_state()  # Last: if we die before it, the validation is redone.
        shown = sample([*zip(validation, captions, strict=True)], _CAPTIONS_SHOWN)
        return metrics | val_losses(model, validation, features), shown

    def _history(self) -> list[dict[str, float]]:
        """The first stage's epochs, if there was one, and then this run's."""
        mark = {} if self.recipe.self_critical == "off" else {"self_critical": 1}
        own = [epoch | mark | {"epoch": len(self._earlier) + epoch["epoch"]} for epoch in self.progress.history]
        return [*self._earlier, *own]

    def _kept_model(self) -> Model:
        if self._tuned is None:
            return self.kept
        averages = dict(zip(self._tuned.trained(), self.modules["kept_encoder"].parameters(), strict=True))
        encoder, tuned = self._tuned.frozen_with(averages)
        config = dataclasses.replace(self.kept.checkpoint.config, encoder=encoder.config)
        return from_checkpoint(dataclasses.replace(self.kept.checkpoint, config=config, tuned_encoder=tuned), encoder)

    def _best_epoch(self) -> int:
        return best_epoch(self.progress.history, self.recipe.select)

    def _goes_on(self) -> bool:
        stale = sum(self.recipe.select in epoch for epoch in self.progress.history[self._best_epoch() :])
        return self.progress.epoch < self.recipe.epochs and stale < self.recipe.patience

    def _save_state(self) -> None:
        if self.accelerator.is_main_process:
            self.run.save(self.modules, self.optimizer, self.progress)

    def _log(self, step: int, group: str, values: dict[str, float]) -> None:
        if self._board is not None:
            self._board.add(step, group, values)

    def _check_room(self) -> None:
        # The state holds the weights four times, and exists twice while it is replaced. The checkpoint holds them once.
        copies = 5 if (self.run.folder / STATE).exists() else 9
        size = sum(weight.nbytes for weight in self._weights)
        check_room(self.run.folder, copies * size, "The run", "Free some space, or choose another --out.")


def parameter_groups(weights: Sequence[Tensor], weight_decay: float, pace: float) -> list[dict]:
    """`pace` is the group's learning rate over the decoder's."""
    return [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": weight_decay, "pace": pace},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0, "pace": pace},
    ]
