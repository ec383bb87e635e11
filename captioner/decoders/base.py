"""What every decoder offers, so that one search and one training loop serve them all.

Shapes: B photos, K hypotheses per photo, L image locations, D feature width, V vocabulary size,
N training captions, W words in all of them together.
"""

import abc
import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.decoders.probe import recording
from captioner.language.vocabulary import Spelling

Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclasses.dataclass(frozen=True)
class State:
    """A decoder between two words."""

    memory: tuple[Tensor, ...]  # each [B, ...]: computed once per photo, shared by its hypotheses
    carry: tuple[Tensor, ...]  # each [B, K, ...]

    def follow(self, parents: Tensor) -> "State":
        """The state of new hypotheses, each going on from the one that `parents` [B, K'] names."""
        photos = torch.arange(len(parents), device=parents.device)[:, None]
        return State(self.memory, tuple(part[photos, parents] for part in self.carry))


@dataclasses.dataclass(frozen=True)
class Step:
    """The next word's distribution, and what the decoder looked at for it."""

    log_probs: Tensor  # [B, K, V]
    attention: Tensor | None  # [B, K, L]
    gate: Tensor | None  # [B, K]


@dataclasses.dataclass(frozen=True)
class Hints:
    """What a decoder may be told beside the cells."""

    pooled: Tensor | None = None  # [B, D]: one vector for each photo
    # [B, names, D + traits], or in `forward` a row for each caption: names that it is to say, with zeros for none
    names: Tensor | None = None
    prompt: str | None = None
    size: Tensor | None = None  # [B, 2]: `Features.size`

    def to(self, device: torch.device) -> "Hints":
        pooled, names = (None if hint is None else hint.to(device) for hint in (self.pooled, self.names))
        return dataclasses.replace(self, pooled=pooled, names=names)

    def of_photos(self, photos: Tensor) -> "Hints":
        pooled, size = (None if hint is None else hint[photos.to(hint.device)] for hint in (self.pooled, self.size))
        return dataclasses.replace(self, pooled=pooled, size=size)


NO_HINTS = Hints()


@dataclasses.dataclass(frozen=True)
class CaptionBatch:
    """Training captions, several to a photo."""

    tokens: Tensor  # [N, T + 1]: start, words, end, padding
    lengths: Tensor  # [N]: how many tokens there are to predict
    photos: Tensor  # [N]: each caption's row in the features, ascending
    prompts: tuple[str | None, ...] = ()  # each caption's, if any has one of its own

    def to(self, device: torch.device) -> "CaptionBatch":
        return CaptionBatch(self.tokens.to(device), self.lengths.to(device), self.photos.to(device), self.prompts)


@dataclasses.dataclass(frozen=True)
class Predictions:
    """One row per token to predict, with each caption's in order. Padding has no row, so no loss can count it."""

    logits: Tensor  # [W, V]
    targets: Tensor  # [W]
    captions: Tensor  # [W]: the caption that each row belongs to
    attention: Tensor | None  # [W, L]
    drawn: Tensor | None = None  # [W, L]: one-hot where hard attention drew a cell, and else zero


class Dropout(nn.Dropout):
    """On a CPU, drawing the masks takes a sixth of a Transformer's step. Here one draw serves four elements."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.p:
            return values
        if values.device.type != "cpu":
            return super().forward(values)
        bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = bits[: values.numel()].view(values.shape) >= int(self.p * 2**16) - 2**15
        return values * kept.to(values.dtype) / (1 - self.p)


def drop_channels(features: Tensor, share: float) -> Tensor:
    """The same channels in every cell of a photo. Independent noise would reward attention for averaging many cells."""
    return features * F.dropout(torch.ones_like(features[:, :1]), share)


class InferenceDecoder(nn.Module, abc.ABC):
    """Features in, tokens out: all that a search and a view ask of a decoder."""

    photos_at_once = 32  # in one search
    kept_heads: Tensor | None = None
    blind_heads: Tensor | None = None
    looks_back = False  # A word's map comes from the step after it.

    @property
    def heads(self) -> tuple[int, int] | None:
        """The layers that attend to the photo, and the heads of each. None if it has no such thing."""
        return None

    @abc.abstractmethod
    def start(self, features: Tensor) -> State:
        """The state before the first token, with K = 1, from features [B, L, D]."""

    @abc.abstractmethod
    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        """Read each hypothesis's last token [B, K] and predict the next."""

    def steps(self, state: State, tokens: Tensor) -> Iterator[Step]:
        """For tokens [B, K, T] that are known beforehand, which a decoder may read in one pass."""
        for at in range(tokens.shape[-1]):
            step, state = self.step(state, tokens[..., at])
            yield step

    def skip(self, state: State, tokens: Tensor) -> State:
        """The state after tokens [B, K, T], for whose steps there is no use."""
        with recording():  # Nobody else's is to see them.
            for at in range(tokens.shape[-1]):
                state = self.step(state, tokens[..., at])[1]
        return state

    def step_after(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        """As `step`, on the last of tokens [B, K, T]. Its attention may be left out."""
        return self.step(self.skip(state, tokens[..., :-1]), tokens[..., -1])

    def by_layer(self, state: State, tokens: Tensor) -> Tensor:
        """[layers, V]: the log-probabilities after tokens [1, 1, T], had each layer been the last."""
        raise NotImplementedError

    def by_cell(self, state: State, wanted: Tensor) -> Tensor:
        """[L, wanted]: those tokens' logits at each cell of one photo. It must read the photo as tokens."""
        raise NotImplementedError

    def token_gradients(self, measure: Callable[["InferenceDecoder"], Tensor]) -> Tensor | None:
        """How strongly a number depends on each token that is read for it, from those of the prompt on.

        None for a decoder so small that it is as quick to leave each word out.
        """
        return None

    def photos_to_read(self, tokens: int) -> int:
        """How many may share a pass through `steps`, with a sentence of so many tokens."""
        return self.photos_at_once

    def given(self, hints: Hints) -> Self:
        """This decoder for the photos that the hints are about. Most decoders have no use for any."""
        return self

    def within(self, visible: Tensor) -> "InferenceDecoder":
        """This decoder, reading only the cells where visible [L] is true. Its attention is 0 on the others."""
        return MaskedDecoder(self, visible)

    def start_within(self, features: Tensor, visible: Tensor) -> State:
        """As `start`, on only those cells. Attention is then over those."""
        return self.start(features[:, visible])

    def with_heads(self, kept: Tensor) -> Self:
        """This decoder, with the output of each head scaled by kept [layers, heads]. It must have `heads`."""
        twin = copy.copy(self)  # It shares the weights.
        twin.kept_heads = kept
        return twin

    def blinded(self, blind: Tensor) -> Self:
        """For K hypotheses of one photo. Where blind [layers, K, heads] is true, that head reads only the text."""
        twin = copy.copy(self)
        twin.blind_heads = blind
        return twin

    def smooth(self) -> "InferenceDecoder":
        """This decoder, or its nearest version whose output has no jumps, for methods that integrate gradients."""
        return self

    def prompt_tokens(self, prompt: str | None) -> list[int]:
        """With those of the photo and the template. Only one of the Hub's is asked."""
        raise NotImplementedError

    def looks(self, spelling: Spelling) -> Tensor:
        """[words, steps], with the end's step: how much each step's attention counts toward each word's map."""
        return torch.eye(len(spelling.words), len(spelling.words) + 1)

    def word_maps(self, attention: Tensor, spelling: Spelling) -> tuple[Tensor, Tensor | None]:
        """From its steps' attention: [words, L] to show, and if that is corrected, the raw attention as well."""
        return attention[: len(spelling.words)], None

    def word_vectors(self) -> Tensor:
        """[V, width]"""
        return self.get_parameter("embedding.weight")


class TrainableDecoder(InferenceDecoder):
    draws_cells: ClassVar[bool] = False  # No gradient passes its choice of cell, so training adds REINFORCE.

    @abc.abstractmethod
    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        """Predict every token of whole captions from the true tokens before it."""


class Decoder(TrainableDecoder):
    """One of our architectures. Built as `Decoder(config, feature_size, vocabulary_size)`."""

    architecture: ClassVar[str]  # its name in a checkpoint
    config_type: ClassVar[type]
    places_names: ClassVar[bool] = False  # It reads `Hints.names`, so its checkpoint has a lexicon.
    needs_grid: ClassVar[bool] = False  # It cannot read a detector's regions.
    config: Any


class MaskedDecoder(InferenceDecoder):
    def __init__(self, decoder: InferenceDecoder, visible: Tensor) -> None:
        super().__init__()
        self.decoder, self._visible = decoder, visible

    def smooth(self) -> InferenceDecoder:
        return MaskedDecoder(self.decoder.smooth(), self._visible)

    def by_layer(self, state: State, tokens: Tensor) -> Tensor:
        return self.decoder.by_layer(state, tokens)

    def start(self, features: Tensor) -> State:
        return self.decoder.start_within(features, self._visible)

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        step, state = self.decoder.step(state, tokens)
        if step.attention is None:
            return step, state
        attention = step.attention.new_zeros(*tokens.shape, len(self._visible))
        attention[..., self._visible] = step.attention
        return Step(step.log_probs, attention, step.gate), state
