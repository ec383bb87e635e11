"""One of our checkpoints as a `Model`."""

from captioner.checkpoint.format import Checkpoint
from captioner.encoders import ImageEncoder
from captioner.models.about import About
from captioner.models.connector import FeatureConnector
from captioner.models.model import Model
from captioner.models.naming.slots import SlotNamer
from captioner.support.errors import ModelError


def from_checkpoint(checkpoint: Checkpoint, encoder: ImageEncoder) -> Model:
    adapter, vocabulary, namer = checkpoint.adapter, checkpoint.vocabulary, None
    width = checkpoint.config.feature_size if adapter is None else adapter.config.input_size
    if encoder.feature_size != width:
        raise ModelError(
            f"The decoder takes features of width {width}, "
            f"but its encoder “{encoder.config.name}” gives {encoder.feature_size}."
        )
    if checkpoint.lexicon is not None:
        if encoder.blank.pooled is None or adapter is not None:
            raise ModelError(f"A lexicon needs SigLIP's vector of the photo, and “{encoder.config.name}” has none.")
        namer = SlotNamer(checkpoint.lexicon, vocabulary, encoder)
    connector, decoder = FeatureConnector(encoder, adapter), checkpoint.decoder.to(encoder.device).eval()
    return Model(About.of(checkpoint), encoder, connector, decoder, vocabulary, namer, checkpoint)
