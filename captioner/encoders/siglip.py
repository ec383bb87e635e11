"""SigLIP (Zhai et al. 2023): two towers that give a photo and a text vectors whose cosine tells how well they fit."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor
from torch.nn import functional as F

from captioner.encoders import transformers_networks
from captioner.encoders.base import EncoderConfig
from captioner.support.errors import OptionError

MODEL_TYPE, TOKENIZER = "siglip", "tokenizer.json"
# The judge and the models that name things share one copy of it.
BASE = EncoderConfig(
    "google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", mean=(0.5,) * 3, std=(0.5,) * 3
)
_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}
_PADDING, _TEXTS_AT_ONCE, _TEXTS_KEPT = 1, 16, 4096


def working_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has instructions for it, unless CAPTIONER_PRECISION says otherwise."""
    if asked := os.environ.get("CAPTIONER_PRECISION", "").strip().lower():
        if asked not in _PRECISIONS:
            raise OptionError(f"CAPTIONER_PRECISION is “{asked}”, and must be fp32, bf16 or empty.")
        return _PRECISIONS[asked]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class ImageTower(transformers_networks.PatchGrid):
    def fields(self, pixels: Tensor) -> dict[str, Tensor]:
        output = self.model(pixels)
        return {"cells": self._cells(output.last_hidden_state, pixels), "pooled": output.pooler_output}

    def pool(self, cells: Tensor) -> Tensor:
        """The head that makes the whole photo's vector from its patches, on cells [B, L, D] instead."""
        head = next(module for name, module in self.model.named_modules() if name.endswith("head"))
        return head(cells)


def build(folder: Path, model_type: str, stride: int) -> ImageTower:
    return ImageTower(
        transformers_networks.load_network(folder, transformers_networks.CLASSES[model_type], "vision_config"), stride
    )


class TextTower:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from tokenizers import Tokenizer

        self._network: Any = transformers_networks.load_network(folder, "SiglipTextModel", "text_config").eval()
        self._network.to(device, working_dtype(device))
        self._device, self._tokenizer = device, Tokenizer.from_file(str(folder / TOKENIZER))
        length = self._network.config.max_position_embeddings
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(pad_id=_PADDING, length=length)  # It reads a text's vector off the last place.
        with safetensors.safe_open(folder / "model.safetensors", "pt") as weights:
            self.scale = float(weights.get_tensor("logit_scale").exp())
            self.bias = float(weights.get_tensor("logit_bias"))
        self.vector = functools.lru_cache(_TEXTS_KEPT)(lambda text: self.vectors([text])[0])

    def cuts(self, text: str) -> bool:
        """Whether the text is longer than it reads."""
        return bool(self._tokenizer.encode(text).overflowing)

    @torch.no_grad()
    def vectors(self, texts: Sequence[str]) -> Tensor:
        """[texts, D], of unit length and on the CPU."""
        tokens = torch.tensor([text.ids for text in self._tokenizer.encode_batch(list(texts))], device=self._device)
        parts = [self._network(batch).pooler_output for batch in tokens.split(_TEXTS_AT_ONCE)]
        return F.normalize(torch.cat(parts).float().cpu(), dim=-1)
