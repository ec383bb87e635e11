"""The encoder that runs one network, and how it is found, pinned and loaded."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import timm
import torch
from PIL import Image
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from captioner import backbones, hub
from captioner.encoders import siglip
from captioner.encoders.base import GREY, EncoderConfig, Features, ImageEncoder
from captioner.errors import ModelError
from captioner.files import MAX_JSON_BYTES, read_at_most

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


class Encoder(ImageEncoder):
    """Any timm network, or one of `backbones`. Get one from `load_encoder`."""

    def __init__(self, config: EncoderConfig, backbone: nn.Module) -> None:
        self.config = config
        self.device = next(backbone.parameters()).device
        self._dtype = siglip.working_dtype(self.device) if isinstance(backbone, siglip.ImageTower) else torch.float32
        self.backbone = backbone.eval().requires_grad_(False)
        _fold_batch_norms(self.backbone)
        self.backbone.to(dtype=self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        [self.blank] = self.encode([Image.new("RGB", (1, 1), GREY)])

    def pixels(self, images: Sequence[Image.Image]) -> Tensor:
        """Squash loaded photos, never cropping, so that the grid covers all that the user sees. [B, 3, S, S]"""
        size = (self.config.size, self.config.size)
        resampling = Image.Resampling[self.config.resampling.upper()]
        batch = np.stack([np.asarray(image.resize(size, resampling)) for image in images])
        scaled = (torch.from_numpy(batch) / 255 - torch.tensor(self.config.mean)) / torch.tensor(self.config.std)
        return scaled.permute(0, 3, 1, 2)

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return features_of(self.backbone, self.pixels(images).to(self.device, self._dtype), self.config)

    def pool(self, cells: Tensor) -> Tensor | None:
        if not isinstance(self.backbone, siglip.ImageTower):
            return None
        return self.backbone.pool(cells.to(self.device, self._dtype)).float()


def features_of(backbone: nn.Module, pixels: Tensor, config: EncoderConfig) -> list[Features]:
    """From pixels [B, 3, S, S]. Gradients pass."""
    if isinstance(backbone, backbones.Backbone) and config.grid is None:
        fields = backbone.fields(pixels)
    else:
        fields = {"cells": run_backbone(backbone, pixels, config.grid)}
    rows: Any = zip(*(tensor.float() for tensor in fields.values()), strict=True)
    return [Features(config, **dict(zip(fields, row, strict=True))) for row in rows]


def run_backbone(backbone: nn.Module, pixels: Tensor, grid: int | None = None) -> Tensor:
    """[B, 3, S, S] → [B, rows, columns, D]"""
    features = backbone(pixels)[-1]
    if getattr(backbone, "output_fmt", None) == "NHWC":  # as in Swin
        features = features.permute(0, 3, 1, 2)
    return (features if grid is None else F.adaptive_avg_pool2d(features, grid)).permute(0, 2, 3, 1).contiguous()


_loaded: weakref.WeakValueDictionary[tuple[EncoderConfig, str], Encoder] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def describe_encoder(name: str, stride: int) -> EncoderConfig:
    """Pin an encoder for a new checkpoint: its present revision, and the normalisation its weights expect."""
    if Path(name).is_dir():
        name, revision = str(Path(name).resolve()), None
    else:
        name, revision = hub.parse_repo_id(name) or (_timm_repo(name), None)
    config = EncoderConfig(name, revision, stride)
    folder = _folder(config)
    stated = _read_config(folder, name)
    if "architecture" not in stated:
        return dataclasses.replace(config, revision=_revision(config, folder), **backbones.preprocessing(stated))
    defaults = timm.models.get_pretrained_cfg(stated["architecture"])
    published = (defaults.to_dict() if defaults else {}) | stated.get("pretrained_cfg", {})
    return dataclasses.replace(
        config,
        revision=_revision(config, folder),
        size=published["input_size"][-1] if published.get("fixed_input_size") else config.size,
        mean=tuple(published.get("mean", config.mean)),
        std=tuple(published.get("std", config.std)),
    )


def load_encoder(
    config: EncoderConfig, device: torch.device | str = "cpu", tuned: Mapping[str, Tensor] | None = None
) -> Encoder:
    """Build the encoder with its trained weights. Models with the same encoder share one copy."""
    with _loading:
        encoder = _loaded.get((config, str(device)))
        if encoder is None:
            backbone = load_backbone(config, tuned or {})
            with _building(config):
                encoder = _loaded[config, str(device)] = Encoder(config, backbone.to(device))
        return encoder


def load_backbone(config: EncoderConfig, tuned: Mapping[str, Tensor]) -> nn.Module:
    """A fresh copy of the network as timm lays it out, with the fine-tuned weights over the published ones."""
    if config.carried:
        return _carried_backbone(config, tuned)
    folder = _folder(config)
    stated = _read_config(folder, config.name)
    if config.is_folder and config.revision not in (None, _revision(config, folder)):
        raise ModelError(f"The weights in “{config.name}” have changed since the model was trained on them.")
    with _building(config):
        if tuned_digest(tuned) != config.tuned:
            raise ModelError("it needs the fine-tuned weights from its checkpoint.")
        if "architecture" in stated:
            backbone = build_backbone(stated["architecture"], config.stride, folder / _WEIGHTS)
        else:
            build = siglip.build if stated["model_type"] == siglip.MODEL_TYPE else backbones.build
            backbone = build(folder, stated["model_type"], config.stride)
        if unknown := backbone.load_state_dict(tuned, strict=False).unexpected_keys:
            raise ModelError(f"it has no place for the fine-tuned {unknown[0]}.")
        return backbone


def _carried_backbone(config: EncoderConfig, weights: Mapping[str, Tensor]) -> nn.Module:
    with _building(config):
        with torch.device("meta"):  # Drawing random weights would take seconds.
            backbone = build_backbone(config.name, config.stride)
        counters = {name: torch.tensor(0) for name in backbone.state_dict() if name.endswith("num_batches_tracked")}
        backbone.to_empty(device="cpu").load_state_dict(counters | dict(weights))
        return backbone


def tuned_digest(tensors: Mapping[str, Tensor]) -> str | None:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].detach().float().cpu().numpy().tobytes())
    return digest.hexdigest() if tensors else None


def nearest_stride(config: EncoderConfig) -> int:
    """Of the strides that the network offers, the one nearest to the configuration's."""
    stated = _read_config(_folder(config), config.name)
    with torch.device("meta"), _building(config):
        if "architecture" not in stated:
            patch = stated.get("vision_config", stated).get("patch_size", config.stride)
            return patch * max(round(config.stride / patch), 1)
        plain = timm.create_model(stated["architecture"])
        return min(
            (8, 16, 32) if isinstance(plain, timm.models.ResNet) else _strides(plain),
            key=lambda stride: abs(math.log(stride / config.stride)),
        )


@contextlib.contextmanager
def _building(config: EncoderConfig) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ModelError(f"Cannot build the encoder “{config.name}”: {error}") from error


def _strides(network: nn.Module) -> list[int]:
    return [level["reduction"] for level in network.feature_info]  # type: ignore[union-attr]


def build_backbone(architecture: str, stride: int, weights: Path | None = None) -> nn.Module:
    """A timm network whose last output has one cell per `stride` pixels.

    ResNets keep all their layers and dilate the last ones. Other networks stop at the deepest layer of that
    stride, which for VGG-19 at 16 is the ReLU after conv5_4, as in the paper.
    """
    with torch.device("meta"):
        plain = timm.create_model(architecture)
    options: dict[str, object] = {}
    if isinstance(plain, timm.models.ResNet):
        if stride not in (8, 16, 32):
            raise ModelError(f"a ResNet's stride is 8, 16 or 32, not {stride}.")
        options.update(output_stride=stride, out_indices=[-1])
    else:
        strides = _strides(plain)
        if stride not in strides:
            raise ModelError(f"{architecture} has no layer of stride {stride}, only {sorted(set(strides))}.")
        options.update(out_indices=[max(level for level, found in enumerate(strides) if found == stride)])
    if weights is not None:
        _check_complete(plain, weights)
        options.update(pretrained=True, pretrained_cfg_overlay={"file": str(weights)})
    return timm.create_model(architecture, features_only=True, **options)  # type: ignore[arg-type]


def _check_complete(network: nn.Module, weights: Path) -> None:
    """For a feature extractor timm loads what it finds, and would leave the rest random without a word."""
    with safetensors.safe_open(weights, "pt") as file:
        stored = set(file.keys())
    network.reset_classifier(0)  # type: ignore[operator]
    for name in network.state_dict():
        if name not in stored and not name.endswith("num_batches_tracked"):
            raise ModelError(f"its weights lack {name}.")


def _timm_repo(name: str) -> str:
    try:
        published = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        published = None
    if published is None or not published.hf_hub_id:
        raise ModelError(f"“{name}” is no folder, Hub repo or timm model. Try timm/resnet50.a1_in1k.")
    return published.hf_hub_id


@functools.cache
def load_text_tower(config: EncoderConfig, device: str = "cpu") -> siglip.TextTower:
    """The other half of a SigLIP encoder. It stays in memory once it has been needed."""
    folder = _folder(config, siglip.TOKENIZER)
    with _building(config):
        return siglip.TextTower(folder, torch.device(device))


def _folder(config: EncoderConfig, *more: str) -> Path:
    if hub.parse_repo_id(config.name):
        return hub.download(
            config.name, config.revision, (_CONFIG, _WEIGHTS, *more), lambda folder: _stated(folder, config.name)
        )
    return Path(config.name)


def _revision(config: EncoderConfig, folder: Path) -> str:
    if hub.parse_repo_id(config.name):
        return folder.name  # The Hub's cache names a snapshot after its commit.
    with (folder / _WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_config(folder: Path, name: str) -> dict:
    stated = _stated(folder, name)
    if not (folder / _WEIGHTS).is_file():
        raise ModelError(f"The encoder “{name}” needs a {_WEIGHTS}.")
    return stated


def _stated(folder: Path, name: str) -> dict:
    try:
        config = json.loads(read_at_most(folder / _CONFIG, MAX_JSON_BYTES))
        # timm would take an architecture such as "hf-hub:owner/repo" as an order to download.
        known = (
            config["architecture"] in timm.list_models()
            if "architecture" in config
            else config["model_type"] in backbones.CLASSES
        )
        if known:
            return config
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ModelError(
        f"The encoder “{name}” needs a {_WEIGHTS}, and a {_CONFIG} that names a timm architecture, DINOv2, ViT, SigLIP "
        "or DETR."
    )


def _fold_batch_norms(backbone: nn.Module) -> None:
    """Merge each batch norm of a ResNet into the convolution before it: same features, less work."""
    blocks = [block for block in backbone.modules() if type(block) in (BasicBlock, Bottleneck)]
    pairs = [(block, f"conv{at}", f"bn{at}") for block in blocks for at in (1, 2, 3)]
    pairs += [(getattr(block, "downsample", None), "0", "1") for block in blocks]  # type: ignore[misc]
    for owner, conv, norm in [(backbone, "conv1", "bn1"), *pairs] if blocks else []:
        if type(getattr(owner, norm, None)) is nn.BatchNorm2d and type(getattr(owner, conv)) is nn.Conv2d:
            setattr(owner, conv, fuse_conv_bn_eval(getattr(owner, conv), getattr(owner, norm)))
            setattr(owner, norm, nn.Identity())
