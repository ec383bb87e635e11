"""Image captioning models that show their attention.

>>> import captioner
>>> result = captioner.load("enhanced").caption("photo.jpg")
>>> result.text, result.attention.shape
"""

import importlib
from typing import TYPE_CHECKING, Any

from captioner.support.errors import CaptionerError, ModelError, OptionError, PhotoError
from captioner.support.imports import subpackage

if TYPE_CHECKING:
    from captioner.caption import Caption
    from captioner.encoders import Features
    from captioner.explain.album import Album
    from captioner.explain.judging import Verdict, judge
    from captioner.models.loading import load
    from captioner.models.model import Model
    from captioner.photo import load_photo
    from captioner.request import Request

__version__ = "0.2.0"
__all__ = [
    "Album",
    "Caption",
    "CaptionerError",
    "Features",
    "Model",
    "ModelError",
    "OptionError",
    "PhotoError",
    "Request",
    "Verdict",
    "judge",
    "load",
    "load_photo",
]

# Imported on first use, so that a command's --help need not wait for torch.
_MODULES = {
    "Album": "explain.album",
    "Caption": "caption",
    "Features": "encoders",
    "Model": "models.model",
    "Request": "request",
    "Verdict": "explain.judging",
    "judge": "explain.judging",
    "load": "models.loading",
    "load_photo": "photo",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"captioner.{_MODULES[name]}"), name)
    return subpackage(__name__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
