"""The Gradio app. It draws what `captioner` computes."""

import importlib
from typing import TYPE_CHECKING, Any

from captioner.support.imports import subpackage

if TYPE_CHECKING:
    from demo.notebook import show

__all__ = ["show"]


def __getattr__(name: str) -> Any:
    """`show` is imported on first use, so that the command's --help need not wait for Gradio."""
    return importlib.import_module("demo.notebook").show if name == "show" else subpackage(__name__, name)
