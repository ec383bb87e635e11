"""What training makes, and how that is written: one of our checkpoints or a Hub captioner's adapters, with its card."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from captioner.checkpoint import adapter_files
from captioner.checkpoint.card import Card, as_markdown, write_card
from captioner.checkpoint.format import CARD, HISTORY, SCORES, Checkpoint, Scores, save_checkpoint
from captioner.checkpoint.tensors import Bits
from captioner.models.about import About
from captioner.support.files import json_bytes, write_together


@dataclasses.dataclass(frozen=True)
class Adapters:
    weights: dict[str, Tensor]
    config: dict[str, Any]  # peft's
    tuning: adapter_files.Tuning
    about: About  # the tuned model's, for the card
    scores: dict[str, Scores] = dataclasses.field(default_factory=dict)  # by split
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)  # by epoch


Trained = Checkpoint | Adapters


def save(trained: Trained, folder: Path, bits: Bits = 32) -> None:
    """Adapters take at least 16 `bits`, as peft reads no fewer."""
    if isinstance(trained, Checkpoint):
        save_checkpoint(trained, folder, bits=bits)
        write_card(trained, folder)
    else:
        _save_adapters(trained, folder, bits)


def _save_adapters(trained: Adapters, folder: Path, bits: Bits) -> None:
    weights = {name: weight if bits == 32 else weight.half() for name, weight in trained.weights.items()}
    contents = {
        adapter_files.ADAPTER_WEIGHTS: safetensors.torch.save(weights, {"format": "pt"}),
        adapter_files.TUNING: json_bytes(trained.tuning),
        SCORES: json_bytes(trained.scores),
        HISTORY: json_bytes(trained.history),
        CARD: as_markdown(_card(trained)).encode(),
        adapter_files.ADAPTER_CONFIG: json_bytes(trained.config),  # Last: it makes the folder a model.
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_together({folder / name: content for name, content in contents.items()})


def _card(trained: Adapters) -> Card:
    about, tuning, base = trained.about, trained.tuning, trained.config["base_model_name_or_path"]
    return Card(
        name=about.name,
        description=about.description,
        parts={"Encoder": about.encoder, "Decoder": f"{base}, with LoRA adapters. {' '.join(about.notes)}"},
        scores=trained.scores,
        source=about.source,
        data=tuning.data,
        licence="The base model's licence applies too.",
        recipe={name: value for name, value in tuning.recipe.items() if name != "average"},  # Adapters have none.
        recipe_file=adapter_files.TUNING,
        metadata={"library_name": "peft", "base_model": base},
        downloads="the base model",
        other_use=_use_with_peft(about, base, trained.config.get("revision")),
    )


def _use_with_peft(about: About, base: str, revision: str | None) -> str:
    asked = f" It was tuned under the prompt “{about.prompt}”" if about.prompt else ""
    asked += f" It also uses a name after that, as in “{about.prompt} [banjo]”." * about.names_things
    pinned = f", revision={json.dumps(revision)}" * bool(revision)
    return f"""
Plain transformers opens it too, with peft:

```python
from peft import PeftModel
from transformers import AutoModelForImageTextToText

base = AutoModelForImageTextToText.from_pretrained(
    {json.dumps(base)}{pinned}
)
model = PeftModel.from_pretrained(base, "this folder or repo")
```

Give it the whole photo as one view, neither tiled nor cropped.{asked}
"""
