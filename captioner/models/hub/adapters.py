"""A tuned Hub captioner: its low-rank adapters on the network, and what is said of it."""

import collections
import dataclasses
import difflib
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from captioner.checkpoint.adapter_files import ADAPTER_WEIGHTS, TORCH_WEIGHTS, TUNING, Tuning, tuning_of, weights_of
from captioner.checkpoint.folders import ModelFolder
from captioner.checkpoint.format import HISTORY, SCORES, Scores
from captioner.checkpoint.transformers_files import read_record
from captioner.models.about import About
from captioner.support.errors import ModelError


def attach(network: Any, folder: Path, trainable: bool = False) -> Any:
    """The network is changed in place. The result is peft's wrapper around it."""
    from peft import LoraConfig, PeftModel

    if (file := weights_of(folder)) is None:
        raise ModelError(f"it has neither {ADAPTER_WEIGHTS} nor {TORCH_WEIGHTS}.")
    config = LoraConfig.from_pretrained(str(folder))
    config.inference_mode = not trainable
    wrapped = PeftModel(network, config)
    try:
        report = wrapped.load_adapter(
            folder, wrapped.active_adapter, trainable, str(network.device), strict_adapter_check="ignore"
        )
    except KeyError as error:  # a whole layer, from `modules_to_save`
        raise ModelError(f"{file.name} lacks {error.args[0]}.") from error
    except pickle.UnpicklingError as error:
        raise ModelError(f"{file.name} is damaged, or holds more than tensors.") from error
    if report.unexpected_keys:
        key = _as_stored(min(report.unexpected_keys).replace(f".{wrapped.active_adapter}.", "."), folder)
        raise ModelError(f"{file.name} has keys that fit no layer of the base model, such as {key}.")
    if report.missing_keys:
        key = min(report.missing_keys).replace(f".{wrapped.active_adapter}.", ".")
        raise ModelError(f"{file.name} lacks {key}.")
    return wrapped


def merge(network: Any, folder: Path) -> None:
    """Add them to the network's weights. An output layer first stops sharing its own with the embedding."""
    from peft.tuners.lora import LoraLayer

    wrapped = attach(network, folder)
    uses = collections.Counter(weight for _, weight in network.named_parameters(remove_duplicate=False))
    layers: list[Any] = [module.get_base_layer() for module in network.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        if uses[layer.weight] > 1:
            layer.weight = torch.nn.Parameter(layer.weight.detach().clone())
    wrapped.merge_and_unload()


def _as_stored(key: str, folder: Path) -> str:
    """peft reports a key with its beginning rewritten. This is the file's key that is most like it."""
    from peft import load_peft_weights

    stored = load_peft_weights(str(folder), "cpu")
    return max(stored, key=lambda name: difflib.SequenceMatcher(None, name, key).ratio())


def about_tuned(base: About, adapters: ModelFolder) -> About:
    """Adapters that others made have no record, and are called after their folder or repo."""
    if not (adapters.path / TUNING).exists():
        name = Path(adapters.source.partition("@")[0]).name
        return dataclasses.replace(base, name=name, description=f"{base.name}, with adapters", scores={})
    scores = read_record(dict[str, Scores], adapters.path / SCORES)
    history = read_record(list[dict[str, float]], adapters.path / HISTORY)
    return about_tuning(base, tuning_of(adapters.path), scores, history)


def about_tuning(
    base: About, tuning: Tuning, scores: Mapping[str, Scores], history: Sequence[dict[str, float]]
) -> About:
    return dataclasses.replace(
        base,
        name=tuning.name,
        description=tuning.description,
        source=f"{tuning.data.photos:,} photos of {tuning.data.name}, starting from {base.name}",
        search=tuning.search,
        scores=scores,
        history=history,
        names_things=tuning.names_things,
        prompt=tuning.prompt or base.prompt,
    )
