"""The plain Transformer captioner, and the parts that M² and LSTNet share with it.

All is post-norm, as in both papers: Att(Q, S) = LN(Q + MHA(Q, S)) and FF(X) = LN(X + W₂ ReLU(W₁ X)). The photo's keys
and values are computed once, and each word's are kept for the words after it. The attention that a step returns is the
mean over the heads of one decoder layer's cross-attention.

Departures from both papers' code: the positions are real sinusoids, where theirs are overwritten by the weight
initialisation, and the decoder's input has dropout, as in the original Transformer.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.decoders.base import CaptionBatch, Decoder, Dropout, Fraction, Predictions, State, Step, drop_channels
from captioner.decoders.probe import probe, recording

_Layers = Annotated[int, Field(ge=1, le=48)]  # They are built before any weights bear their number out.
KeysValues = tuple[Tensor, Tensor]  # each [..., heads, positions, head width]
# Lets rows [..., width] attend through the given block, to the words so far or to one level of the photo.
# A slice of levels gives [levels, ..., width].
ToWords = Callable[["Attention", Tensor], Tensor]
ToPhoto = Callable[["Attention", Tensor, int | slice], Tensor]


@dataclasses.dataclass(frozen=True)
class TransformerConfig:
    width: PositiveInt = 512
    heads: PositiveInt = 8
    inner: PositiveInt = 2048  # of the feed-forward layers
    encoder_layers: _Layers = 3
    decoder_layers: _Layers = 3
    dropout: Fraction = 0.1
    attention_dropout: Fraction = 0.0
    shown_layer: int = -1  # the decoder layer whose attention is shown
    # Not in the papers: for training on little data.
    feature_dropout: Fraction = 0.0  # the share of feature channels hidden, per photo
    tie_embedding: bool = False

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 4:
            raise ValueError("width must be a multiple of 4 and of heads")
        if not -self.decoder_layers <= self.shown_layer < self.decoder_layers:
            raise ValueError("shown_layer must be one of the decoder's layers, counted from 0")


class Owners(NamedTuple):
    """For each row of a layer, the photo and the caption that it belongs to."""

    photos: Tensor
    captions: Tensor


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[..., width], with sines on the even channels and cosines on the odd."""
    angles = positions[..., None] / 10_000 ** (torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)[..., :width]


class Attention(nn.Module):
    """Att, in three parts, so that keys and values can be kept and rows can be laid out as suits the caller."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query, self.key, self.value, self.output = (nn.Linear(config.width, config.width) for _ in range(4))
        self.norm = nn.LayerNorm(config.width)
        self.dropout, self.weight_dropout = Dropout(config.dropout), Dropout(config.attention_dropout)

    def forward(self, rows: Tensor, bias: Tensor | None = None) -> Tensor:
        """Self-attention over [B, L, width]."""
        return self.finish(rows, self.mix(self.query(rows), self.keys_values(rows), bias)[0])

    def keys_values(self, source: Tensor) -> KeysValues:
        return self.split(self.key(source)), self.split(self.value(source))

    def mix(self, queries: Tensor, source: KeysValues, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From projected queries [..., Q, width]: their mixtures of the values, and the weights [..., heads, Q, S]."""
        keys, values = source
        energy = (self.split(queries) * keys.shape[-1] ** -0.5) @ keys.mT
        weights = (energy if bias is None else energy + bias).softmax(-1)
        return (self.weight_dropout(weights) @ values).transpose(-3, -2).flatten(-2), weights

    def finish(self, rows: Tensor, mixed: Tensor) -> Tensor:
        return self.norm(rows + self.dropout(self.output(mixed)))

    def split(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (self.heads, -1)).transpose(-3, -2)


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(config.width, config.inner), nn.Linear(config.inner, config.width)
        self.norm, self.dropout = nn.LayerNorm(config.width), Dropout(config.dropout)

    def forward(self, rows: Tensor) -> Tensor:
        return self.norm(rows + self.dropout(self.narrow(self.dropout(self.widen(rows).relu()))))


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig, attention: Attention | None = None) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention or Attention(config), FeedForward(config)

    def forward(self, cells: Tensor) -> Tensor:
        return self.feed_forward(self.attention(cells))


class DecoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention, self.cross_attention = Attention(config), Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, rows: Tensor, to_words: ToWords, to_photo: ToPhoto) -> Tensor:
        return self.feed_forward(self.read_photo(to_words(self.self_attention, rows), to_photo))

    def read_photo(self, rows: Tensor, to_photo: ToPhoto) -> Tensor:
        attention = self.cross_attention
        return attention.finish(rows, to_photo(attention, attention.query(rows), 0))


class TransformerDecoder(Decoder):
    """A variant overrides the two `_make` methods and `_encode`."""

    architecture = "transformer"
    config_type: ClassVar[type] = TransformerConfig

    def __init__(self, config: TransformerConfig, feature_size: int, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.dropout = Dropout(config.dropout)
        self.project = nn.Sequential(
            nn.Linear(feature_size, config.width), nn.ReLU(), self.dropout, nn.LayerNorm(config.width)
        )
        self.encoder = nn.ModuleList(self._make_encoder_layer() for _ in range(config.encoder_layers))
        self.layers = nn.ModuleList(self._make_decoder_layer() for _ in range(config.decoder_layers))
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)
        self.embedding = nn.Embedding(vocabulary_size, config.width)
        self.words = None if config.tie_embedding else nn.Linear(config.width, vocabulary_size, bias=False)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size)) if config.tie_embedding else None
        nn.init.normal_(self.embedding.weight, std=0.5 * config.width**-0.5 if config.tie_embedding else 0.5)

    @property
    def heads(self) -> tuple[int, int]:
        return self.config.decoder_layers, self.config.heads

    def start(self, features: Tensor) -> State:
        if self.training and self.config.feature_dropout:
            features = drop_channels(features, self.config.feature_dropout)
        levels = torch.stack(self._encode(features), 1)  # [B, levels, L, width]
        # Contiguous, or else every step's products would copy them.
        memory = [part.contiguous() for layer in self._layers() for part in layer.cross_attention.keys_values(levels)]
        nothing = memory[0].new_zeros(len(features), 1, self.config.heads, 0, memory[0].shape[-1])
        return State(tuple(memory), (nothing,) * len(memory))

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        carry: list[Tensor] = []
        maps: list[Tensor] = []  # for each layer [levels, B, heads, K, L]

        def to_words(attention: Attention, rows: Tensor) -> Tensor:
            past, row = state.carry[len(carry) : len(carry) + 2], rows[:, :, None]
            keys, values = (torch.cat(parts, -2) for parts in zip(past, attention.keys_values(row), strict=True))
            carry.extend((keys, values))
            return attention.finish(rows, attention.mix(attention.query(row), (keys, values))[0][:, :, 0])

        def to_photo(attention: Attention, queries: Tensor, level: int | slice) -> Tensor:
            mixed, weights = attention.mix(queries, _level(state.memory, len(maps), level))
            if self.kept_heads is not None:
                mixed = mixed * self.kept_heads[len(maps)].repeat_interleave(mixed.shape[-1] // attention.heads)
            if self.blind_heads is not None:
                mixed = mixed * ~self.blind_heads[len(maps)].repeat_interleave(mixed.shape[-1] // attention.heads, -1)
            if len(maps) == self.config.shown_layer % len(self.layers):
                probe("context", mixed[-1] if isinstance(level, slice) else mixed)
            maps.append(probe("heads", weights if isinstance(level, slice) else weights[None]))
            return mixed

        owners = Owners(*[torch.arange(len(tokens), device=tokens.device)[:, None]] * 2)
        rows = self._embed(tokens, torch.full_like(tokens, state.carry[0].shape[-2]), owners)
        for layer in self.layers:
            rows = probe("states", layer(rows, to_words, to_photo))
        shown = maps[self.config.shown_layer].mean((0, 2))
        log_probs = self._logits(rows, owners).float().log_softmax(-1)
        return Step(log_probs, shown, None), State(state.memory, tuple(carry))

    def by_layer(self, state: State, tokens: Tensor) -> Tensor:
        with recording() as recorded:
            self.step_after(state, tokens)
        owners = Owners(*[tokens.new_zeros(1, 1)] * 2)
        return self._logits(torch.cat(recorded["states"], 1), owners)[0].float().log_softmax(-1)

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        # The layers work on one row per real token. Only attention spreads them out: by caption, or by photo.
        longest, device = int(batch.lengths.max()), features.device
        captions, positions = (torch.arange(longest, device=device) < batch.lengths[:, None]).nonzero().T
        photos = batch.photos[captions]
        by_caption = _Seats(captions, positions, len(batch.tokens))
        by_photo = _Seats(
            photos, torch.arange(len(photos), device=device) - torch.searchsorted(photos, photos), len(features)
        )
        causal = torch.full((longest, longest), -torch.inf, device=device).triu(1)
        memory = self.start(features).memory

        def to_words(attention: Attention, rows: Tensor) -> Tensor:
            queries, keys, values = (
                by_caption.spread(part(rows)) for part in (attention.query, attention.key, attention.value)
            )
            mixed, _ = attention.mix(queries, (attention.split(keys), attention.split(values)), causal)
            return attention.finish(rows, by_caption.gather(mixed))

        def to_photo(attention: Attention, queries: Tensor, level: int | slice) -> Tensor:
            return by_photo.gather(attention.mix(by_photo.spread(queries), _level(memory, depth, level))[0])

        owners = Owners(photos, captions)
        rows = self._embed(batch.tokens[captions, positions], positions, owners)
        for depth in range(len(self.layers)):
            rows = self.layers[depth](rows, to_words, to_photo)
        return Predictions(self._logits(rows, owners), batch.tokens[captions, positions + 1], captions, None)

    def _make_encoder_layer(self) -> nn.Module:
        return EncoderLayer(self.config)

    def _make_decoder_layer(self) -> DecoderLayer:
        return DecoderLayer(self.config)

    def _encode(self, features: Tensor) -> list[Tensor]:
        """The levels [B, L, width] that the decoder reads."""
        return self._every_level(features)[-1:]

    def _every_level(self, features: Tensor, *arguments: Tensor) -> list[Tensor]:
        levels = [self.project(features)]
        for layer in self.encoder:
            levels.append(layer(levels[-1], *arguments))
        return levels[1:]

    def _layers(self) -> Sequence[DecoderLayer]:
        return list(self.layers)  # type: ignore[arg-type]

    def _embed(self, tokens: Tensor, positions: Tensor, owners: Owners) -> Tensor:
        scale = 2 * self.config.width**0.5 if self.config.tie_embedding else 1  # An output layer wants small weights.
        return self.dropout(scale * self.embedding(tokens) + sinusoids(positions + 1, self.config.width))

    def _logits(self, rows: Tensor, owners: Owners) -> Tensor:
        return F.linear(rows, self.embedding.weight, self.word_bias) if self.words is None else self.words(rows)


class _Seats:
    """Where each row sits in a table of groups, whose other seats hold zeros."""

    def __init__(self, groups: Tensor, seats: Tensor, count: int) -> None:
        self._shape = count, int(seats.max()) + 1
        self._index = groups * self._shape[1] + seats

    def spread(self, rows: Tensor) -> Tensor:
        table = rows.new_zeros(self._shape[0] * self._shape[1], rows.shape[-1])
        return table.index_copy(0, self._index, rows).unflatten(0, self._shape)

    def gather(self, table: Tensor) -> Tensor:
        return table.flatten(-3, -2).index_select(-2, self._index)


def _level(memory: Sequence[Tensor], layer: int, level: int | slice) -> KeysValues:
    return memory[2 * layer].transpose(0, 1)[level], memory[2 * layer + 1].transpose(0, 1)[level]
