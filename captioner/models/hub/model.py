"""A Hub captioner as a `Model`."""

import torch
from torch import Tensor

from captioner.checkpoint.format import shipped_lexicon
from captioner.language.subwords import Subwords
from captioner.models.about import About
from captioner.models.connector import FeatureConnector
from captioner.models.hub import maps
from captioner.models.hub.decoder import HubDecoder
from captioner.models.hub.encoder import HubEncoder
from captioner.models.hub.families import Family, Prompted
from captioner.models.model import Model
from captioner.models.naming.prompts import PromptNamer
from captioner.request import Request

_MOST_TOKENS = 1024


def from_family(family: Family, about: About, source: str, revision: str) -> Model:
    encoder, config = HubEncoder(family.eval().requires_grad_(False), source, revision), family.language.config
    vocabulary = Subwords(
        *(family.tokenizer, config.vocab_size, family.start, family.ends[0]),
        most_tokens=min(getattr(config, "max_position_embeddings", _MOST_TOKENS) - 1, _MOST_TOKENS),
        spaced=isinstance(family, Prompted) and not family.render("")[-1].isspace(),
    )
    decoder = HubDecoder(family)
    decoder.habits = _habits(encoder, decoder, vocabulary)
    namer = PromptNamer(shipped_lexicon(), vocabulary, about, encoder.device) if about.names_things else None
    return Model(about, encoder, FeatureConnector(encoder), decoder, vocabulary, namer)


@torch.no_grad()
def _habits(encoder: HubEncoder, decoder: HubDecoder, vocabulary: Subwords) -> Tensor:
    connector, weights = FeatureConnector(encoder), []
    tokens = [vocabulary.start, *vocabulary.encode(maps.SENTENCE[: vocabulary.most_tokens - 2])]
    for features in (encoder.blank, *(encoder.encode([picture])[0] for picture in maps.empty_pictures())):
        reader = connector.condition(decoder, [features], Request())
        assert isinstance(reader, HubDecoder)
        weights.append(reader.weights(connector.cells([features]), tokens))
    return maps.habits_of(torch.cat(weights))
