"""Show, Attend and Tell (Xu et al. 2015): an LSTM with soft attention. It serves `baseline` and `enhanced`.

One step, where attention and gate see the previous hidden state h:

    α = softmax(v · tanh(P a + U h))        attention over the locations a
    z = β Σ α a,  β = σ(W h)                gated context
    h, c = LSTM([E y; z], h, c)             y is the previous word
    logits = L_o tanh(E y + L_h h + L_z z)  the deep output layer

Departures from the authors' code: P and the maps to the initial state are single affine layers, and a start token
takes the place of their zero vector. The options from `projection` on are not in the paper, and are off by default:
they are for training on little data.
"""

import dataclasses
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.decoders.base import CaptionBatch, Decoder, Fraction, Predictions, State, Step, drop_channels
from captioner.decoders.probe import probe


@dataclasses.dataclass(frozen=True)
class SoftAttentionConfig:
    embedding: PositiveInt = 512
    hidden: PositiveInt = 512
    attention: PositiveInt = 512
    gate: Literal["scalar", "vector"] = "scalar"  # one β as in the paper, or one per channel as in Mercado's code
    output: Literal["deep", "linear"] = "deep"  # "linear" reads the logits from h alone
    dropout: Fraction = 0.5
    projection: NonNegativeInt = 0  # if not 0, layer-normalise each cell and project it to this width first
    # Layer-normalise the projected cells and their keys. At a high learning rate they otherwise grow until tanh
    # saturates and the gate all but closes, and attention then hardly depends on the word.
    normalise: bool = False
    feature_dropout: Fraction = 0.0  # the share of feature channels hidden, per photo
    tie_embedding: bool = False
    energy_scale: PositiveFloat = 1.0  # above 1, attention sharpens in fewer steps
    # Adds this × log ‖a‖ to the energy. Layer norm makes an empty cell as strong as one full of an object, and at 1
    # attention starts out weighing the cells as the encoder did.
    magnitude_prior: NonNegativeFloat = 0.0
    # Gumbel noise on the energy, in training only. Averaging all cells stops being safe, so attention learns to choose.
    attention_noise: NonNegativeFloat = 0.0
    # For imported checkpoints: sgrvinod's tutorial has "relu" and "none".
    energy_function: Literal["tanh", "relu"] = "tanh"
    initial_function: Literal["tanh", "none"] = "tanh"

    def __post_init__(self) -> None:
        if self.tie_embedding and self.output == "linear" and self.hidden != self.embedding:
            raise ValueError("tie_embedding with a linear output needs hidden and embedding of one size")


class SoftAttentionDecoder(Decoder):
    architecture = "soft-attention"
    config_type: ClassVar[type] = SoftAttentionConfig

    def __init__(self, config: SoftAttentionConfig, feature_size: int, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        width = config.projection or feature_size
        self.project = nn.Linear(feature_size, width) if config.projection else None
        self.initial_hidden = nn.Linear(width, config.hidden)
        self.initial_cell = nn.Linear(width, config.hidden)
        self.key = nn.Linear(width, config.attention)
        self.query = nn.Linear(config.hidden, config.attention)
        self.energy = nn.Linear(config.attention, 1, bias=False)  # Softmax would cancel a bias.
        self.gate = nn.Linear(config.hidden, 1 if config.gate == "scalar" else width)
        self.embedding = nn.Embedding(vocabulary_size, config.embedding)
        self.lstm = nn.LSTMCell(config.embedding + width, config.hidden)
        self.deep_output = nn.Linear(config.hidden + width, config.embedding) if config.output == "deep" else None
        read_size = config.embedding if config.output == "deep" else config.hidden
        self.word_weight = None if config.tie_embedding else nn.Parameter(torch.empty(vocabulary_size, read_size))
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.dropout = nn.Dropout(config.dropout)
        for weight in (self.embedding.weight, self.word_weight):
            if weight is not None:
                nn.init.uniform_(weight, -0.1, 0.1)

    def start(self, features: Tensor) -> State:
        values = self._normalise(self._values(features))  # [B, L, width]
        mean = self.dropout(values.mean(1, keepdim=True))  # [B, 1, width]
        prior = self.config.magnitude_prior * features.norm(dim=-1).clamp_min(1e-6).log()  # [B, L]
        carry: tuple[Tensor, ...] = self.initial_hidden(mean), self.initial_cell(mean)
        if self.config.initial_function == "tanh":
            carry = tuple(part.tanh() for part in carry)
        return State((self._normalise(self.key(values)), prior, values), carry)

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        (keys, prior, values), (hidden, cell) = state.memory, state.carry
        attention = self._read(self._attend(keys[:, None], prior[:, None], hidden))  # [B, K, L]
        gate = probe("gate", self.gate(hidden).sigmoid())
        context = probe("context", gate * (attention @ probe("values", values)))  # [B, K, width]
        word = self.embedding(tokens)
        carry = self.lstm(torch.cat([word, context], -1).flatten(0, 1), (hidden.flatten(0, 1), cell.flatten(0, 1)))
        hidden, cell = (part.unflatten(0, tokens.shape) for part in carry)
        log_probs = self._logits(word, hidden, context).log_softmax(-1)
        return Step(log_probs, attention, gate.mean(-1)), State(state.memory, (hidden, cell))

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        # Longest first: the captions still running are then the first n rows, and the rest cost nothing.
        lengths, order = batch.lengths.sort(descending=True, stable=True)
        tokens, photos = batch.tokens[order], batch.photos[order]
        running = torch.arange(int(lengths[0]), device=lengths.device)[:, None] < lengths  # [T, N]
        words = self.embedding(tokens.T[: len(running)][running])  # [W, embedding]

        # Each caption gets a seat beside its photo, so that one product pools for all, with no copy of the values.
        rank = order - torch.searchsorted(batch.photos, photos)
        seats_per_photo = int(rank.max()) + 1
        seats = photos * seats_per_photo + rank

        state = self.start(features)
        keys, prior, values = state.memory
        keys, prior = keys.index_select(0, photos), prior[photos]
        hidden, cell = (part[photos, 0] for part in state.carry)
        samplers, steps, reads = self._samplers(len(tokens), tokens.device), [], []
        for word in words.split(running.sum(1).tolist()):
            if (n := len(word)) < len(hidden):
                keys, prior, hidden, cell, seats = keys[:n], prior[:n], hidden[:n], cell[:n], seats[:n]
            attention = self._attend(keys, prior, hidden)  # [n, L]
            reads.append(read := self._read(attention, None if samplers is None else samplers[:n]))
            seated = read.new_zeros(len(values) * seats_per_photo, values.shape[1]).index_copy(0, seats, read)
            pooled = (seated.unflatten(0, (len(values), -1)) @ values).flatten(0, 1).index_select(0, seats)
            context = self.gate(hidden).sigmoid() * pooled  # [n, width]
            hidden, cell = self.lstm(torch.cat([word, context], -1), (hidden, cell))
            steps.append((hidden, context, attention))

        hiddens, contexts, attentions = (torch.cat(parts) for parts in zip(*steps, strict=True))
        targets = tokens.T[1 : len(running) + 1][running]
        drawn = None if samplers is None else torch.cat(reads).detach() * samplers.expand_as(running)[running][:, None]
        captions = order.expand_as(running)[running]
        return Predictions(self._logits(words, hiddens, contexts), targets, captions, attentions, drawn)

    def _samplers(self, captions: int, device: torch.device) -> Tensor | None:
        """Which training captions draw one cell for each word. Only hard attention has any."""
        return None

    def _read(self, attention: Tensor, samplers: Tensor | None = None) -> Tensor:
        """The weights with which the cells are really read."""
        return attention

    def _values(self, features: Tensor) -> Tensor:
        if self.project is not None:
            features = F.layer_norm(features, features.shape[-1:])
        if self.training and self.config.feature_dropout:
            features = drop_channels(features, self.config.feature_dropout)
        return features if self.project is None else self.project(features)

    def _normalise(self, cells: Tensor) -> Tensor:
        return F.layer_norm(cells, cells.shape[-1:]) if self.config.normalise else cells

    def _attend(self, keys: Tensor, prior: Tensor, hidden: Tensor) -> Tensor:
        mixed = keys + self.query(hidden).unsqueeze(-2)
        energy = (mixed.tanh_() if self.config.energy_function == "tanh" else mixed.relu_()) @ self.energy.weight[0]
        energy = self.config.energy_scale * energy + prior
        if self.training and self.config.attention_noise:
            gumbel = -torch.empty_like(energy).exponential_().clamp_min(1e-12).log()
            energy = energy + self.config.attention_noise * gumbel
        return probe("scores", energy).softmax(-1)

    def _logits(self, word: Tensor, hidden: Tensor, context: Tensor) -> Tensor:
        read = self.dropout(hidden)
        if self.deep_output is not None:
            read = self.dropout((word + self.deep_output(torch.cat([read, context], -1))).tanh())
        return F.linear(read, self.embedding.weight if self.word_weight is None else self.word_weight, self.word_bias)
