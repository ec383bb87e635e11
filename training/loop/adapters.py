"""Teaching one of the Hub's captioners through low-rank adapters (Hu et al. 2021) on its language layers.

The vision tower stays as it is, so its features are cached like any encoder's.
"""

import collections
import dataclasses
import logging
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
from captioner.language.subwords import Subwords
from captioner.language.text import without_markers
from captioner.models.hub import adapters
from captioner.models.hub.decoder import HubDecoder
from captioner.models.hub.family import Family
from captioner.models.loading import load_base
from captioner.models.model import Model
from captioner.request import MAX_LENGTH
from captioner.support.errors import OptionError
from training.data import DataError, Example
from training.features.photos import PhotoFeatures
from training.loop.run_folder import Run
from training.loop.student import Trainable, WeightGroup
from training.losses.told_names import told_batch
from training.recipes.settings import LoraSettings, Recipe
from training.saving import Adapters

log = logging.getLogger(__name__)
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
        is_ours = earlier is not None and (earlier / adapter_files.TUNING).exists()
        self._prompt = adapter_files.tuning_of(folder.path).prompt if is_ours else None
        torch.manual_seed(recipe.seed)
        network = model.decoder.family.network
        self.wrapped = (
            _fresh(model.decoder.family, recipe.decoder) if earlier is None else adapters.attach(network, earlier, True)
        )
        self.wrapped.eval()  # Its dropout is for far longer trainings.
        self.digest = None if earlier is None else tuned_digest(self._weights())

    def learnable(self, examples: Sequence[Example]) -> list[Example]:
        """A caption that was cut would teach a text without an end, so one past the limit is left out."""
        vocabulary, kept, left_out = self.model.vocabulary, [], []
        assert isinstance(vocabulary, Subwords)
        for example in examples:
            try:
                for prompt in example.prompts:
                    vocabulary.encode(prompt)
                for caption in example.captions:
                    vocabulary.check_plain(without_markers(caption), "sentence")
            except OptionError as error:
                raise DataError(f"A caption of “{example.photo.name}” cannot be learned. {error}") from error
            fitting = [at for at, caption in enumerate(example.captions) if vocabulary.can_write(caption, MAX_LENGTH)]
            kept += [example.only(fitting)] * bool(fitting)
            left_out += [example.photo.name] * (len(example.captions) - len(fitting))
        limit = f"{MAX_LENGTH - 1} words or {vocabulary.most_tokens - 1} tokens"
        if not kept:
            raise DataError(f"Every caption is longer than {limit}, which is all that the model can write.")
        if left_out:
            log.warning("Leaving out captions of over %s (%d). One is of “%s”.", limit, len(left_out), left_out[0])
        return kept

    def prepare(self, data: TrainingData, training: Sequence[Example], features: PhotoFeatures, run: Run) -> Trainable:
        recipe = self.recipe
        self._take_prompt(training)
        config = self.wrapped.active_peft_config  # Earlier adapters keep their size.
        record = dataclasses.asdict(dataclasses.replace(recipe, decoder=LoraSettings(config.r, config.lora_alpha)))
        names = recipe.name_share > 0
        self.tuning = adapter_files.Tuning(
            recipe.name, recipe.description, recipe.search, data, record, names, self._prompt
        )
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

    def _take_prompt(self, training: Sequence[Example]) -> None:
        """The commonest becomes the tuned model's default. A caption without one is learned under that."""
        prompts = collections.Counter(prompt for example in training for prompt in example.prompts if prompt)
        if prompts and self.model.about.prompt is None:
            log.warning("%s takes no prompt, so those in the data are not used.", self.model.about.name)
        elif prompts:
            [(self._prompt, _)] = prompts.most_common(1)
            log.info("Learning under the data's prompts (%d). The new default is “%.200s”.", len(prompts), self._prompt)
        if self._prompt is not None:
            self.model.about = dataclasses.replace(self.model.about, prompt=self._prompt)
            self.model.decoder = self.model.decoder.given(Hints(prompt=self._prompt))

    def _named_batch(self, examples: Sequence[Example], pooled: torch.Tensor | None) -> tuple[CaptionBatch, Hints]:
        return told_batch(self.model, examples, self.recipe), Hints(pooled)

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
