"""A run's folder: the best checkpoint so far, and beside it the state from which the run goes on."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from captioner.checkpoint import write_atomically, write_json
from captioner.errors import CaptionerError
from training.recipes import flatten

RUN_VERSION = 1
SETTINGS, STATE = "run.json", "state.safetensors"
_MAY_CHANGE = ("recipe.epochs", "recipe.patience")  # They only say when to stop.


@dataclasses.dataclass
class Progress:
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in the next one
    loss_sum: float = 0.0  # over those batches
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


class Run:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        """Claim a new or empty folder, or reopen one that holds a run with the same settings."""
        self.folder = folder
        settings = {"run_version": RUN_VERSION, **settings}
        if (folder / SETTINGS).exists():
            self._check_same(flatten(settings))
        elif folder.exists() and (folder.is_file() or any(not file.name.startswith(".") for file in folder.iterdir())):
            raise CaptionerError(f"“{folder}” exists and is no training run. Choose a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / SETTINGS, settings)

    def save(self, modules: nn.Module, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
        tensors = {f"modules/{name}": tensor for name, tensor in modules.state_dict().items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors.update({f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()})
        metadata = {"progress": json.dumps(dataclasses.asdict(progress))}
        write_atomically(self.folder / STATE, safetensors.torch.save(tensors, metadata))

    def restore(self, modules: nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
        if not (self.folder / STATE).exists():
            return Progress()
        weights, moments = {}, optimizer.state_dict()
        try:
            with safetensors.safe_open(self.folder / STATE, "pt") as file:
                progress = Progress(**json.loads(file.metadata()["progress"]))
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    owner, *place = key.split("/")
                    if owner == "modules":
                        weights[place[0]] = file.get_tensor(key)
                    else:
                        moments["state"].setdefault(int(place[0]), {})[place[1]] = file.get_tensor(key).clone()
        except safetensors.SafetensorError as error:
            raise CaptionerError(f"“{self.folder / STATE}” is damaged, so the run cannot go on ({error}).") from error
        modules.load_state_dict(weights)
        optimizer.load_state_dict(moments)
        return progress

    def _check_same(self, wanted: dict[str, Any]) -> None:
        try:
            stored = flatten(json.loads((self.folder / SETTINGS).read_bytes()))
        except (ValueError, AttributeError) as error:
            raise CaptionerError(f"“{self.folder / SETTINGS}” is damaged ({error}).") from error
        # Settings that the stored run does not know were added later, and default to what it did.
        for key, value in stored.items():
            if key not in _MAY_CHANGE and wanted.get(key) != value:
                raise CaptionerError(
                    f"“{self.folder}” holds a different run: its {key} is {value}, not {wanted.get(key)}. "
                    "Choose another folder."
                )
