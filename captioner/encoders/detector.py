"""The objects in a photo, by name."""

import functools

import torch

from captioner.encoders import Encoder, describe_encoder, load_encoder
from captioner.encoders.transformers_networks import DETECTOR
from captioner.photo import Photo, load_photo

_LEAST_CONFIDENCE = 0.7


def detect_objects(photo: Photo, device: torch.device | str = "cpu") -> list[str]:
    """COCO categories, the surest first, each once."""
    image, detector = load_photo(photo), _detector(str(device))
    classes: dict[int, str] = detector.backbone.classes  # type: ignore[assignment]
    [regions] = detector.encode([image])
    assert regions.classes is not None and regions.confidences is not None
    return list(dict.fromkeys(classes[int(kind)] for kind in regions.classes[regions.confidences >= _LEAST_CONFIDENCE]))


@functools.cache
def _detector(device: str) -> Encoder:
    return load_encoder(describe_encoder(DETECTOR, 32), device)
