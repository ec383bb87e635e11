"""The objects in a photo, by name."""

import functools

import torch

from captioner.backbones import DETECTOR
from captioner.encoders import Encoder, describe_encoder, load_encoder
from captioner.photo import Photo, load_photo

_LEAST_CONFIDENCE = 0.7


def detect_objects(photo: Photo, device: torch.device | str = "cpu") -> list[str]:
    """COCO categories, the surest first, each once."""
    image, detector = load_photo(photo), _detector(str(device))
    classes: dict[int, str] = detector.backbone.classes  # type: ignore[assignment]
    found = detector([image])[0, :, 0, -2:].tolist()
    return list(dict.fromkeys(classes[round(kind)] for kind, confidence in found if confidence >= _LEAST_CONFIDENCE))


@functools.cache
def _detector(device: str) -> Encoder:
    return load_encoder(describe_encoder(DETECTOR, 32), device)
