"""ZeroGPU, the only hardware on which a free account can host a Space.

It does not start an app that has no `spaces.GPU` handler. The models are small and stay on the CPU, so that a class
uses up no GPU quota, and the one handler only names the GPU.
"""

import importlib
import os
from types import ModuleType


def import_spaces() -> ModuleType | None:
    """On ZeroGPU, its package, which must be imported before torch."""
    on_zero_gpu = os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
    return importlib.import_module("spaces") if on_zero_gpu else None


def add_gpu_handler() -> None:
    """Within the app's Blocks."""
    import gradio as gr

    if (spaces := import_spaces()) is not None:
        gr.api(spaces.GPU(duration=5)(_gpu_name), api_visibility="private")


def _gpu_name() -> str:
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
