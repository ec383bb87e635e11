"""Epochs and steps, on any device and in any number of processes. Only the first process writes."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import final

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn
from tqdm import tqdm

from captioner.caption import Caption
from captioner.checkpoint.format import HISTORY, Scores
from captioner.cli.formats import printable
from captioner.decoders.base import Hints
from captioner.encoders import Encoder
from captioner.language.vocabulary import Vocabulary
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
from training.features.mirror import MirrorCache
from training.features.photos import PhotoFeatures
from training.loop.run_folder import BOARD, STATE, Progress, Run, best_epoch
from training.loop.student import Student, Trainable, WeightGroup
from training.loop.tensorboard_log import Board
from training.losses.batches import epoch_batches, in_parts
from training.losses.objective import Objective, Share, share_of
from training.losses.self_critical import SelfCritical
from training.processes import progress_bar
from training.recipes.settings import Recipe
from training.saving import save

log = logging.getLogger(__name__)
caption_log = log.getChild("captions")
_LOG_EVERY_STEPS, _CAPTIONS_SHOWN = 10, 3
Watcher = Callable[[int, Student], None]  # is given the number of steps done, before each step


@final
class Trainer:
    """The one loop. `trainable` is what the student's `prepare` gave."""

    def __init__(
        self,
        recipe: Recipe,
        student: Student,
        trainable: Trainable,
        features: PhotoFeatures,
        run: Run,
        accelerator: Accelerator,
        watch: Watcher | None = None,
    ) -> None:
        self.recipe, self.student, self.trainable = recipe, student, trainable
        self.features, self.run, self.accelerator = features, run, accelerator
        self._watch = watch
        self.modules = nn.ModuleDict()  # all that the run's state holds
        for group in trainable.groups:
            self.modules[f"trained{group.suffix}"] = group.trained
            if group.average is not None:
                self.modules[f"kept{group.suffix}"] = group.average
        self._weights = [weight for group in trainable.groups for weight in group.trained.parameters()]
        self._objective = Objective(recipe, trainable.to_cells, trainable.decoder).to(accelerator.device)
        if self._objective.reinforce is not None:
            self.modules["reinforce"] = self._objective.reinforce
        groups = [part for group in trainable.groups for part in _parameter_groups(group, recipe.learning_rate)]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, recipe.beta2), fused=True)
        self.progress = run.restore(self.modules, self.optimizer)
        if len(set(gather_object([(self.progress.epoch, self.progress.batch)]))) > 1:
            raise CaptionerError(f"The machines see different states in “{run.folder}”. Put it on storage they share.")
        self._prepared = accelerator.prepare(self._objective)
        self._mirror: MirrorCache | None = None
        self._board: Board | None = None
        self._feed = Feed(self._read)

    def fit(self, training: Sequence[Example], validation: Sequence[Example], val_name: str) -> None:
        recipe, steps = self.recipe, math.ceil(len(training) / self.recipe.batch_photos)
        if self.progress.epoch or self.progress.batch:
            log.info(
                "Resuming with epochs done: %d, and batches of the next: %d.", self.progress.epoch, self.progress.batch
            )
        if self._goes_on() and self.accelerator.is_main_process:
            self._check_room()
            self._board = Board(self.run.folder / BOARD, self.progress.epoch * steps + self.progress.batch)
        if self._goes_on() and recipe.self_critical != "off":
            assert isinstance(self.trainable.vocabulary, Vocabulary)
            self._objective.self_critical = SelfCritical(recipe, self.trainable.vocabulary, training)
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
                caption_log.info("  %s: %s", printable(example.photo.name), printable(caption.text))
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
                if self._watch is not None:
                    self._watch(step, self.student)
                if progress.batch + 1 < len(batches):
                    self._feed.expect(batches[progress.batch + 1], step + 1)
                progress.loss_sum += self._train_step(batch, step, len(batches) * self.recipe.epochs)
                progress.batch += 1
                bar.set_postfix(loss=f"{progress.loss_sum / progress.batch:.3f}", refresh=False)
                bar.update()
                if time.monotonic() - saved >= self.recipe.save_every:
                    self._save_state()
                    saved = time.monotonic()
        return progress.loss_sum / len(batches)

    def _train_step(self, examples: Sequence[Example], step: int, steps: int) -> float:
        recipe = self.recipe
        loss, words = self.backward(examples, step)
        if not math.isfinite(loss):
            raise self.run.diverged(f"the loss is {loss} at step {step + 1}")
        if recipe.clip:
            nn.utils.clip_grad_value_(self._weights, recipe.clip)
        rate = recipe.rate(self.progress.epoch, step, steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["pace"]
        self.optimizer.step()
        for weights in self.trainable.groups:
            _update_average(weights, min(recipe.average, step / (step + 9)))  # Early on, the average forgets faster.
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
        shares = Share.of_parts(
            self._parts(examples), self.trainable.vocabulary, recipe.search.max_length, index, count
        )
        self.optimizer.zero_grad()
        losses = [self._descend(*pair) for pair in zip(shares, self._feed.take(examples, step), strict=True)]
        total, words = (accelerator.reduce(torch.stack(losses).sum(0), "sum") / count).tolist()
        return total, words

    def _descend(self, share: Share, read: Tensor) -> Tensor:
        inputs, hints = self._on_device(read)
        if self.trainable.named_batch is not None:
            captions, named = self.trainable.named_batch(share.examples, hints.pooled)
            share, hints = dataclasses.replace(share, captions=captions), dataclasses.replace(named, size=hints.size)
        loss, words = self._prepared(inputs, share, hints.to(self.accelerator.device))
        self.accelerator.backward(loss)
        return torch.stack([loss.detach(), words])

    def _parts(self, batch: Sequence[Example]) -> list[Sequence[Example]]:
        """A self-critical step reads the model's own captions, and its reward needs all of a photo's references."""
        if self.recipe.self_critical != "off":
            return [batch]
        size = (self.trainable.photos_at_once or len(batch)) * self.accelerator.num_processes
        chunks = (batch[first : first + size] for first in range(0, len(batch), size))
        vocabulary, max_length = self.trainable.vocabulary, self.recipe.search.max_length
        return [part for chunk in chunks for part in in_parts(chunk, vocabulary, max_length)]

    def _read(self, batch: Sequence[Example], step: int) -> list[Tensor]:
        """This process's share of each part: its features in 16 bits, or while the encoder learns, its pixels in 8."""
        index, count = self.accelerator.process_index, self.accelerator.num_processes
        shares = [share_of(part, index, count) for part in self._parts(batch)]
        if self._mirror is not None:
            return [self._mirror.rows(mine, self.recipe.seed, step) for mine in shares]
        read = self.features.levels if self.recipe.finetune_blocks else self.features.rows
        return [read([example.photo for example in mine]) for mine in shares]

    def _on_device(self, read: Tensor) -> tuple[Tensor, Hints]:
        """The photos' cells or pixels, and what else the decoder is told of them."""
        encoder = self.features.encoder
        if self.recipe.finetune_blocks:
            assert isinstance(encoder, Encoder)
            return encoder.normalise(read).to(self.accelerator.device), Hints()
        features = encoder.from_row(read.to(self.accelerator.device))
        return features.cells, Hints(features.pooled, size=features.size)

    def _finish_epoch(
        self, loss: float, validation: Sequence[Example], val_name: str
    ) -> tuple[dict[str, float], list[tuple[Example, Caption]]]:
        """Val's scores and losses, and the captions of a few photos, the same in every epoch."""
        self._save_state()  # Whatever happens in validation, the epoch's training is safe.
        model, trained = self.student.snapshot()
        options, epoch = self.recipe.search, self.progress.epoch + 1
        features = PhotoFeatures(model.encoder) if self.recipe.finetune_blocks else self.features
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
                scores = {"val": Scores(val_name, len(validation), options, metrics)} if metrics else {}
                save(dataclasses.replace(trained, scores=scores, history=self._history()), self.run.folder)
            else:
                write_json(self.run.folder / HISTORY, self._history())
        self._save_state()  # Last: if we die before it, the validation is redone.
        shown = sample([*zip(validation, captions, strict=True)], _CAPTIONS_SHOWN)
        return metrics | val_losses(model, validation, features), shown

    def _history(self) -> list[dict[str, float]]:
        """The first stage's epochs, if there was one, and then this run's."""
        mark = {} if self.recipe.self_critical == "off" else {"self_critical": 1}
        earlier = self.trainable.history
        epochs = [epoch | mark | {"epoch": len(earlier) + epoch["epoch"]} for epoch in self.progress.history]
        return [*earlier, *epochs]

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


def _parameter_groups(group: WeightGroup, learning_rate: float) -> list[dict]:
    """For the optimiser: the matrices, which decay, and the rest. `pace` is their rate over the recipe's."""
    weights, pace = list(group.trained.parameters()), group.learning_rate / learning_rate
    return [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": group.weight_decay, "pace": pace},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0, "pace": pace},
    ]


@torch.no_grad()
def _update_average(group: WeightGroup, memory: float) -> None:
    if group.average is not None:
        for average, weight in zip(group.average.parameters(), group.trained.parameters(), strict=True):
            average.lerp_(weight, 1 - memory)
        for copy, buffer in zip(group.average.buffers(), group.trained.buffers(), strict=True):
            copy.copy_(buffer)
