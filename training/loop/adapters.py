"""Teaching one of the Hub's captioners through low-rank adapters (Hu et al. 2021) on its language layers.

The vision tower stays as it is, so its features are cached like any encoder's.
"""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from typing import Any

import peft
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from captioner.checkpoint import adapter_files
from captioner.checkpoint.folders import Source, find_folder
from captioner.checkpoint.format import TrainingData
from captioner.checkpoint.tensors import detached
from captioner.decoders.base import CaptionBatch, Hints
from captioner.encoders import tuned_digest
from captioner.models.hub import adapters
from captioner.models.hub.decoder import HubDecoder
from captioner.models.hub.families import Family
from captioner.models.loading import load_base
from captioner.models.model import Model
from captioner.support.errors import OptionError
from training.data import DataError, Example
from training.features.photos import PhotoFeatures
from training.loop.run_folder import Run
from training.loop.student import Trainable, WeightGroup
from training.losses.told_names import told_batch
from training.recipes.settings import LoraSettings, Recipe
from training.saving import Adapters

_PHOTOS_ON_A_CPU = 2  # It is as fast on a few at a time, and each takes some 0.7 GB on SmolVLM.


class AdapterStudent:
    """The trained weights themselves are validated and saved, since a second copy of the network would be large."""

    def __init__(self, recipe: Recipe, init: Source, device: torch.device, base: Source | None) -> None:
        """`init` is a Hub captioner, or adapters that are to learn further."""
        if (
            recipe.finetune_blocks
            or recipe.map_learning_rate
            or recipe.self_critical != "off"
            or not recipe.teacher_forcing
        ):
            raise OptionError("Adapters learn by cross-entropy with teacher forcing, on a frozen encoder.")
        folder = find_folder(init)
        if folder.kind == "checkpoint":
            raise OptionError(f"Adapters are for the Hub's captioners, and “{init}” is one of our own checkpoints.")
        earlier = folder.path if folder.kind == "adapters" else None
        model = load_base(folder, device, base)
        assert isinstance(model.decoder, HubDecoder)
        if recipe.name_share and model.about.prompt is None:
            raise OptionError(f"name_share puts names in the prompt, and {model.about.name} takes none.")
        self.recipe, self.model, self.encoder = recipe, model, model.encoder
        torch.manual_seed(recipe.seed)
        network = model.decoder.family.network
        self.wrapped = (
            _fresh(model.decoder.family, recipe.decoder) if earlier is None else adapters.attach(network, earlier, True)
        )
        self.wrapped.eval()  # Its dropout is for far longer trainings.
        self.digest = None if earlier is None else tuned_digest(self._weights())

    def prepare(self, data: TrainingData, training: Sequence[Example], features: PhotoFeatures, run: Run) -> Trainable:
        recipe = self.recipe
        for example in training:
            try:
                for caption in example.captions:
                    self.model.vocabulary.targets(caption, recipe.search.max_length)
            except OptionError as error:
                raise DataError(f"A caption of “{example.photo.name}” cannot be learned. {error}") from error
        config = self.wrapped.active_peft_config  # Earlier adapters keep their size.
        record = dataclasses.asdict(dataclasses.replace(recipe, decoder=LoraSettings(config.r, config.lora_alpha)))
        names = recipe.name_share > 0
        self.tuning = adapter_files.Tuning(recipe.name, recipe.description, recipe.search, data, record, names)
        trained = nn.ParameterList(weight for weight in self.wrapped.parameters() if weight.requires_grad)
        assert isinstance(self.model.decoder, HubDecoder)
        return Trainable(
            self.model.decoder,
            self.model.vocabulary,
            [WeightGroup(trained, None, recipe.learning_rate, recipe.weight_decay)],
            size=f"{sum(weight.numel() for weight in self._weights().values()):,} weights of adapters",
            named_batch=self._named_batch if names else None,
            photos_at_once=_PHOTOS_ON_A_CPU if self.encoder.device.type == "cpu" else None,
        )

    def snapshot(self) -> tuple[Model, Adapters]:
        source, config = self.encoder.config, self.wrapped.active_peft_config.to_dict()
        revision = None if source.is_folder else source.revision
        config |= {"base_model_name_or_path": source.name, "revision": revision, "inference_mode": True}
        if isinstance(config["target_modules"], set):
            config["target_modules"] = sorted(config["target_modules"])
        about = adapters.about_tuning(self.model.about, self.tuning, {}, [])
        return self.model, Adapters(self._weights(), config, self.tuning, about)

    def _named_batch(self, examples: Sequence[Example], pooled: torch.Tensor | None) -> tuple[CaptionBatch, Hints]:
        captions, hints = told_batch(self.model, examples, self.recipe)
        return captions, dataclasses.replace(hints, pooled=pooled)

    def _weights(self) -> dict[str, torch.Tensor]:
        return detached(peft.get_peft_model_state_dict(self.wrapped, save_embedding_layers=False))


def _fresh(family: Family, settings: LoraSettings) -> Any:
    """On every linear layer of the language part's blocks."""
    inside = {module for name, module in family.language.named_modules() if _is_in_a_block(name)}
    network = family.network
    names = [
        name for name, layer in network.named_modules() if layer in inside and isinstance(layer, nn.Linear | Conv1D)
    ]
    pattern = "|".join(dict.fromkeys(re.sub(r"\d+", r"\\d+", re.escape(name)) for name in names))
    with warnings.catch_warnings(action="ignore"):  # peft tells of each layer that GPT-2 stores transposed.
        return peft.get_peft_model(
            network, peft.LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=pattern)
        )


def _is_in_a_block(name: str) -> bool:
    return bool(re.search(r"(^|\.)(layers?|h)\.\d+\.", name)) and not name.startswith("image_encoder")
