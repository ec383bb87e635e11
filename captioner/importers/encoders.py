"""The encoder of an imported decoder: the one in its file if there is one, and else the one that its project used."""

import dataclasses
import re
from collections.abc import Mapping

import torch
from torch import Tensor

from captioner.encoders import CARRIED, EncoderConfig, build_backbone, describe_encoder, tuned_digest
from captioner.importers.layouts import Layout
from captioner.support.errors import ModelError

_IN_FILE = re.compile(r"encoder\.(?:res)?net\.(\d+)\.(.+)")
_RESNET_PARTS = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}


def choose_encoder(
    layout: Layout, tensors: Mapping[str, Tensor], width: int, named: str | None
) -> tuple[EncoderConfig, dict[str, Tensor]]:
    """Its configuration with the project's preprocessing, and the weights that the checkpoint is to carry."""
    parts = {
        match.groups(): tensor.float().contiguous()
        for name, tensor in tensors.items()
        if (match := _IN_FILE.fullmatch(name)) and not name.endswith("num_batches_tracked")
    }
    unplaced = [name for name in tensors if name.startswith("encoder.") and not _IN_FILE.fullmatch(name)]
    if unplaced and named is None:
        raise ModelError(f"Its encoder has {unplaced[0][:80]!r}, which that of {layout.project} lacks.")
    if parts and named is None:
        config, carried = _carried(parts)
    elif (name := named or layout.encoders.get(width)) is not None:
        config, carried = describe_encoder(name, _stride(name)), {}
    else:
        raise ModelError(f"It reads cells of width {width}, from an encoder that it does not name. Give --encoder.")
    imagenet = EncoderConfig(config.name)
    config = dataclasses.replace(config, size=224, mean=imagenet.mean, std=imagenet.std, resampling="bilinear")
    return dataclasses.replace(config, size=256, grid=14) if layout.tutorial else config, carried


def _carried(parts: Mapping[tuple[str, ...], Tensor]) -> tuple[EncoderConfig, dict[str, Tensor]]:
    """Even a frozen encoder's batch norms drift in training, so the file's weights are never swapped for the Hub's."""
    for architecture in CARRIED:
        layer = "features_{}".format if architecture.startswith("vgg") else _RESNET_PARTS.get
        weights = {f"{layer(number)}.{rest}": tensor for (number, rest), tensor in parts.items()}
        with torch.device("meta"):
            expected = build_backbone(architecture, _stride(architecture)).state_dict()
        shapes = {name: weight.shape for name, weight in expected.items() if not name.endswith("num_batches_tracked")}
        if shapes == {name: weight.shape for name, weight in weights.items()}:
            return EncoderConfig(
                architecture, None, _stride(architecture), tuned=tuned_digest(weights), carried=True
            ), weights
    raise ModelError(f"The encoder in it is none of {', '.join(CARRIED)}.")


def _stride(name: str) -> int:
    return 16 if "vgg" in name.rpartition("/")[2] else 32
