"""One file per architecture, behind the interface in `base`."""

from captioner.decoders.base import Decoder
from captioner.decoders.soft_attention import SoftAttentionDecoder

__all__ = ["ARCHITECTURES", "Decoder", "SoftAttentionDecoder"]

ARCHITECTURES: dict[str, type[Decoder]] = {decoder.architecture: decoder for decoder in (SoftAttentionDecoder,)}
