"""Training and evaluation: data, features, recipes, the loop and the scores."""

import importlib
from typing import TYPE_CHECKING, Any

from captioner.support.imports import subpackage

if TYPE_CHECKING:
    from training.data import open_data
    from training.devices import use_device
    from training.evaluation.captioning import evaluate
    from training.evaluation.per_photo import per_photo
    from training.loop.launch import train
    from training.pairing import pair
    from training.recipes.named import make_recipe
    from training.tuning import tune

__all__ = ["evaluate", "make_recipe", "open_data", "pair", "per_photo", "train", "tune", "use_device"]

# Imported on first use, so that a command's --help need not wait for torch.
_MODULES = {
    "evaluate": "evaluation.captioning",
    "make_recipe": "recipes.named",
    "open_data": "data",
    "pair": "pairing",
    "per_photo": "evaluation.per_photo",
    "train": "loop.launch",
    "tune": "tuning",
    "use_device": "devices",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        return subpackage(__name__, name)
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
