"""One file per architecture, behind the interface in `base`."""

from captioner.decoders.base import Decoder
from captioner.decoders.hard_attention import HardAttentionDecoder
from captioner.decoders.lstnet import LstNetDecoder
from captioner.decoders.m2 import M2Decoder
from captioner.decoders.m2_open import OpenM2Decoder
from captioner.decoders.nic import NicDecoder
from captioner.decoders.soft_attention import SoftAttentionDecoder
from captioner.decoders.transformer import TransformerDecoder

__all__ = ["ARCHITECTURES", "Decoder", "SoftAttentionDecoder", "build_decoder"]

_DECODERS = (
    SoftAttentionDecoder,
    HardAttentionDecoder,
    NicDecoder,
    TransformerDecoder,
    M2Decoder,
    OpenM2Decoder,
    LstNetDecoder,
)
ARCHITECTURES: dict[str, type[Decoder]] = {decoder.architecture: decoder for decoder in _DECODERS}


def build_decoder(config: object, feature_size: int, vocabulary_size: int) -> Decoder:
    """A decoder with random weights, of the architecture that the config belongs to."""
    [kind] = (kind for kind in ARCHITECTURES.values() if kind.config_type is type(config))
    return kind(config, feature_size, vocabulary_size)
