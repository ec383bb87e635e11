"""The files of a tuned Hub captioner: low-rank adapters as peft stores them, and beside them what our labels need."""

import dataclasses
from pathlib import Path
from typing import Any

import pydantic

from captioner.checkpoint.format import CARD, HISTORY, SCORES, TrainingData
from captioner.checkpoint.transformers_files import read_record
from captioner.request import SearchOptions
from captioner.support.errors import ModelError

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
    prompt: str | None = None  # in place of its base model's default


class _AdapterConfig(pydantic.BaseModel):
    peft_type: str
    base_model_name_or_path: str | None = None
    revision: str | None = None
    megatron_config: Any = None  # With it, peft would import a module that the file names.


def base_of(folder: Path) -> str:
    """The model that they were trained on, as `load` takes it. Empty if they name none."""
    config = read_record(_AdapterConfig, folder / ADAPTER_CONFIG)
    if config.peft_type != "LORA" or config.megatron_config:
        raise ModelError("its adapters are no plain LoRA.")
    name = config.base_model_name_or_path or ""
    return f"{name}@{config.revision}" if name and config.revision else name


def weights_of(folder: Path) -> Path | None:
    return next((folder / name for name in (ADAPTER_WEIGHTS, TORCH_WEIGHTS) if (folder / name).is_file()), None)


def tuning_of(folder: Path) -> Tuning:
    return read_record(Tuning, folder / TUNING)
