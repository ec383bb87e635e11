"""From photos to `Features`. `base` has the contract, and `network` the encoder that most models use."""

from captioner.encoders.base import CARRIED, EncoderConfig, Features, GridSide, ImageEncoder
from captioner.encoders.network import (
    Encoder,
    describe_encoder,
    features_of,
    fetch_encoder,
    load_backbone,
    load_encoder,
    load_text_tower,
    nearest_stride,
    run_backbone,
    tuned_digest,
)
from captioner.encoders.timm_networks import build_backbone

__all__ = [
    "CARRIED",
    "Encoder",
    "EncoderConfig",
    "Features",
    "GridSide",
    "ImageEncoder",
    "build_backbone",
    "describe_encoder",
    "features_of",
    "fetch_encoder",
    "load_backbone",
    "load_encoder",
    "load_text_tower",
    "nearest_stride",
    "run_backbone",
    "tuned_digest",
]
