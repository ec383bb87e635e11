"""Train a decoder on cached features. The same call on the same folder resumes."""

import copy
import dataclasses
import hashlib
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn
from tqdm import tqdm

from captioner.card import write_card
from captioner.checkpoint import HISTORY, Checkpoint, ModelConfig, Scores, TrainingData, save_checkpoint, write_json
from captioner.decoders import SoftAttentionDecoder
from captioner.encoders import describe_encoder, load_encoder
from captioner.errors import CaptionerError
from captioner.model import Model
from captioner.vocabulary import Vocabulary
from training.batches import caption_batch, epoch_batches
from training.cache import FeatureCache
from training.data import DataError, Example, read_split
from training.evaluation import cached_examples, measure
from training.free_running import free_running_predictions
from training.losses import doubly_stochastic_loss, word_loss
from training.recipes import Recipe
from training.run import Progress, Run

log = logging.getLogger(__name__)
_SAVE_EVERY_SECONDS = 120


def train(
    recipe: Recipe,
    data: Path,
    out: Path,
    *,
    limit: int | None = None,
    cache: Path | None = None,
    data_name: str | None = None,
    data_terms: str = "",
) -> None:
    """Leave the best epoch's checkpoint in `out`. `limit` caps the photos of each split."""
    accelerator = Accelerator()
    if accelerator.num_processes > 1:
        raise CaptionerError("The trainer runs in one process. Start it without a launcher.")
    run = Run(out, recipe)
    splits = [read_split(data, split, limit) for split in ("train", "val")]
    encoder = load_encoder(describe_encoder(recipe.encoder, recipe.stride), accelerator.device)
    features = FeatureCache(encoder, cache)
    training, validation = (cached_examples(examples, features) for examples in splits)
    captions = [caption for example in training for caption in example.captions]
    vocabulary = Vocabulary.build(captions, recipe.min_word_count)
    if not vocabulary.words:
        raise DataError(f"No word occurs {recipe.min_word_count} times. Add captions, or lower min_word_count.")

    config = ModelConfig(
        name=recipe.name,
        description=recipe.description,
        encoder=encoder.config,
        feature_size=encoder.shape[-1],
        search=recipe.search,
        data=TrainingData(data_name or data.resolve().name, len(training), len(captions), data_terms),
        recipe=dataclasses.asdict(recipe),
        stands_in_for=None if encoder.config.name == recipe.published_encoder else recipe.published_encoder,
    )
    torch.manual_seed(recipe.seed)
    decoder = SoftAttentionDecoder(recipe.decoder, config.feature_size, len(vocabulary))
    run.claim(encoder.config.revision, _fingerprint([*training, *validation], features))
    log.info(
        "Training %s on %d photos, %d captions and %d words.",
        recipe.name,
        len(training),
        len(captions),
        len(vocabulary.words),
    )
    Trainer(recipe, Checkpoint(config, decoder, vocabulary), features, run, accelerator).fit(training, validation)


class Trainer:
    def __init__(
        self, recipe: Recipe, start: Checkpoint, features: FeatureCache, run: Run, accelerator: Accelerator
    ) -> None:
        self.recipe, self.features, self.run, self.accelerator = recipe, features, run, accelerator
        self.decoder = start.decoder.to(accelerator.device).train()
        # The weights that are validated and saved: a moving average of the trained ones, or just their copy.
        self.kept = Model(dataclasses.replace(start, decoder=copy.deepcopy(self.decoder)), features.encoder)
        self.modules = nn.ModuleDict({"trained": self.decoder, "kept": self.kept.decoder})
        parameters = list(self.decoder.parameters())
        self.optimizer = torch.optim.AdamW(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            fused=True,
        )
        self.progress = run.restore(self.modules, self.optimizer)

    def fit(self, training: Sequence[Example], validation: Sequence[Example]) -> None:
        recipe = self.recipe
        if self.progress.epoch or self.progress.batch:
            log.info("Resuming after %d epochs and %d batches.", self.progress.epoch, self.progress.batch)
        while self.progress.epoch < recipe.epochs and self._epochs_since_best() < recipe.patience:
            loss = self._train_epoch(training)
            self._finish_epoch(loss, validation)
        best = self.progress.epoch - self._epochs_since_best()
        log.info("Kept epoch %d of %d in %s.", best, self.progress.epoch, self.run.folder)

    def _train_epoch(self, examples: Sequence[Example]) -> float:
        progress, saved = self.progress, time.monotonic()
        batches = epoch_batches(examples, self.recipe.batch_photos, self.recipe.seed, progress.epoch)
        title = f"Epoch {progress.epoch + 1}/{self.recipe.epochs}"
        bar = tqdm(batches[progress.batch :], title, len(batches), False, initial=progress.batch, disable=None)
        for batch in bar:
            progress.loss_sum += self._train_step(batch, progress.epoch * len(batches) + progress.batch)
            progress.batch += 1
            bar.set_postfix(loss=f"{progress.loss_sum / progress.batch:.3f}", refresh=False)
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                self.run.save(self.modules, self.optimizer, progress)
                saved = time.monotonic()
        return progress.loss_sum / len(batches)

    def _train_step(self, examples: Sequence[Example], step: int) -> float:
        recipe, device = self.recipe, self.accelerator.device
        # Dropout depends on the step alone, so a resumed run draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([recipe.seed, step]).generate_state(1)[0]))
        features = self.features.read([example.photo for example in examples]).flatten(1, 2).to(device)
        batch = caption_batch(examples, self.kept.vocabulary, recipe.search.max_length).to(device)
        if recipe.teacher_forcing:
            predictions = self.decoder(features, batch)
        else:
            predictions = free_running_predictions(self.decoder, features, batch)
        words = word_loss(predictions, recipe.label_smoothing)
        loss = words + recipe.doubly_stochastic * doubly_stochastic_loss(predictions, len(batch.tokens))
        if not math.isfinite(loss.item()):
            raise CaptionerError(
                f"Training diverged: the loss is {loss.item()} at step {step + 1}. "
                f"Try a lower learning_rate in a new folder; what “{self.run.folder}” holds is untouched."
            )
        self.optimizer.zero_grad()
        loss.backward()
        if recipe.clip:
            nn.utils.clip_grad_value_(self.decoder.parameters(), recipe.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = recipe.rate(self.progress.epoch, step)
        self.optimizer.step()
        with torch.no_grad():
            memory = min(recipe.average, step / (step + 9))  # Early on, the average forgets faster.
            for kept, trained in zip(self.kept.decoder.parameters(), self.decoder.parameters(), strict=True):
                kept.lerp_(trained, 1 - memory)
        return words.item()

    def _finish_epoch(self, loss: float, validation: Sequence[Example]) -> None:
        checkpoint, options, epoch = self.kept.checkpoint, self.recipe.search, self.progress.epoch + 1
        metrics = measure(self.kept, validation, self.features, options)
        self.progress = Progress(epoch, history=[*self.progress.history, {"epoch": epoch, "loss": loss, **metrics}])
        log.info("Epoch %d: loss %.3f, val BLEU-4 %.1f, CIDEr %.1f", epoch, loss, metrics["bleu_4"], metrics["cider"])
        if self._epochs_since_best() == 0:
            checkpoint.scores = {"val": Scores(checkpoint.config.data.name, len(validation), options, metrics)}
            checkpoint.history = self.progress.history
            save_checkpoint(checkpoint, self.run.folder)
            write_card(checkpoint, self.run.folder)
        else:
            write_json(self.run.folder / HISTORY, self.progress.history)
        self.run.save(self.modules, self.optimizer, self.progress)  # Last: if we die before it, the epoch is redone.

    def _epochs_since_best(self) -> int:
        scores = [epoch[self.recipe.select] for epoch in self.progress.history]
        return len(scores) - 1 - int(np.argmax(scores)) if scores else 0


def _fingerprint(examples: Sequence[Example], features: FeatureCache) -> str:
    """The same for the same photos and captions, wherever the folder lies."""
    digest = hashlib.sha256()
    for example in examples:
        digest.update(repr((features.digests[example.photo], example.captions)).encode())
    return digest.hexdigest()[:16]
