"""Teaching one of the Hub's captioners through low-rank adapters (Hu et al. 2021) on its language layers.

The vision tower stays as it is, so its features are cached like any encoder's.
"""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
from accelerate import Accelerator
from torch import nn
from transformers.pytorch_utils import Conv1D

import captioner
from captioner.checkpoint import adapter_files
from captioner.checkpoint.folders import Source, find_folder
from captioner.checkpoint.format import CARD, HISTORY, SCORES, Scores, TrainingData
from captioner.checkpoint.tensors import detached
from captioner.decoders.base import CaptionBatch, Hints
from captioner.encoders import tuned_digest
from captioner.models.hub import adapters
from captioner.models.hub.decoder import HubDecoder
from captioner.models.hub.families import Family
from captioner.models.loading import load_base
from captioner.models.model import Model
from captioner.support.errors import OptionError
from captioner.support.files import json_bytes, write_together
from training.data import DataError, Example
from training.features.photos import PhotoFeatures
from training.loop.run_folder import Run
from training.loop.trainer import Trainer, parameter_groups
from training.losses.objective import Share
from training.losses.told_names import told_batch
from training.recipes.settings import LoraSettings, Recipe

_PHOTOS_ON_A_CPU = 2


class AdapterStudent:
    def __init__(self, recipe: Recipe, init: Source, device: torch.device, base: Source | None = None) -> None:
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
        if earlier is None:
            model = captioner.load(init, base=base, device=device)
        else:
            model = load_base(folder, base=base, device=device)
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

    def prepare(self, data: TrainingData, training: Sequence[Example], features: PhotoFeatures, run: Run) -> str:
        recipe = self.recipe
        for example in training:
            try:
                for caption in example.captions:
                    self.model.vocabulary.targets(caption, recipe.search.max_length)
            except OptionError as error:
                raise DataError(f"A caption of “{example.photo.name}” cannot be learned. {error}") from error
        own = self.wrapped.active_peft_config  # Earlier adapters keep their size.
        record = dataclasses.asdict(dataclasses.replace(recipe, decoder=LoraSettings(own.r, own.lora_alpha)))
        names = recipe.name_share > 0
        self.tuning = adapter_files.Tuning(recipe.name, recipe.description, recipe.search, data, record, names)
        return f"{sum(weight.numel() for weight in self._weights().values()):,} weights of adapters"

    def trainer(self, features: PhotoFeatures, run: Run, accelerator: Accelerator) -> Trainer:
        return _AdapterTrainer(self.recipe, self, features, run, accelerator)

    def save(self, folder: Path, scores: dict[str, Scores], history: list[dict[str, float]]) -> None:
        source, config = self.encoder.config, self.wrapped.active_peft_config.to_dict()
        revision = None if source.is_folder else source.revision
        config |= {"base_model_name_or_path": source.name, "revision": revision, "inference_mode": True}
        config["target_modules"] = sorted(own) if isinstance(own := config["target_modules"], set) else own
        about = adapters.about_tuning(self.model.about, self.tuning, scores, history)
        card = adapters.card_text(about, "@".join(filter(None, [source.name, revision])), self.tuning.data.terms)
        contents = {
            adapter_files.ADAPTER_WEIGHTS: safetensors.torch.save(self._weights(), {"format": "pt"}),
            adapter_files.TUNING: json_bytes(self.tuning),
            SCORES: json_bytes(scores),
            HISTORY: json_bytes(history),
            CARD: card.encode(),
            adapter_files.ADAPTER_CONFIG: json_bytes(config),  # Last: it makes the folder a model.
        }
        write_together({folder / name: content for name, content in contents.items()})

    def _weights(self) -> dict[str, torch.Tensor]:
        return detached(peft.get_peft_model_state_dict(self.wrapped, save_embedding_layers=False))


class _AdapterTrainer(Trainer):
    """It validates and keeps the trained weights themselves, since a second copy of the network would be large."""

    def _assemble(self, start: AdapterStudent) -> tuple[nn.Module, list[dict]]:
        assert isinstance(start.model.decoder, HubDecoder)
        self._student, self.kept, self.decoder = start, start.model, start.model.decoder
        trained = [weight for weight in start.wrapped.parameters() if weight.requires_grad]
        self.modules["trained"] = nn.ParameterList(trained)
        self._weights += trained
        return nn.Identity(), parameter_groups(trained, self.recipe.weight_decay, 1.0)

    def _parts(self, batch: Sequence[Example]) -> list[Sequence[Example]]:
        """A CPU is as fast on a few photos at a time, and each takes some 0.7 GB on SmolVLM."""
        size = (
            _PHOTOS_ON_A_CPU * self.accelerator.num_processes if self.accelerator.device.type == "cpu" else len(batch)
        )
        groups = (batch[first : first + size] for first in range(0, len(batch), size))
        return [part for group in groups for part in Trainer._parts(self, group)]

    def _with_names(self, share: Share, pooled: torch.Tensor | None) -> tuple[CaptionBatch, Hints]:
        if not self.recipe.name_share:
            return share.captions, Hints(pooled)
        captions, hints = told_batch(self._student.model, share.examples, self.recipe)
        return captions, dataclasses.replace(hints, pooled=pooled)

    def _store(self, model: Model, val_name: str | None, photos: int, metrics: dict[str, float]) -> None:
        scores = Scores(val_name or self._student.tuning.data.name, photos, self.recipe.search, metrics)
        self._student.save(self.run.folder, {"val": scores} if metrics else {}, self._history())


def _fresh(family: Family, settings: LoraSettings) -> Any:
    """On every linear layer of the language part's blocks."""
    inside = {module for name, module in family.language.named_modules() if _is_in_a_block(name)}
    network = family.network
    names = [name for name, own in network.named_modules() if own in inside and isinstance(own, nn.Linear | Conv1D)]
    pattern = "|".join(dict.fromkeys(re.sub(r"\d+", r"\\d+", re.escape(name)) for name in names))
    with warnings.catch_warnings(action="ignore"):  # peft tells of each layer that GPT-2 stores transposed.
        return peft.get_peft_model(
            network, peft.LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=pattern)
        )


def _is_in_a_block(name: str) -> bool:
    return bool(re.search(r"(^|\.)(layers?|h)\.\d+\.", name)) and not name.startswith("image_encoder")
