"""Image encoders: any timm backbone, or one of `backbones`, turned into a grid of feature vectors."""

import contextlib
import dataclasses
import hashlib
import json
import math
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors
import timm
import torch
from PIL import Image
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from captioner import backbones, hub
from captioner.errors import ModelError

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """All that decides a photo's features."""

    name: str  # a repo on the Hub, or a folder laid out like one
    revision: str | None = None  # the repo's commit, or the SHA-256 of the folder's weights
    stride: int = 32  # pixels per grid cell
    size: int = 224  # the whole photo is squashed to size × size
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    tuned: str | None = None  # the `tuned_digest` of fine-tuned weights, which the checkpoint carries


class Encoder:
    """Photos in, one vector per grid cell out. Get one from `load_encoder`."""

    def __init__(self, config: EncoderConfig, backbone: nn.Module) -> None:
        self.config = config
        self.device = next(backbone.parameters()).device
        self.backbone = backbone.eval().requires_grad_(False)
        _fold_batch_norms(self.backbone)
        self.backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.gives_regions = isinstance(backbone, backbones.Regions)
        self.shape = tuple(self([Image.new("RGB", (1, 1))]).shape[1:])  # rows, columns, D

    @property
    def feature_size(self) -> int:
        return self.shape[-1] - backbones.REGION_FACTS * self.gives_regions

    def pixels(self, images: Sequence[Image.Image]) -> Tensor:
        """Squash loaded photos, never cropping, so that the grid covers all that the user sees. [B, 3, S, S]"""
        size = (self.config.size, self.config.size)
        batch = np.stack([np.asarray(image.resize(size, Image.Resampling.BICUBIC)) for image in images])
        scaled = (torch.from_numpy(batch) / 255 - torch.tensor(self.config.mean)) / torch.tensor(self.config.std)
        return scaled.permute(0, 3, 1, 2)

    @torch.no_grad()
    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        """Features of loaded photos. [B, rows, columns, D]"""
        return run_backbone(self.backbone, self.pixels(images).to(self.device))


def run_backbone(backbone: nn.Module, pixels: Tensor) -> Tensor:
    """[B, 3, S, S] → [B, rows, columns, D]"""
    features = backbone(pixels)[-1]
    channels_last = getattr(backbone, "output_fmt", None) == "NHWC"  # as in Swin
    return (features if channels_last else features.permute(0, 2, 3, 1)).contiguous()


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
    folder = _folder(config)
    stated = _read_config(folder, config.name)
    if not hub.parse_repo_id(config.name) and config.revision not in (None, _revision(config, folder)):
        raise ModelError(f"The weights in “{config.name}” have changed since the model was trained on them.")
    with _building(config):
        if tuned_digest(tuned) != config.tuned:
            raise ModelError("it needs the fine-tuned weights from its checkpoint.")
        if "architecture" in stated:
            backbone = build_backbone(stated["architecture"], config.stride, folder / _WEIGHTS)
        else:
            backbone = backbones.build(folder, stated["model_type"], config.stride)
        if unknown := backbone.load_state_dict(tuned, strict=False).unexpected_keys:
            raise ModelError(f"it has no place for the fine-tuned {unknown[0]}.")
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
            patch = stated.get("patch_size", config.stride)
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


def _folder(config: EncoderConfig) -> Path:
    if hub.parse_repo_id(config.name):
        return hub.download(config.name, config.revision, (_CONFIG, _WEIGHTS))
    return Path(config.name)


def _revision(config: EncoderConfig, folder: Path) -> str:
    if hub.parse_repo_id(config.name):
        return folder.name  # The Hub's cache names a snapshot after its commit.
    with (folder / _WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_config(folder: Path, name: str) -> dict:
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        # timm would take an architecture such as "hf-hub:owner/repo" as an order to download.
        known = (
            config["architecture"] in timm.list_models()
            if "architecture" in config
            else config["model_type"] in backbones.CLASSES
        )
        if known and (folder / _WEIGHTS).is_file():
            return config
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise ModelError(
        f"The encoder “{name}” needs a {_WEIGHTS}, and a {_CONFIG} that names a timm architecture, DINOv2, ViT or DETR."
    )


def _fold_batch_norms(backbone: nn.Module) -> None:
    """Merge each batch norm of a ResNet block into the convolution before it: same features, less work."""
    for block in backbone.modules():
        if type(block) not in (BasicBlock, Bottleneck):
            continue
        for conv, norm in (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3")):
            if type(getattr(block, norm, None)) is nn.BatchNorm2d and type(getattr(block, conv)) is nn.Conv2d:
                setattr(block, conv, fuse_conv_bn_eval(getattr(block, conv), getattr(block, norm)))
                setattr(block, norm, nn.Identity())
