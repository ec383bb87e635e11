"""One file per architecture, behind the interface in `base`. A file in this folder is found by itself.

`custom` is not among `ARCHITECTURES`: it is built from a user's class, and not from settings.
"""

import importlib
import pkgutil

from captioner.decoders.base import Decoder

__all__ = ["ARCHITECTURES", "Decoder", "build_decoder", "decoder_type"]

ARCHITECTURES: dict[str, type[Decoder]] = {
    value.architecture: value
    for module in pkgutil.iter_modules(__path__)
    for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, type) and issubclass(value, Decoder) and "config_type" in vars(value)
}


def decoder_type(config: object) -> type[Decoder]:
    """The architecture that the config belongs to."""
    [kind] = (kind for kind in ARCHITECTURES.values() if kind.config_type is type(config))
    return kind


def build_decoder(config: object, feature_size: int, vocabulary_size: int) -> Decoder:
    """A decoder with random weights."""
    return decoder_type(config)(config, feature_size, vocabulary_size)
