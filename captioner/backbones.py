"""Encoders that come through transformers, which is imported only here: DINOv2, ViT and the DETR detector."""

import json
import re
import types
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.errors import ModelError

# By a config's model_type. A repo can choose among these classes, and name no other code.
CLASSES = {"dinov2": "Dinov2Model", "vit": "ViTModel", "detr": "DetrForObjectDetection"}
_DETECTOR_BACKBONES = ("resnet", "timm_backbone", "resnet18", "resnet34", "resnet50", "resnet101")
_FETCHING = re.compile("implementation|quantization|auto_map|custom|kernel_config|pretrained|_weights$|backbone_kwargs")
DETECTOR, DETECTOR_SIZE = "facebook/detr-resnet-50", 384
REGIONS = 36
REGION_FACTS = 6  # A region's vector ends with its box (left, top, right, bottom), its class and its confidence.


class PatchGrid(nn.Module):
    """A vision Transformer's last patch tokens, averaged over squares of patches where the stride is larger."""

    output_fmt = "NHWC"

    def __init__(self, network: Any, stride: int) -> None:
        super().__init__()
        self.model, self._patch = network, network.config.patch_size
        if stride % self._patch:
            raise ModelError(f"its stride is a multiple of {self._patch}, not {stride}.")
        self._pool = stride // self._patch
        blocks = [name for name, module in network.named_modules() if type(module).__name__.endswith("Layer")]
        self.feature_info = types.SimpleNamespace(info=[{"module": name} for name in blocks], out_indices=[-1])

    def forward(self, pixels: Tensor) -> list[Tensor]:
        side = pixels.shape[-1] // self._patch
        patches = self.model(pixels).last_hidden_state[:, -side * side :].unflatten(1, (side, side))
        return [F.avg_pool2d(patches.permute(0, 3, 1, 2), self._pool, ceil_mode=True).permute(0, 2, 3, 1)]


class Regions(nn.Module):
    """DETR's surest objects as a column of cells, [B, REGIONS, 1, D + REGION_FACTS], the surest first."""

    output_fmt = "NHWC"

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.model = network
        self.classes: dict[int, str] = network.config.id2label

    def forward(self, pixels: Tensor) -> list[Tensor]:
        found = self.model(pixels)
        confidence, kind = found.logits.softmax(-1)[..., :-1].max(-1, keepdim=True)  # The last class is "no object".
        centre, size = found.pred_boxes.chunk(2, -1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], -1).clamp(0, 1)
        regions = torch.cat([found.last_hidden_state, boxes, kind, confidence], -1)
        surest = confidence.topk(min(REGIONS, regions.shape[1]), 1).indices
        return [regions.take_along_dim(surest, 1)[:, :, None]]


def build(folder: Path, model_type: str, stride: int) -> nn.Module:
    import transformers

    kind = getattr(transformers, CLASSES[model_type])
    config = kind.config_class.from_dict(_plain(json.loads((folder / "config.json").read_bytes())))
    options = {"vit": {"add_pooling_layer": False}}.get(model_type, {})
    verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()  # It would list the classifier's weights, which are not needed.
    transformers.logging.disable_progress_bar()
    try:
        with torch.device("meta"):
            numbers = sum(weight.numel() for weight in kind(config, **options).parameters())
        if numbers > (folder / "model.safetensors").stat().st_size:
            raise ModelError("its config.json describes a larger network than its weights hold.")
        network, report = kind.from_pretrained(
            folder,
            config=config,
            local_files_only=True,
            use_safetensors=True,
            output_loading_info=True,
            dtype=torch.float32,
            **options,
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()
    if report["missing_keys"]:
        raise ModelError(f"its weights lack {min(report['missing_keys'])}.")
    return Regions(network) if model_type == "detr" else PatchGrid(network, stride)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the keys by which transformers would fetch or choose code, and with no size that takes for ever."""
    plain = {}
    for key, value in settings.items():
        if key.startswith("_") or _FETCHING.search(key):
            continue
        if key in ("backbone", "model_type") and value not in (None, *CLASSES, *_DETECTOR_BACKBONES):
            raise ModelError(f"its {key} “{value}” is none that captioner builds.")
        most = 64 if "layers" in key or key == "depths" else 100_000
        if any(isinstance(one, int) and one > most for one in (value if isinstance(value, list) else [value])):
            raise ModelError(f"its {key} is over {most:,}.")
        plain[key] = _plain(value) if isinstance(value, dict) and key not in ("id2label", "label2id") else value
    return plain


def preprocessing(stated: dict[str, Any]) -> dict[str, Any]:
    """The settings of an `EncoderConfig` in which these networks differ from ImageNet's usual ones."""
    if stated["model_type"] == "vit":
        return {"size": stated.get("image_size", 224), "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
    return {"size": DETECTOR_SIZE} if stated["model_type"] == "detr" else {}
