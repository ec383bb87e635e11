"""A checkpoint's tensors: stored in fewer bits, and checked as they are read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from captioner.support.errors import ModelError
from captioner.support.files import read_at_most

Bits = Literal[8, 16, 32]
MAX_BINARY_BYTES = 8_000_000_000
_SCALE = ".scale"


def read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        # From bytes: a mapped file could not be replaced on Windows while the model lives.
        return safetensors.torch.load(read_at_most(file, MAX_BINARY_BYTES))
    except FileNotFoundError as error:
        raise ModelError(f"it has no {file.name}.") from error
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"{file.name} is cut off or damaged ({error}).") from error


def take(stored: dict[str, Tensor], name: str, expected: Tensor, file: str, settings: str) -> Tensor:
    """Move one tensor out of `stored`, widened. It must have the shape that the files named in `settings` imply."""
    tensor = stored.pop(name, None)
    if tensor is None or tensor.shape != expected.shape:
        shape = "missing" if tensor is None else list(tensor.shape)
        raise ModelError(f"{name} in {file} is {shape}, but {settings} call for {list(expected.shape)}.")
    if tensor.dtype == torch.int8:
        scale = stored.pop(name + _SCALE, None)
        if scale is None or scale.shape != (len(tensor), 1):
            raise ModelError(f"{name} in {file} is 8-bit but has no scale for each row.")
        tensor = tensor * scale
    if not (tensor := tensor.to(expected.dtype)).isfinite().all():
        raise ModelError(f"{name} in {file} holds values that are not finite.")
    return tensor


def detached(tensors: Mapping[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
    """Copies, since safetensors refuses two names for one tensor, as tied weights have."""
    return {prefix + name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


def narrow(tensors: dict[str, Tensor], bits: Bits) -> dict[str, Tensor]:
    """Store each matrix as float16, or as int8 with one scale per row."""
    stored = dict(tensors)
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and bits == 16:
            stored[name] = tensor.half()
        elif tensor.ndim == 2 and bits == 8 and len(tensor) > 1:
            scale = tensor.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127
            stored[name], stored[name + _SCALE] = (tensor / scale).round().to(torch.int8), scale
    return stored
