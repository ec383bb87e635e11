"""M² with an open vocabulary: it can place a name that it never saw, from that name's SigLIP vector.

It is given up to three names with a photo. Each becomes two more tokens after the vocabulary's, for its singular and
its plural, so the search treats it like any word. The idea of such a slot is from Neural Baby Talk (Lu et al. 2018).

Departures from M²: the cells are standardised by channel, and the photo's pooled vector and the names are added to
every word's embedding. So the decoder knows from its first word on that a name is to come, and of what kind.
"""

import copy
import dataclasses

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from captioner.decoders.base import Dropout, Fraction, Hints, State
from captioner.decoders.m2 import M2Config, M2Decoder
from captioner.decoders.statistics import batch_mean
from captioner.decoders.transformer import Owners
from captioner.language.lexicon import KINDS, TRAITS

_BATCHES_MEASURED = 200
_NEVER = -30.0  # the logit of a name that was not given. Label smoothing needs it finite.


@dataclasses.dataclass(frozen=True)
class OpenM2Config(M2Config):
    whole_dropout: Fraction = 0.25  # the share of training photos that come without their pooled vector
    name_noise: NonNegativeFloat = 0.7  # on a name's vector in training, so that no name is learned by heart


class Standardise(nn.Module):
    """By each channel's mean and spread over the first batches of training."""

    moments: Tensor
    batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.stack([torch.zeros(width), torch.ones(width)]).flatten())
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, values: Tensor) -> Tensor:
        if self.training and self.batches < _BATCHES_MEASURED:
            rows = values.detach().float().flatten(0, -2)
            self.batches += 1
            self.moments.lerp_(torch.cat([batch_mean(rows), batch_mean(rows.square())]), 1 / self.batches)
        mean, square = self.moments.chunk(2)
        return (values - mean) / (square - mean.square()).clamp_min(1e-2 * square + 1e-8).sqrt()


class OpenM2Decoder(M2Decoder):
    architecture = "m2-open"
    config_type = OpenM2Config
    places_names = True

    def __init__(self, config: OpenM2Config, feature_size: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_size, vocabulary_size)
        # Checkpoints store weights by these names, in which "whole" is the pooled vector.
        self.standard_cells, self.standard_whole = Standardise(feature_size), Standardise(feature_size)
        self.whole = nn.Sequential(Dropout(config.dropout), nn.Linear(feature_size, config.width))
        # A name gives three vectors: one for every word's embedding, and one for each of its two tokens.
        self.name_vector = nn.Sequential(Dropout(config.dropout), nn.Linear(feature_size, config.width, bias=False))
        self.name_traits = nn.Linear(TRAITS, 3 * config.width)
        self._told: Tensor | None = None  # [B, width]
        self._named: Tensor | None = None  # [B, width]
        self._tokens: Tensor | None = None  # [B, 2 × names, width]
        self._given: Tensor | None = None  # [B, 2 × names]

    def given(self, hints: Hints) -> "OpenM2Decoder":
        twin = copy.copy(self)  # It shares the weights.
        if hints.pooled is not None:
            twin._told = self.whole(self.standard_whole(hints.pooled))
            if self.training:
                twin._told = twin._told * (torch.rand_like(twin._told[:, :1]) >= self.config.whole_dropout)
        if hints.names is not None:
            vectors, traits = hints.names[..., :-TRAITS], hints.names[..., -TRAITS:]
            if self.training:
                vectors = vectors + self.config.name_noise * torch.randn_like(vectors)
            given = traits[..., : len(KINDS)].any(-1)  # [B, names]
            parts = self.name_vector(vectors)[:, :, None] + self.name_traits(traits).unflatten(-1, (3, -1))
            twin._named = (parts[:, :, 0] * given[..., None]).sum(1)
            twin._tokens, twin._given = parts[:, :, 1:].flatten(1, 2), given.repeat_interleave(2, 1)
        return twin

    def start(self, features: Tensor) -> State:
        return super().start(self.standard_cells(features))

    def _embed(self, tokens: Tensor, positions: Tensor, owners: Owners) -> Tensor:
        words = self.embedding.num_embeddings
        rows = super()._embed(tokens.where(tokens < words, 0), positions, owners)  # A name builds on the padding token.
        if self._told is not None:
            rows = rows + self._told[owners.photos]
        if self._named is not None and self._tokens is not None:
            name_rows = self._tokens[owners.captions, (tokens - words).clamp_min(0)]
            rows = rows + self._named[owners.captions] + name_rows * (tokens >= words)[..., None]
        return rows

    def _logits(self, rows: Tensor, owners: Owners) -> Tensor:
        logits = super()._logits(rows, owners)
        if self._tokens is None or self._given is None:
            return logits
        names = (self._tokens[owners.captions] * rows[..., None, :]).sum(-1) * self.config.width**-0.5
        return torch.cat([logits, names.masked_fill(~self._given[owners.captions], _NEVER).to(logits.dtype)], -1)
