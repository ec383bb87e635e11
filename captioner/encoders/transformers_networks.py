"""Encoders that come through transformers: DINOv2, ViT, SigLIP and the DETR detector."""

import contextlib
import json
import re
import threading
import types
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.support.errors import ModelError

# By a config's model_type. A repo can choose among these classes, and name no other code.
CLASSES = {"dinov2": "Dinov2Model", "vit": "ViTModel", "siglip": "SiglipVisionModel", "detr": "DetrForObjectDetection"}
_TOWERS = ("siglip_vision_model", "siglip_text_model")
_DETECTOR_BACKBONES = ("resnet", "timm_backbone", "resnet18", "resnet34", "resnet50", "resnet101")
_FETCHING = re.compile("implementation|quantization|auto_map|custom|kernel_config|pretrained|_weights$|backbone_kwargs")
_DTYPES = "dtype", "torch_dtype"
# Heads for other tasks, SigLIP's other tower, and buffers that are no weights.
_UNUSED = re.compile(
    r"^((\w+\.)?(classifier|pooler)|decoder|mask_head|bbox_attention|text_model|vision_model)\.|^logit_"
    r"|(position_ids|num_batches_tracked|mask_token)$"
)
DETECTOR, DETECTOR_SIZE = "facebook/detr-resnet-50", 384
_MOST_LAYERS = 256
REGIONS = 36
_building = threading.Lock()  # transformers changes its own classes while it builds a network, so two must not overlap.
_wanted = ContextVar[torch.dtype | None]("wanted", default=None)


class Backbone(nn.Module):
    output_fmt = "NHWC"

    def fields(self, pixels: Tensor) -> dict[str, Tensor]:
        """From [B, 3, S, S]: the fields of `Features`, each with B rows."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """As a timm network's."""
        return [self.fields(pixels)["cells"]]


class PatchGrid(Backbone):
    """A vision Transformer's last patch tokens, averaged over squares of patches where the stride is larger."""

    def __init__(self, network: Any, stride: int) -> None:
        super().__init__()
        self.model, self._patch = network, network.config.patch_size
        if stride % self._patch:
            raise ModelError(f"its stride is a multiple of {self._patch}, not {stride}.")
        self._pool = stride // self._patch
        blocks = [name for name, module in network.named_modules() if type(module).__name__.endswith("Layer")]
        self.feature_info = types.SimpleNamespace(info=[{"module": name} for name in blocks], out_indices=[-1])

    def fields(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"cells": self._cells(self.model(pixels).last_hidden_state, pixels)}

    def _cells(self, tokens: Tensor, pixels: Tensor) -> Tensor:
        side = pixels.shape[-1] // self._patch
        patches = tokens[:, -side * side :].float().unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return F.avg_pool2d(patches, self._pool, ceil_mode=True).permute(0, 2, 3, 1).contiguous()


class Regions(Backbone):
    """DETR's surest objects as a column of cells, the surest first."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.model = network
        self.classes: dict[int, str] = network.config.id2label

    def fields(self, pixels: Tensor) -> dict[str, Tensor]:
        output = self.model(pixels)
        confidences, classes = output.logits.softmax(-1)[..., :-1].max(-1)  # The last class is "no object".
        centre, size = output.pred_boxes.chunk(2, -1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], -1).clamp(0, 1)
        photos = torch.arange(len(pixels), device=pixels.device)[:, None]
        surest = photos, confidences.topk(min(REGIONS, confidences.shape[1]), 1).indices
        return {
            "cells": output.last_hidden_state[surest][:, :, None],
            "boxes": boxes[surest],
            "classes": classes[surest],
            "confidences": confidences[surest],
        }


def build(folder: Path, model_type: str, stride: int) -> nn.Module:
    options = {"add_pooling_layer": False} if model_type == "vit" else {}
    network = load_network(folder, CLASSES[model_type], None, **options)
    return Regions(network) if model_type == "detr" else PatchGrid(network, stride)


def load_network(folder: Path, class_name: str, section: str | None = None, **options: Any) -> Any:
    """`section` is the key in config.json of a network that is one part of its model."""
    import transformers

    kind = getattr(transformers, class_name)
    settings = plain_settings(json.loads((folder / "config.json").read_bytes()), _check_encoder)
    with quietly():
        config = kind.config_class.from_dict(settings if section is None else settings.get(section, {}))
        if count_weights(kind, config, **options) > (folder / "model.safetensors").stat().st_size:
            raise ModelError("its config.json describes a larger network than its weights hold.")
        network, report = pretrained(kind, folder, torch.float32, config=config, use_safetensors=True, **options)
    if report["missing_keys"]:
        raise ModelError(f"its weights lack {min(report['missing_keys'])}.")
    if surplus := [name for name in report["unexpected_keys"] if not _UNUSED.search(name)]:
        raise ModelError(f"its config.json has no place for the weight {min(surplus)}.")
    return network


def count_weights(kind: Any, config: Any, **options: Any) -> int:
    """Of the network that the config describes. It takes no memory for them."""
    with _building, torch.device("meta"):
        return sum(weight.numel() for weight in kind(config, **options).parameters())


def pretrained(kind: Any, folder: Path, dtype: torch.dtype, **options: Any) -> tuple[Any, dict[str, Any]]:
    """A network with its weights in `dtype`, and its loading report.

    While it builds, transformers makes the dtype that it is given the default of the whole process, which would spoil
    other threads' work. So it is given the one that is the default already. It reads each weight in the dtype of that
    weight's empty place, and `_narrow` sets that.
    """
    options |= {"dtype": torch.get_default_dtype(), "local_files_only": True, "output_loading_info": True}
    with _building:
        reset = _wanted.set(dtype)
        try:
            return kind.from_pretrained(folder, **options)
        finally:
            _wanted.reset(reset)


@nn.modules.module.register_module_parameter_registration_hook  # For good: other threads may be iterating the hooks.
def _narrow(module: nn.Module, name: str, weight: nn.Parameter) -> None:
    """It does nothing outside `pretrained`, nor in any other thread."""
    if (dtype := _wanted.get()) is not None and weight.is_meta and weight.is_floating_point():
        weight.data = weight.data.to(dtype)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """transformers would list the weights that are not needed, and draw a bar for each file."""
    from transformers import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def plain_settings(settings: dict[str, Any], check: Callable[[str, Any], object] | None = None) -> dict[str, Any]:
    """Without the keys by which transformers would fetch or choose code, or switch the default dtype.

    `check` sees each of the others.
    """
    plain = {}
    for key, value in settings.items():
        if not key.startswith("_") and key not in _DTYPES and not _FETCHING.search(key):
            (check or _check_layers)(key, value)
            is_section = isinstance(value, dict) and key not in ("id2label", "label2id")
            plain[key] = plain_settings(value, check) if is_section else value
    return plain


def _check_layers(key: str, value: Any) -> None:
    if re.search("layers?$|^depths?$", key) and _exceeds(value, _MOST_LAYERS):
        raise ModelError(f"its {key} is over {_MOST_LAYERS}.")


def _check_encoder(key: str, value: Any) -> None:
    """It is of a known kind, and has no size that takes for ever."""
    if key in ("backbone", "model_type") and value not in (None, *CLASSES, *_TOWERS, *_DETECTOR_BACKBONES):
        raise ModelError(f"its {key} “{value}” is none that captioner builds.")
    if _exceeds(value, most := 64 if "layers" in key or key == "depths" else 100_000):
        raise ModelError(f"its {key} is over {most:,}.")


def _exceeds(value: Any, most: int) -> bool:
    return any(isinstance(size, int) and size > most for size in (value if isinstance(value, list) else [value]))


def preprocessing(stated: dict[str, Any]) -> dict[str, Any]:
    """The settings of an `EncoderConfig` in which these networks differ from ImageNet's usual ones."""
    if stated["model_type"] in ("vit", "siglip"):
        size = stated.get("vision_config", stated).get("image_size", 224)
        return {"size": size, "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
    return {"size": DETECTOR_SIZE} if stated["model_type"] == "detr" else {}
