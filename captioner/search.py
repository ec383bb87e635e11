"""The one beam search, written against the decoder's step."""

import dataclasses
import itertools
import math
from numbers import Integral, Real

import torch
from torch import Tensor

from captioner.decoders.base import Decoder, Step
from captioner.errors import ModelError, OptionError
from captioner.vocabulary import END, PAD, START, UNKNOWN

MAX_BEAM_WIDTH = 20
MAX_LENGTH = 100


@dataclasses.dataclass(frozen=True)
class SearchOptions:
    beam_width: int = 3
    length_penalty: float = 0.0  # finished captions are ranked by log-probability / tokens ** length_penalty
    block_repeats: bool = True  # no pair of words twice, and no word twice within three, as in "white and white"
    max_length: int = 24  # in tokens, the end token included

    def __post_init__(self) -> None:
        for name, value, most in (
            ("beam width", self.beam_width, MAX_BEAM_WIDTH),
            ("maximum length", self.max_length, MAX_LENGTH),
        ):
            if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= value <= most:
                raise OptionError(f"The {name} must be a whole number from 1 to {most}, not {value!r}.")
        if not isinstance(self.length_penalty, Real) or not -5 <= self.length_penalty <= 5:
            raise OptionError(f"The length penalty must be a number from -5 to 5, not {self.length_penalty!r}.")


@dataclasses.dataclass(frozen=True)
class Hypothesis:
    """A path through the decoder. Every field has one entry per token, the end token included if it came."""

    tokens: list[int]
    log_probs: Tensor  # [T]
    attention: Tensor | None  # [T, L]
    gates: Tensor | None  # [T]

    @property
    def finished(self) -> bool:
        return self.tokens[-1] == END


@dataclasses.dataclass(frozen=True)
class _Round:
    """What one step of the search chose. `attention` and `gate` are indexed by parent."""

    tokens: Tensor  # [B, K]
    parents: Tensor  # [B, K]
    log_probs: Tensor  # [B, K]
    attention: Tensor | None
    gate: Tensor | None

    @classmethod
    def of(cls, step: Step, tokens: Tensor, parents: Tensor) -> "_Round":
        photos = torch.arange(len(tokens), device=tokens.device)[:, None]
        log_probs = step.log_probs[photos, parents, tokens]
        attention, gate = (None if part is None else part.cpu() for part in (step.attention, step.gate))
        return cls(tokens.cpu(), parents.cpu(), log_probs.cpu(), attention, gate)


@torch.no_grad()
def beam_search(decoder: Decoder, features: Tensor, options: SearchOptions) -> list[Hypothesis]:
    """The best caption of each photo in features [B, L, D], or its best unfinished one if none finishes.

    A hypothesis that ends keeps its place in the beam, so width 1 is exactly greedy decoding. Forbidden tokens
    are skipped without renormalising, so log-probabilities stay the model's own.
    """
    count, device = len(features), features.device
    photos = torch.arange(count, device=device)[:, None]
    state = decoder.start(features)
    history = torch.full((count, 1, 1), START, device=device)  # [B, K, t + 1]
    totals = torch.zeros(count, 1, device=device)  # [B, K]: -inf where no hypothesis is alive
    room = torch.full((count, 1), int(options.beam_width), device=device)
    rounds: list[_Round] = []
    best: dict[int, tuple[float, int, int]] = {}  # photo: rank score, length, beam
    unfinished: dict[int, tuple[float, int, int]] = {}

    for length in range(1, options.max_length + 1):
        step, state = decoder.step(state, history[..., -1])
        candidates = totals[..., None] + step.log_probs  # [B, K, V]
        _forbid(candidates, history, options.block_repeats)
        size = candidates.shape[-1]
        totals, chosen = candidates.flatten(1).topk(min(options.beam_width, candidates[0].numel()))
        totals = totals.masked_fill(torch.arange(totals.shape[1], device=device) >= room, -math.inf)
        parents, tokens = chosen // size, chosen % size
        rounds.append(_Round.of(step, tokens, parents))

        alive = totals > -math.inf
        unfinished.update(dict.fromkeys(alive[:, 0].nonzero()[:, 0].tolist(), (0, length, 0)))
        ended = alive & (tokens == END)
        for (photo, beam), total in zip(ended.nonzero().tolist(), totals[ended].tolist(), strict=True):
            score = total / length**options.length_penalty
            if photo not in best or score > best[photo][0]:
                best[photo] = (score, length, beam)
        if not (alive & ~ended).any():
            break
        room = room - ended.sum(1, keepdim=True)
        totals = totals.masked_fill(ended, -math.inf)
        history = torch.cat([history[photos, parents], tokens[..., None]], -1)
        state = state.follow(parents)

    winners = unfinished | best
    if len(winners) < count:
        raise ModelError("The model gives no word a finite probability. Its training has probably diverged.")
    return [_trace_back(rounds[: winners[photo][1]], photo, winners[photo][2]) for photo in range(count)]


@torch.no_grad()
def follow_tokens(decoder: Decoder, features: Tensor, tokens: list[int]) -> Hypothesis:
    """Step through the given tokens on one photo's features [L, D], in place of choosing them."""
    state = decoder.start(features[None])
    path = torch.tensor([START, *tokens], device=features.device).view(-1, 1, 1)
    rounds = []
    for last, token in itertools.pairwise(path):
        step, state = decoder.step(state, last)
        rounds.append(_Round.of(step, token, torch.zeros_like(token)))
    return _trace_back(rounds, 0, 0)


def _forbid(candidates: Tensor, history: Tensor, block_repeats: bool) -> None:
    candidates[..., [PAD, START, UNKNOWN]] = -math.inf
    if history.shape[-1] == 1:
        candidates[..., END] = -math.inf  # A caption has at least one word.
    elif block_repeats:
        last = history[..., -1:]
        followed_last = history[..., 1:].masked_fill(history[..., :-1] != last, PAD)
        candidates.scatter_(-1, torch.cat([history[..., -2:], followed_last], -1), -math.inf)


def _trace_back(rounds: list[_Round], photo: int, beam: int) -> Hypothesis:
    tokens, log_probs, attention, gates = [], [], [], []
    for chosen in reversed(rounds):
        tokens.append(int(chosen.tokens[photo, beam]))
        log_probs.append(chosen.log_probs[photo, beam])
        beam = int(chosen.parents[photo, beam])
        if chosen.attention is not None:
            attention.append(chosen.attention[photo, beam])
        if chosen.gate is not None:
            gates.append(chosen.gate[photo, beam])
    return Hypothesis(
        tokens[::-1],
        torch.stack(log_probs[::-1]),
        torch.stack(attention[::-1]) if attention else None,
        torch.stack(gates[::-1]) if gates else None,
    )
