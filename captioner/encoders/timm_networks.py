"""Networks that come through timm, such as VGG and the ResNets, cut to give a grid of the stride that is asked for."""

from pathlib import Path

import safetensors
import timm
import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from captioner.support.errors import ModelError


def offered_strides(architecture: str) -> list[int]:
    with torch.device("meta"):
        plain = timm.create_model(architecture)
    return [8, 16, 32] if isinstance(plain, timm.models.ResNet) else _strides(plain)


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
        options.update(out_indices=[max(level for level, offered in enumerate(strides) if offered == stride)])
    if weights is not None:
        _check_complete(plain, weights)
        options.update(pretrained=True, pretrained_cfg_overlay={"file": str(weights)})
    return timm.create_model(architecture, features_only=True, **options)  # type: ignore[arg-type]


def _check_complete(network: nn.Module, weights: Path) -> None:
    """For a feature extractor timm loads what it finds, and would leave the rest random without a word."""
    with safetensors.safe_open(weights, "pt") as file:
        stored = set(file.keys())
    places = network.state_dict().keys() | dict(network.named_buffers()).keys()
    network.reset_classifier(0)  # type: ignore[operator]
    for name in network.state_dict():
        if name not in stored and not name.endswith("num_batches_tracked"):
            raise ModelError(f"its weights lack {name}.")
    if surplus := stored - places:
        raise ModelError(f"its architecture has no place for the weight {min(surplus)}.")


def timm_repo(name: str) -> str:
    try:
        published = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        published = None
    if published is None or not published.hf_hub_id:
        raise ModelError(f"“{name}” is no folder, Hub repo or timm model. Try timm/resnet50.a1_in1k.")
    return published.hf_hub_id


def fold_batch_norms(backbone: nn.Module) -> None:
    """Merge each batch norm of a ResNet into the convolution before it: same features, less work."""
    blocks = [block for block in backbone.modules() if type(block) in (BasicBlock, Bottleneck)]
    pairs = [(block, f"conv{at}", f"bn{at}") for block in blocks for at in (1, 2, 3)]
    pairs += [(getattr(block, "downsample", None), "0", "1") for block in blocks]  # type: ignore[misc]
    for owner, conv, norm in [(backbone, "conv1", "bn1"), *pairs] if blocks else []:
        if type(getattr(owner, norm, None)) is nn.BatchNorm2d and type(getattr(owner, conv)) is nn.Conv2d:
            setattr(owner, conv, fuse_conv_bn_eval(getattr(owner, conv), getattr(owner, norm)))
            setattr(owner, norm, nn.Identity())
