"""A tuned Hub captioner: low-rank adapters in peft's own files, and beside them what our labels need."""

import collections
import dataclasses
import difflib
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import torch

from captioner.checkpoint.format import CARD, HISTORY, SCORES, Scores, TrainingData
from captioner.models.about import About
from captioner.request import SearchOptions
from captioner.support.errors import ModelError, describe_invalid
from captioner.support.files import MAX_JSON_BYTES, read_at_most

ADAPTER_CONFIG, ADAPTER_WEIGHTS, TUNING = "adapter_config.json", "adapter_model.safetensors", "tuning.json"
FILES = ADAPTER_WEIGHTS, ADAPTER_CONFIG, TUNING, SCORES, HISTORY, CARD  # all that our training writes
TORCH_WEIGHTS = "adapter_model.bin"  # Older ones have this instead. torch reads tensors alone from it.


@dataclasses.dataclass(frozen=True)
class Tuning:
    name: str
    description: str
    search: SearchOptions
    data: TrainingData
    recipe: dict[str, Any]  # a record; inference does not read it
    names_things: bool = False  # It has learned to use a name in its prompt.


class _AdapterConfig(pydantic.BaseModel):
    peft_type: str
    base_model_name_or_path: str | None = None
    revision: str | None = None
    megatron_config: Any = None  # With it, peft would import a module that the file names.


def has_adapters(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).exists()


def base_of(folder: Path) -> str:
    """The model that they were trained on, as `load` takes it. Empty if they name none."""
    config = _read(_AdapterConfig, folder / ADAPTER_CONFIG)
    if config.peft_type != "LORA" or config.megatron_config:
        raise ModelError("its adapters are no plain LoRA.")
    name = config.base_model_name_or_path or ""
    return f"{name}@{config.revision}" if name and config.revision else name


def weights_of(folder: Path) -> Path | None:
    return next((folder / name for name in (ADAPTER_WEIGHTS, TORCH_WEIGHTS) if (folder / name).is_file()), None)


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


def tuning_of(folder: Path) -> Tuning:
    return _read(Tuning, folder / TUNING)


def about_tuned(base: About, name: str, folder: Path) -> About:
    """Adapters that others made have no record, and keep `name`."""
    if not (folder / TUNING).exists():
        return dataclasses.replace(base, name=name, description=f"{base.name}, with adapters", scores={})
    scores, history = _read(dict[str, Scores], folder / SCORES), _read(list[dict[str, float]], folder / HISTORY)
    return about_tuning(base, tuning_of(folder), scores, history)


def about_tuning(
    base: About, tuning: Tuning, scores: Mapping[str, Scores], history: Sequence[dict[str, float]]
) -> About:
    source = f"{tuning.data.photos:,} photos of {tuning.data.name}, starting from {base.name}"
    own: dict[str, Any] = {
        "name": tuning.name,
        "description": tuning.description,
        "search": tuning.search,
        "source": source,
    }
    return dataclasses.replace(base, **own, scores=scores, history=history, names_things=tuning.names_things)


def _read(kind: Any, file: Path) -> Any:
    try:
        return pydantic.TypeAdapter(kind).validate_json(read_at_most(file, MAX_JSON_BYTES))
    except pydantic.ValidationError as error:
        raise ModelError(f"{file.name} is wrong {describe_invalid(error)}") from error
    except OSError as error:
        raise ModelError(f"{file.name} cannot be read ({error}).") from error
