"""SigLIP's own look at a photo that another encoder has seen, for naming and for grounding."""

import functools
import weakref

import torch
from torch import Tensor

from captioner.encoders import Features, ImageEncoder, load_encoder, siglip
from captioner.models.connector import pooled_under
from captioner.photo import load_photo, thumbnail
from captioner.request import Request
from captioner.support.errors import ModelError, OptionError

_seen: dict[int, Features] = {}  # SigLIP's, by the id of their source, while the other encoder's are kept


@torch.no_grad()
def siglip_vector(features: Features, request: Request, device: torch.device, need: str) -> Tensor:
    """Of what the request lets the model see. `need` is the sentence that says why, if SigLIP cannot be had."""
    try:
        encoder = _encoder(device)
    except ModelError as error:
        raise ModelError(f"{need} {error}") from error
    if features.encoder == encoder.config:
        seen: Features | None = features
    elif features.source is None:
        raise OptionError("These features keep no photo for SigLIP to look at. Make them with `encode`.")
    elif (seen := _seen.get(key := id(features.source))) is None:
        seen = _seen[key] = encoder.encode([thumbnail(load_photo(features.source))])[0]
        weakref.finalize(features, _seen.pop, key, None)
    assert seen is not None
    pooled = pooled_under(request, encoder, seen)
    assert pooled is not None
    return pooled


@functools.cache
def _encoder(device: torch.device) -> ImageEncoder:
    return load_encoder(siglip.BASE, device)
