"""The Meshed-Memory Transformer, M² (Cornia et al. 2020). It adds two things to the plain Transformer.

Memory: each encoder layer's keys and values are extended by learned slots, which hold what no photo shows.
Mesh: each decoder layer reads every encoder layer X_j, and weighs what it finds with gates:

    C_j = Att(S, X_j)    G_j = σ(W_j [S; C_j])    Σ_j G_j ⊙ C_j / √N

Departures from the authors' code: the slots keep their intended initial scale, and a photo always has the same number
of regions, so there is no padding to mask.
"""

import dataclasses

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from captioner.decoders.probe import probe
from captioner.decoders.transformer import (
    Attention,
    DecoderLayer,
    EncoderLayer,
    KeysValues,
    ToPhoto,
    TransformerConfig,
    TransformerDecoder,
)


@dataclasses.dataclass(frozen=True)
class M2Config(TransformerConfig):
    memory_slots: NonNegativeInt = 40
    mesh: bool = True


class MemoryAugmentedAttention(Attention):
    def __init__(self, config: M2Config) -> None:
        super().__init__(config)
        self._head_width, slots = config.width // config.heads, config.memory_slots
        self.memory_keys = nn.Parameter(torch.randn(slots, config.width) / self._head_width)
        self.memory_values = nn.Parameter(torch.randn(slots, config.width) / slots)

    def mix(self, queries: Tensor, source: KeysValues, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mixed, weights = super().mix(queries, source, bias)
        probe("memory", weights[..., -len(self.memory_keys) :])
        return mixed, weights

    def keys_values(self, source: Tensor) -> KeysValues:
        keys, values = super().keys_values(source)

        def extend(cells: Tensor, memory: Tensor, scale: int) -> Tensor:
            slots = self.split(scale**0.5 * memory).to(cells.dtype).expand(len(cells), -1, -1, -1)
            return torch.cat([cells, slots], -2)

        keys = extend(keys, self.memory_keys, self._head_width)
        return keys, extend(values, self.memory_values, len(self.memory_values))


class MeshedDecoderLayer(DecoderLayer):
    def __init__(self, config: M2Config) -> None:
        super().__init__(config)
        self.gates = nn.ModuleList(nn.Linear(2 * config.width, config.width) for _ in range(config.encoder_layers))

    def read_photo(self, rows: Tensor, to_photo: ToPhoto) -> Tensor:
        attention = self.cross_attention  # One block serves all levels.
        levels = attention.finish(rows, to_photo(attention, attention.query(rows), slice(None)))
        pairs = torch.cat([rows.expand_as(levels), levels], -1)
        gates = torch.stack([gate(pair) for gate, pair in zip(self.gates, pairs, strict=True)]).sigmoid()
        return (probe("mesh", gates) * levels).sum(0) / len(levels) ** 0.5


class M2Decoder(TransformerDecoder):
    architecture = "m2"
    config_type = M2Config

    def _make_encoder_layer(self) -> nn.Module:
        return EncoderLayer(self.config, MemoryAugmentedAttention(self.config) if self.config.memory_slots else None)

    def _make_decoder_layer(self) -> DecoderLayer:
        return MeshedDecoderLayer(self.config) if self.config.mesh else DecoderLayer(self.config)

    def _encode(self, features: Tensor) -> list[Tensor]:
        return self._every_level(features)[0 if self.config.mesh else -1 :]
