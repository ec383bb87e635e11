"""The one beam search, written against the decoder's step."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from captioner.decoders.base import InferenceDecoder, Step
from captioner.language.vocabulary import END, START
from captioner.request import SearchOptions
from captioner.search.adjusted import AdjustedRules
from captioner.search.constraints import Constraints
from captioner.search.rules import Rules
from captioner.support.errors import ModelError, OptionError
from captioner.support.progress import before_pass, while_writing

_LIKELIEST = 16
# Sees each step: every candidate's total [B, K, V], and the survivors' totals, parents and tokens [B, K'].
Observer = Callable[[Tensor, Tensor, Tensor, Tensor], None]


@dataclasses.dataclass(frozen=True)
class Hypothesis:
    """A path through the decoder. Every field has one entry per token, the end token included if it came."""

    tokens: list[int]
    log_probs: Tensor  # [T]
    attention: Tensor | None  # [T, L]
    gates: Tensor | None  # [T]
    # From `follow_tokens`, [T, a few] each: the likeliest tokens at each step, and their log-probabilities.
    likeliest: tuple[Tensor, Tensor] | None = None
    end: int = END

    @property
    def finished(self) -> bool:
        return self.tokens[-1] == self.end

    def until(self, count: int) -> "Hypothesis":
        attention, gates = (None if part is None else part[:count] for part in (self.attention, self.gates))
        return Hypothesis(self.tokens[:count], self.log_probs[:count], attention, gates, end=self.end)


@dataclasses.dataclass(frozen=True)
class Round:
    """What one step of the search chose. `attention` and `gate` are indexed by parent."""

    tokens: Tensor  # [B, K]
    parents: Tensor  # [B, K]
    log_probs: Tensor  # [B, K]
    attention: Tensor | None
    gate: Tensor | None

    @classmethod
    def of(cls, step: Step, tokens: Tensor, parents: Tensor) -> "Round":
        photos = torch.arange(len(tokens), device=tokens.device)[:, None]
        return cls(tokens, parents, step.log_probs[photos, parents, tokens].float(), step.attention, step.gate)


def on_host(rounds: Sequence[Round]) -> list[Round]:
    """A search stays on its device until it ends, since every copy to the CPU makes the device stand still."""
    fields = zip(*(vars(chosen).values() for chosen in rounds), strict=True)
    return list(map(Round, *(parts if parts[0] is None else _in_one_copy(parts) for parts in fields)))


def _in_one_copy(parts: Sequence[Tensor]) -> Sequence[Tensor]:
    """Each is [B, its own K, ...]."""
    return torch.cat(tuple(parts), 1).cpu().split([part.shape[1] for part in parts], 1)


@dataclasses.dataclass(frozen=True)
class Paths:
    """All that a search tried, and where its captions end."""

    rounds: list[Round]
    ends: list[list[tuple[int, int]]]  # for each photo, the length and the beam of each caption, the best first
    end: int

    def hypothesis(self, photo: int, rank: int = 0) -> Hypothesis:
        length, beam = self.ends[photo][rank]
        return dataclasses.replace(_trace_back(self.rounds[:length], photo, beam), end=self.end)

    def tokens(self) -> list[list[list[int]]]:
        """Of every caption of every photo. This is far quicker than their hypotheses."""
        rounds = [(chosen.tokens.tolist(), chosen.parents.tolist()) for chosen in self.rounds]

        def trace(photo: int, length: int, beam: int) -> list[int]:
            path = []
            for tokens, parents in reversed(rounds[:length]):
                path.append(tokens[photo][beam])
                beam = parents[photo][beam]
            return path[::-1]

        return [[trace(photo, *end) for end in ends] for photo, ends in enumerate(self.ends)]


def beam_search(
    decoder: InferenceDecoder, features: Tensor, options: SearchOptions, constraints: Rules | None = None
) -> list[Hypothesis]:
    """The best caption of each photo in features [B, L, D], or its best unfinished one if none finishes."""
    only_falls = not isinstance(constraints, AdjustedRules)  # An adjustment may raise a total.
    with torch.inference_mode():  # Only here, so that the tensors returned are ordinary ones.
        paths = beam_paths(decoder, features, options, constraints or Constraints(), best_only=only_falls)
    return [paths.hypothesis(photo) for photo in range(len(features))]


@torch.no_grad()
def beam_paths(
    decoder: InferenceDecoder,
    features: Tensor,
    options: SearchOptions,
    constraints: Rules,
    observe: Observer | None = None,
    best_only: bool = False,
) -> Paths:
    """A hypothesis that ends keeps its place in the beam, so width 1 is exactly greedy decoding.

    Forbidden tokens are skipped without renormalising, so log-probabilities stay the model's own. With `best_only`, a
    photo's search stops once no live beam can beat its best finished caption.
    """
    count, device = len(features), features.device
    photos = torch.arange(count, device=device)[:, None]
    referee = constraints.referee(options, count, device)
    state = decoder.start(features)
    history = torch.full((count, 1, 1), constraints.start, device=device)  # [B, K, t + 1]
    totals = torch.zeros(count, 1, device=device)  # [B, K]: -inf where no hypothesis is alive
    room = torch.full((count, 1), int(options.beam_width), device=device)
    rounds: list[Round] = []
    outcomes: list[Tensor] = []  # each [B, K, 2]: the rank scores of those that end, and of those that could be cut off
    best = torch.full((count, 1), -math.inf, device=device)  # the rank score of each photo's best finished caption
    largest_divisor = max(1, options.max_length**options.length_penalty)

    for _ in range(constraints.most_tokens(options)):
        before_pass.get()()
        step, state = decoder.step(state, history[..., -1])
        choice = referee.choose(step.log_probs, history, totals, room)
        totals, parents, tokens = choice.totals, choice.parents, choice.tokens
        if observe is not None:
            observe(choice.candidates, totals, parents, tokens)
        rounds.append(Round.of(step, tokens, parents))

        ended, ranks = (
            (totals > -math.inf) & (tokens == constraints.end),
            totals / choice.lengths**options.length_penalty,
        )
        outcomes.append(ranks[..., None].where(torch.stack([ended, ~ended & choice.complete], -1), -math.inf))
        if best_only:  # A total only falls, so its rank score is at most that total over the largest divisor.
            best = best.maximum(outcomes[-1][..., 0].amax(1, True))
            totals = totals.masked_fill(totals.amax(1, True) / largest_divisor < best, -math.inf)
        room = room - ended.sum(1, keepdim=True) + choice.spared
        totals = totals.masked_fill(ended | (room == 0), -math.inf)
        if not (totals > -math.inf).any():
            break
        history = torch.cat([history[photos, parents], tokens[..., None]], -1)
        state = state.follow(parents)
        if (watch := while_writing.get()) is not None:
            watch(history[0, totals[0].argmax(), 1:].tolist())

    places = [(length, beam) for length, outcome in enumerate(outcomes, 1) for beam in range(outcome.shape[1])]
    most = constraints.most_tokens(options)
    ends = [_ends(places, done, going, most) for done, going in torch.cat(outcomes, 1).mT.tolist()]
    if not all(ends):
        if not constraints.is_free:
            raise OptionError(f"No caption of up to {options.max_length} words meets these constraints.")
        raise ModelError("The model gives no word a finite probability. Its training has probably diverged.")
    return Paths(on_host(rounds), ends, constraints.end)


def _ends(
    places: Sequence[tuple[int, int]], ended: Sequence[float], going: Sequence[float], most_tokens: int
) -> list[tuple[int, int]]:
    """One photo's finished captions by rank. Then those that the limit cut off, or with none finished, the longest."""
    finished = {place: rank for place, rank in zip(places, ended, strict=True) if rank > -math.inf}
    ranked = sorted(finished, key=lambda place: -finished[place])
    unfinished = [place for place, rank in zip(places, going, strict=True) if rank > -math.inf]
    last = unfinished[-1][0] if unfinished and not ranked else most_tokens
    return ranked + [place for place in unfinished if place[0] == last]


def follow_tokens(
    decoder: InferenceDecoder, features: Tensor, tokens: list[int], start: int = START, end: int = END, first: int = 0
) -> Hypothesis:
    """Step through the given tokens on one photo's features [L, D]. The result has those from `first` on."""
    path = torch.tensor([[[start, *tokens]]], device=features.device)
    parent, rounds, likeliest = torch.zeros_like(path[..., 0]), [], []
    with torch.inference_mode():
        state = decoder.skip(decoder.start(features[None]), path[..., :first])
        for at, step in enumerate(decoder.steps(state, path[..., first:-1]), first + 1):
            rounds.append(Round.of(step, path[..., at], parent))
            likeliest.append(step.log_probs[0, 0].topk(min(_LIKELIEST, step.log_probs.shape[-1])))
    log_probs, best = (torch.stack(parts).cpu() for parts in zip(*likeliest, strict=True))
    return dataclasses.replace(_trace_back(on_host(rounds), 0, 0), likeliest=(best, log_probs), end=end)


def _trace_back(rounds: list[Round], photo: int, beam: int) -> Hypothesis:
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
