"""Training one of our checkpoints: its decoder, and if the recipe says so its encoder's last blocks or its map."""

import copy
import dataclasses
from collections.abc import Sequence

import torch
from torch import nn

from captioner.checkpoint.format import Checkpoint, TrainingData
from captioner.models.building import from_checkpoint
from captioner.models.loading import Source, load_checkpoint_of
from captioner.models.model import Model
from captioner.support.errors import OptionError
from training.data import Example
from training.data.cleaning import check_words_apart
from training.features.finetune import TunedEncoder
from training.features.photos import PhotoFeatures
from training.loop.initial_model import init_digest, starting_checkpoint, starting_encoder
from training.loop.new_words import introduce_words
from training.loop.run_folder import Run
from training.loop.student import Trainable, WeightGroup
from training.losses.slots import Slots
from training.recipes.settings import Recipe


class CheckpointStudent:
    """New, or from `init`. What is validated and saved is the moving average of the trained weights."""

    def __init__(
        self, recipe: Recipe, init: Source | None, device: torch.device, module: type[nn.Module] | None = None
    ) -> None:
        self._recipe, self._device, self._module = recipe, device, module
        self._parent = None if init is None else load_checkpoint_of(init)
        self.encoder, self.digest = starting_encoder(recipe, self._parent, device), init_digest(self._parent)
        self._tuned: TunedEncoder | None = None

    def learnable(self, examples: Sequence[Example]) -> list[Example]:
        return list(examples)

    def prepare(self, data: TrainingData, training: Sequence[Example], features: PhotoFeatures, run: Run) -> Trainable:
        recipe, start = self._recipe, self._start(data, training, features, run)
        decoder = start.decoder.to(self._device).train()
        self._average = from_checkpoint(dataclasses.replace(start, decoder=copy.deepcopy(decoder)), self.encoder)
        groups = [WeightGroup(decoder, self._average.decoder, recipe.learning_rate, recipe.weight_decay)]
        to_cells = nn.Sequential()
        if recipe.finetune_blocks:
            self._tuned = TunedEncoder(start, recipe.finetune_blocks).to(self._device)
            blocks = nn.ParameterList(self._tuned.trained().values())
            self._average_blocks = copy.deepcopy(blocks)
            groups.append(WeightGroup(blocks, self._average_blocks, recipe.encoder_learning_rate, suffix="_encoder"))
            to_cells.append(self._tuned)
        if recipe.map_learning_rate:
            if start.adapter is None:
                raise OptionError("map_learning_rate is for a model that `captioner-train adapt` has given a map.")
            trained_map = copy.deepcopy(start.adapter).requires_grad_()
            groups.append(WeightGroup(trained_map, start.adapter, recipe.map_learning_rate, suffix="_map"))
            to_cells.append(trained_map)
        elif start.adapter is not None:
            to_cells.append(start.adapter)
        slots = Slots(recipe, start.lexicon, start.vocabulary) if start.lexicon and recipe.teacher_forcing else None
        return Trainable(
            decoder,
            start.vocabulary,
            groups,
            size=f"{len(start.vocabulary.words)} words",
            to_cells=to_cells,
            named_batch=None if slots is None else slots.batch,
            history=start.history,
        )

    def snapshot(self) -> tuple[Model, Checkpoint]:
        checkpoint = self._average.checkpoint
        if self._tuned is None:
            return self._average, checkpoint
        encoder, tuned = self._tuned.frozen_with(dict(zip(self._tuned.trained(), self._average_blocks, strict=True)))
        config = dataclasses.replace(checkpoint.config, encoder=encoder.config)
        checkpoint = dataclasses.replace(checkpoint, config=config, tuned_encoder=tuned)
        return from_checkpoint(checkpoint, encoder), checkpoint

    def _start(self, data: TrainingData, training: Sequence[Example], features: PhotoFeatures, run: Run) -> Checkpoint:
        captions = [caption for example in training for caption in example.captions]
        if run.reading > 1:
            check_words_apart(captions)
        start = starting_checkpoint(
            self._recipe, self.encoder, data, captions, self._parent, run.tokenizer, self._module
        )
        if self._parent is not None and self._recipe.self_critical == "off":
            introduce_words(start, from_checkpoint(self._parent, self.encoder), training, features)
        return start
