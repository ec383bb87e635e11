"""A run's folder: the best checkpoint so far, and beside it the state from which the run goes on."""

import contextlib
import dataclasses
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from captioner.checkpoint.format import WEIGHTS
from captioner.checkpoint.tensors import detached
from captioner.language.text import joined_words, tokenize
from captioner.language.vocabulary import Tokenizer
from captioner.support.errors import CaptionerError
from captioner.support.files import is_used, write_atomically, write_json
from training.data import DataSet, Source, open_data
from training.data.sets import READING
from training.disk import locked
from training.recipes.named import flatten
from training.recipes.settings import Recipe

RUN_VERSION = 1
SETTINGS, STATE = "run.json", "state.safetensors"
TOML, BOARD = "settings.toml", "tensorboard"
# They say when to stop or save, or suit the machine at hand.
_MAY_CHANGE = ("recipe.epochs", "recipe.patience", "recipe.save_every", "recipe.precision")
_DIFFERENCES = {
    "data": "its data is other photos or captions",
    "init": "it did not start from the same model",
}
# A run that does not record one of these was made with this value.
_IMPLIED = {"init": None, "tokenizer": 1, "reading": 1} | {
    f"recipe.{field.name}": field.default
    for field in dataclasses.fields(Recipe)
    if field.default is not dataclasses.MISSING
}


@dataclasses.dataclass
class Progress:
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in the next one
    loss_sum: float = 0.0  # over those batches
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


def best_epoch(history: Sequence[Mapping[str, float]], select: str) -> int:
    """Counted from 1. The highest score wins, then CIDEr, since BLEU-4 can stay 0. While none has a score, the last."""
    scored = {number: epoch for number, epoch in enumerate(history, 1) if select in epoch}
    return max(scored, key=lambda number: (scored[number][select], scored[number]["cider"]), default=len(history))


def open_run_data(source: Source, folder: Path, cache: Path | None) -> DataSet:
    """The data with the captions and splits on which the run in `folder` began, if there is one."""
    data = open_data(source, cache)
    data.reading = _stored(folder).get("reading", READING)
    return data


def stored_recipe(folder: Path) -> dict[str, Any]:
    """The settings with which the run in `folder` began, under dotted names. Empty if there is none."""
    return {key.removeprefix("recipe."): value for key, value in _stored(folder).items() if key.startswith("recipe.")}


class Run:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        """Open a new or empty folder, or one with a run of this recipe. Nothing is written before `claim`."""
        self.folder = folder
        self._settings: dict[str, Any] = {"run_version": RUN_VERSION, "recipe": dataclasses.asdict(recipe)}
        if not (folder / SETTINGS).exists() and is_used(folder):
            raise CaptionerError(f"“{folder}” exists and is no training run. Choose a new or empty folder.")
        stored = self._check_same()  # A run must keep the words and the splits that it began with.
        self._settings["reading"] = self.reading = stored.get("reading", READING)
        self._settings["tokenizer"] = version = stored.get("tokenizer", 3)
        self.tokenizer: Tokenizer = {1: _first_tokenizer, 2: tokenize}.get(version, joined_words)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.folder)

    def claim(self, encoder_revision: str | None, data: str, init: str | None) -> None:
        """Record what the run trains on, unless the folder holds progress on something else."""
        self._settings |= {"encoder_revision": encoder_revision, "data": data, "init": init}
        self._check_same()
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / SETTINGS, self._settings)

    def save(self, modules: nn.Module, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
        tensors = {f"modules/{name}": tensor for name, tensor in modules.state_dict().items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors.update({f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()})
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self.diverged("a weight is no longer finite")
        metadata = {"progress": json.dumps(dataclasses.asdict(progress))}
        write_atomically(self.folder / STATE, safetensors.torch.save(detached(tensors), metadata))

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

    def diverged(self, sign: str) -> CaptionerError:
        return CaptionerError(
            f"Training diverged: {sign}. What “{self.folder}” holds is untouched. Try a lower learning_rate in a "
            "new folder; --init can start from this one's best epoch."
        )

    def _check_same(self) -> dict[str, Any]:
        """Return the stored settings."""
        wanted, stored = flatten(self._settings), _stored(self.folder)
        for key, value in stored.items():
            if key not in _MAY_CHANGE and wanted.get(key, value) != value:
                difference = _DIFFERENCES.get(key, f"its {key} is {value}, not {wanted[key]}")
                undo = ", or restore what was deleted or changed, which is enough to go on" * (key == "data")
                raise CaptionerError(
                    f"“{self.folder}” holds a different run: {difference}. Choose another folder{undo}."
                )
        return stored


def holds_progress(folder: Path) -> bool:
    """Whether a run there has anything to lose."""
    return (folder / SETTINGS).exists() and any((folder / file).exists() for file in (STATE, WEIGHTS))


def _stored(folder: Path) -> dict[str, Any]:
    """The settings of the run there. None count while it has nothing to lose."""
    if not holds_progress(folder):
        return {}
    try:
        stored = _IMPLIED | flatten(json.loads((folder / SETTINGS).read_bytes()))
    except (ValueError, AttributeError) as error:
        raise CaptionerError(f"“{folder / SETTINGS}” is damaged ({error}).") from error
    if stored.get("run_version") != RUN_VERSION or stored["reading"] not in range(1, READING + 1):
        raise CaptionerError(f"“{folder}” holds a run of a newer captioner. Upgrade to resume it.")
    return stored


def _first_tokenizer(sentence: str) -> list[str]:
    """It parts words at combining marks, takes <start> for a word, and leaves Chinese and Japanese unsplit."""
    return re.findall(r"[^\W_]+(?:['-][^\W_]+)*", unicodedata.normalize("NFKC", sentence).lower().replace("’", "'"))
