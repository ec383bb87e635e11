"""The encoder that runs one network, and how it is found, pinned and loaded."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.encoders import siglip, transformers_networks
from captioner.encoders.base import GREY, EncoderConfig, Features, ImageEncoder
from captioner.encoders.timm_networks import build_backbone, fold_batch_norms, offered_strides, timm_repo
from captioner.support import hub
from captioner.support.errors import ModelError
from captioner.support.files import MAX_JSON_BYTES, read_at_most

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


class Encoder(ImageEncoder):
    """Any timm network, or one of `transformers_networks`. Get one from `load_encoder`."""

    def __init__(self, config: EncoderConfig, backbone: nn.Module) -> None:
        self.config = config
        self.device = next(backbone.parameters()).device
        is_siglip = isinstance(backbone, siglip.ImageTower)
        self._dtype = siglip.working_dtype(self.device) if is_siglip else torch.float32
        self.precision = str(self._dtype) if is_siglip else None
        self.backbone = backbone.eval().requires_grad_(False)
        fold_batch_norms(self.backbone)
        self.backbone.to(dtype=self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        [self.blank] = self.encode([Image.new("RGB", (1, 1), GREY)])

    def squash(self, image: Image.Image) -> Image.Image:
        """Never cropping, so that the grid covers all that the user sees."""
        return image.resize((self.config.size,) * 2, Image.Resampling[self.config.resampling.upper()])

    def levels(self, images: Sequence[Image.Image]) -> Tensor:
        """[B, S, S, 3] in 8 bits, a quarter of what `pixels` would send to a device."""
        return torch.from_numpy(np.stack([np.asarray(self.squash(image)) for image in images]))

    def normalise(self, levels: Tensor) -> Tensor:
        mean, std = torch.tensor([self.config.mean, self.config.std], device=self.device)
        return ((levels.to(self.device) / 255 - mean) / std).permute(0, 3, 1, 2)

    def pixels(self, images: Sequence[Image.Image]) -> Tensor:
        """What the network reads of loaded photos, [B, 3, S, S]."""
        return self.normalise(self.levels(images)).cpu()

    @torch.no_grad()
    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return features_of(self.backbone, self.normalise(self.levels(images)).to(self._dtype), self.config)

    def pool(self, cells: Tensor) -> Tensor | None:
        if not isinstance(self.backbone, siglip.ImageTower):
            return None
        return self.backbone.pool(cells.to(self.device, self._dtype)).float()


def features_of(backbone: nn.Module, pixels: Tensor, config: EncoderConfig) -> list[Features]:
    """From pixels [B, 3, S, S]. Gradients pass."""
    if isinstance(backbone, transformers_networks.Backbone) and config.grid is None:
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
    if grid is not None:  # As two products, since MPS refuses to pool between sizes that do not divide.
        down, across = (F.adaptive_avg_pool1d(torch.eye(side), grid).to(features) for side in features.shape[2:])
        features = down.T @ features @ across
    return features.permute(0, 2, 3, 1).contiguous()


_loaded: weakref.WeakValueDictionary[tuple[EncoderConfig, str], Encoder] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def encoder_source(name: str) -> tuple[str, str | None]:
    """A folder's full path, or a repo with the revision that was named."""
    if Path(name).is_dir():
        return str(Path(name).resolve()), None
    return hub.parse_repo_id(name) or (timm_repo(name), None)


def bytes_to_fetch(name: str) -> int | None:
    """Of the encoder's weights. None if the Hub does not say."""
    return 0 if Path(name).is_dir() else hub.uncached_bytes(*encoder_source(name), _WEIGHTS)


def describe_encoder(name: str, stride: int) -> EncoderConfig:
    """Pin an encoder for a new checkpoint: its present revision, and the normalisation its weights expect."""
    name, revision = encoder_source(name)
    config = EncoderConfig(name, revision, stride)
    folder = _folder(config)
    stated = _read_config(folder, name)
    if "architecture" not in stated:
        return dataclasses.replace(
            config, revision=_revision(config, folder), **transformers_networks.preprocessing(stated)
        )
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


def trial_encoder(name: str, stride: int, device: torch.device) -> Encoder:
    """One to time, at the nearest stride. A timm model gets random weights, so that it needs no download."""
    name = encoder_source(name)[0]
    if name.startswith("timm/") and timm.is_model(architecture := name.removeprefix("timm/").partition(".")[0]):
        size = timm.models.get_pretrained_cfg(architecture)
        side = size.input_size[-1] if size and size.fixed_input_size else EncoderConfig.size
        config = EncoderConfig(name, stride=_nearest(offered_strides(architecture), stride), size=side)
        return Encoder(config, build_backbone(architecture, config.stride).to(device))
    config = describe_encoder(name, stride)
    return load_encoder(dataclasses.replace(config, stride=nearest_stride(config)), device)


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
            build = siglip.build if stated["model_type"] == siglip.MODEL_TYPE else transformers_networks.build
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
    with _building(config):
        if "architecture" not in stated:
            patch = stated.get("vision_config", stated).get("patch_size", config.stride)
            return patch * max(round(config.stride / patch), 1)
        return _nearest(offered_strides(stated["architecture"]), config.stride)


def _nearest(strides: Sequence[int], wanted: int) -> int:
    return min(strides, key=lambda stride: abs(math.log(stride / wanted)))


@contextlib.contextmanager
def _building(config: EncoderConfig) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ModelError(f"Cannot build the encoder “{config.name}”: {error}") from error


@functools.cache
def load_text_tower(config: EncoderConfig, device: str = "cpu") -> siglip.TextTower:
    """The other half of a SigLIP encoder. It stays in memory once it has been needed."""
    folder = _folder(config, siglip.TOKENIZER)
    with _building(config):
        return siglip.TextTower(folder, torch.device(device))


def fetch_encoder(config: EncoderConfig, progress: Callable[[float], object]) -> None:
    """Download what `load_encoder` will need. `progress` is told the share done."""
    _folder(config, progress=progress)


def _folder(config: EncoderConfig, *more: str, progress: Callable[[float], object] = lambda share: None) -> Path:
    def files(folder: Path) -> Sequence[str]:
        _stated(folder, config.name)  # It refuses a repo that is no encoder.
        return _CONFIG, _WEIGHTS, *more

    if hub.parse_repo_id(config.name):
        return hub.download(config.name, config.revision, files, progress)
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
            else config["model_type"] in transformers_networks.CLASSES
        )
        if known:
            return config
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ModelError(
        f"The encoder “{name}” needs a {_WEIGHTS}, and a {_CONFIG} that names a timm architecture, DINOv2, ViT, SigLIP "
        "or DETR."
    )
