"""A Hub captioner as a `Model`."""

import dataclasses

import torch
from torch import Tensor

from captioner.checkpoint.format import shipped_lexicon
from captioner.decoders.base import Hints
from captioner.encoders import Features
from captioner.language.subwords import Subwords
from captioner.models.about import About, View
from captioner.models.connector import FeatureConnector
from captioner.models.hub import maps, self_check
from captioner.models.hub.decoder import HubDecoder
from captioner.models.hub.encoder import HubEncoder
from captioner.models.hub.family import Family
from captioner.models.hub.framing import FreeFrame
from captioner.models.model import Model
from captioner.models.naming.prompts import PromptNamer
from captioner.request import Request
from captioner.support.errors import ModelError

_MOST_TOKENS = 4096
_NO_GRID = (
    "This model's tokens of a photo could not be traced to places on it, so it has no maps and cannot be painted."
)
_RECURRENT = (
    "Some of this model's layers have a running state in place of attention, and nothing can keep the photo from it."
)


def from_family(family: Family, about: About, source: str, revision: str) -> Model:
    """The first time, it checks itself."""
    file = self_check.findings_file(family, source, revision)
    if (findings := self_check.recall(file)) is None:
        with torch.no_grad():
            frame, layout = family.find_layout()
        expected = self_check.generated(family, frame.fit(self_check.small_picture()))
        model = _joined(family, HubEncoder(family, frame, layout, source, revision), about)
        findings = self_check.Findings(isinstance(frame, FreeFrame), layout, *_checked(family, model, expected))
        self_check.remember(file, findings)
    elif findings.fault is None:
        frame = (findings.keeps_shape and family.free_frame) or family.fixed_frame
        model = _joined(family, HubEncoder(family, frame, findings.layout, source, revision), about)
    if findings.fault is not None:
        raise ModelError(findings.fault)
    family.reads_in_order = findings.reads_in_order
    return model


def _joined(family: Family, encoder: HubEncoder, about: About) -> Model:
    decoder, config = HubDecoder(family, encoder, about.prompt), family.language.config
    positions = getattr(config, "max_position_embeddings", _MOST_TOKENS) - len(decoder.prompt_tokens(about.prompt))
    vocabulary = Subwords(
        *(family.tokenizer, config.vocab_size, family.start, family.ends[0]),
        most_tokens=min(positions, _MOST_TOKENS),
        spaced=family.is_spaced,
    )
    decoder.habits = _habits(encoder, decoder, vocabulary)
    lacks: dict[View, str] = {} if encoder.has_grid else dict.fromkeys(("maps", "gradients", "cell words"), _NO_GRID)
    if decoder.heads[0] < len(family.layers):
        lacks["blindfold"] = _RECURRENT
    about = dataclasses.replace(about, lacks={**lacks, **about.lacks})
    namer = PromptNamer(shipped_lexicon(), vocabulary, about, encoder.device) if about.names_things else None
    return Model(about, encoder, FeatureConnector(encoder), decoder, vocabulary, namer)


def _checked(family: Family, model: Model, expected: self_check.Expected) -> tuple[bool, str | None]:
    """Whether it reads in order, and any fault."""
    encoder, decoder = model.encoder, model.decoder
    assert isinstance(encoder, HubEncoder) and isinstance(decoder, HubDecoder)
    [features] = encoder.encode([expected.picture])
    reader, cells = _reader(encoder, decoder, features, family.default_prompt)
    size = encoder.size_of(features.size)
    photo = encoder.layout(size).join(cells, None if features.pooled is None else features.pooled[None])
    in_order = family.default_prompt is not None and self_check.reads_in_order(family, photo, size)
    return in_order, self_check.fault_of(family, reader, cells, expected)


@torch.no_grad()
def _habits(encoder: HubEncoder, decoder: HubDecoder, vocabulary: Subwords) -> Tensor:
    tokens = [vocabulary.start, *vocabulary.encode(maps.SENTENCE[: vocabulary.most_tokens - 2])]
    pictures = [maps.blots(seed) for seed in range(maps.DRAWN)]
    if encoder.keeps_shape:
        pictures = [picture.resize(encoder.frame.size) for picture in pictures]
    weights = []
    for features in (encoder.blank, *encoder.encode(pictures)):
        reader, cells = _reader(encoder, decoder, features)
        weights.append(reader.weights(reader.start(cells), torch.tensor([[tokens]], device=encoder.device)))
    return maps.habits_of(torch.cat(weights)).unflatten(-1, encoder.shape[:2])


def _reader(
    encoder: HubEncoder, decoder: HubDecoder, features: Features, prompt: str | None = None
) -> tuple[HubDecoder, Tensor]:
    connector = FeatureConnector(encoder)
    reader = connector.condition(decoder, [features], Request(), Hints(prompt=prompt))
    assert isinstance(reader, HubDecoder)
    return reader, connector.cells([features])
