"""The one beam search, written against the decoder's step."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real

import torch
from torch import Tensor

from captioner.decoders.base import Decoder, Step
from captioner.errors import ModelError, OptionError
from captioner.search.constraints import Constraints
from captioner.vocabulary import END, PAD, START, UNKNOWN

MAX_BEAM_WIDTH = 20
MAX_LENGTH = 100
# Sees each step: every candidate's total [B, K, V], and the survivors' totals, parents and tokens [B, K'].
Observer = Callable[[Tensor, Tensor, Tensor, Tensor], None]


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
    distributions: Tensor | None = None  # [T, V]: every token's log-probability, from `follow_tokens`

    @property
    def finished(self) -> bool:
        return self.tokens[-1] == END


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

    def hypothesis(self, photo: int, rank: int = 0) -> Hypothesis:
        length, beam = self.ends[photo][rank]
        return _trace_back(self.rounds[:length], photo, beam)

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
    decoder: Decoder, features: Tensor, options: SearchOptions, constraints: Constraints | None = None
) -> list[Hypothesis]:
    """The best caption of each photo in features [B, L, D], or its best unfinished one if none finishes."""
    with torch.inference_mode():  # Only here, so that the tensors returned are ordinary ones.
        paths = beam_paths(decoder, features, options, constraints or Constraints(), best_only=True)
    return [paths.hypothesis(photo) for photo in range(len(features))]


@torch.no_grad()
def beam_paths(
    decoder: Decoder,
    features: Tensor,
    options: SearchOptions,
    constraints: Constraints,
    observe: Observer | None = None,
    best_only: bool = False,
) -> Paths:
    """A hypothesis that ends keeps its place in the beam, so width 1 is exactly greedy decoding.

    Forbidden tokens are skipped without renormalising, so log-probabilities stay the model's own. Each state of the
    constraints' automaton has a beam of its own (Anderson et al. 2017), and only the goal's captions may end. With
    `best_only`, a photo's search stops once no live beam can beat its best finished caption.
    """
    count, device, width = len(features), features.device, int(options.beam_width)
    photos = torch.arange(count, device=device)[:, None]
    beams = _Beams(constraints, device)
    state = decoder.start(features)
    history = torch.full((count, 1, 1), START, device=device)  # [B, K, t + 1]
    totals = torch.zeros(count, 1, device=device)  # [B, K]: -inf where no hypothesis is alive
    stages = torch.zeros(count, 1, dtype=torch.long, device=device)  # [B, K]: each one's state in the automaton
    room = torch.full((count, 1), width, device=device)
    rounds: list[Round] = []
    outcomes: list[Tensor] = []  # each [B, K, 2]: the totals of those that end, and of those that could be cut off
    best = torch.full((count, 1), -math.inf, device=device)  # the rank score of each photo's best finished caption

    for length in range(1, options.max_length + 1):
        step, state = decoder.step(state, history[..., -1])
        scores = allowed_scores(step.log_probs, history, options.block_repeats, constraints, beams.needed(stages))
        totals, parents, tokens, stages = beams.choose(scores.add_(totals[..., None]), stages, room, width)
        if observe is not None:
            observe(scores, totals, parents, tokens)
        rounds.append(Round.of(step, tokens, parents))

        ended = (totals > -math.inf) & (tokens == END)
        outcomes.append(totals[..., None].where(torch.stack([ended, ~ended & (stages == beams.goal)], -1), -math.inf))
        if best_only:
            best = best.maximum(totals.masked_fill(~ended, -math.inf).amax(1, True) / length**options.length_penalty)
            # A total only falls, so its rank score is at most that total over the largest divisor still to come.
            largest_divisor = max(steps**options.length_penalty for steps in (length + 1, options.max_length))
            totals = totals.masked_fill(totals.amax(1, True) / largest_divisor < best, -math.inf)
        room = room - ended.sum(1, keepdim=True)
        totals = totals.masked_fill(ended | (room == 0), -math.inf)
        if not (totals > -math.inf).any():
            break
        history = torch.cat([history[photos, parents], tokens[..., None]], -1)
        state = state.follow(parents)

    places = [(length, beam) for length, own in enumerate(outcomes, 1) for beam in range(own.shape[1])]
    ends = [_ends(places, done, going, options) for done, going in torch.cat(outcomes, 1).mT.tolist()]
    if not all(ends):
        if constraints != Constraints():
            raise OptionError(f"No caption of up to {options.max_length} tokens meets these constraints.")
        raise ModelError("The model gives no word a finite probability. Its training has probably diverged.")
    return Paths(on_host(rounds), ends)


def _ends(
    places: Sequence[tuple[int, int]], ended: Sequence[float], going: Sequence[float], options: SearchOptions
) -> list[tuple[int, int]]:
    """One photo's finished captions by rank. Then those that the limit cut off, or with none finished, the longest."""
    finished = {place: total for place, total in zip(places, ended, strict=True) if total > -math.inf}
    ranked = sorted(finished, key=lambda place: -finished[place] / place[0] ** options.length_penalty)
    unfinished = [place for place, total in zip(places, going, strict=True) if total > -math.inf]
    last = unfinished[-1][0] if unfinished and not ranked else options.max_length
    return ranked + [place for place in unfinished if place[0] == last]


class _Beams:
    """One beam for each state of the automaton. Without required words there is just one."""

    def __init__(self, constraints: Constraints, device: torch.device) -> None:
        tokens, table, self.goal = constraints.automaton
        self._tokens = torch.tensor(tokens, dtype=torch.long, device=device)
        self._table = torch.tensor(table, device=device)  # [S, R + 1]

    def needed(self, stages: Tensor) -> Tensor | None:
        """[B, K, R]: the required tokens that would bring each hypothesis on, and PAD for the others."""
        successors = self._table[stages]
        return self._tokens * (successors[..., :-1] != successors[..., -1:]) if len(self._tokens) else None

    def choose(self, scores: Tensor, stages: Tensor, room: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From scores [B, K, V]: the survivors' totals, parents, tokens and states."""
        if len(self._table) == 1:
            totals, chosen = _best(scores.flatten(1), width, room)
            return totals, chosen // scores.shape[-1], chosen % scores.shape[-1], torch.zeros_like(chosen)

        scores[..., END].masked_fill_(stages != self.goal, -math.inf)
        # All other tokens lead a hypothesis to one state, so only its best few of them can survive.
        others = scores.index_fill(-1, self._tokens, -math.inf).topk(min(width, scores.shape[-1]))
        values = torch.cat([scores[..., self._tokens], others.values], -1)
        tokens = torch.cat([self._tokens.expand(*stages.shape, -1), others.indices], -1)
        successors = self._table[stages][..., torch.arange(values.shape[-1]).clamp_max(len(self._tokens))].flatten(1)
        parts = [
            _best(
                values.flatten(1).masked_fill(successors != stage, -math.inf),
                width,
                room if stage == self.goal else width,
            )
            for stage in range(len(self._table))
        ]
        totals, chosen = (torch.cat(columns, 1) for columns in zip(*parts, strict=True))
        used = (totals > -math.inf).any(0)
        used[0] = True  # The next step needs a column, even if all are dead.
        totals, chosen = totals[:, used], chosen[:, used]
        return totals, chosen // values.shape[-1], tokens.flatten(1).gather(1, chosen), successors.gather(1, chosen)


def _best(scores: Tensor, width: int, room: Tensor | int) -> tuple[Tensor, Tensor]:
    totals, chosen = scores.topk(min(width, scores.shape[1]))
    return totals.masked_fill(torch.arange(totals.shape[1], device=totals.device) >= room, -math.inf), chosen


def follow_tokens(decoder: Decoder, features: Tensor, tokens: list[int]) -> Hypothesis:
    """Step through the given tokens on one photo's features [L, D], in place of choosing them."""
    path = torch.tensor([START, *tokens], device=features.device).view(-1, 1, 1)
    rounds, distributions = [], []
    with torch.inference_mode():
        state = decoder.start(features[None])
        for last, token in itertools.pairwise(path):
            step, state = decoder.step(state, last)
            distributions.append(step.log_probs[0, 0])
            rounds.append(Round.of(step, token, torch.zeros_like(token)))
    return dataclasses.replace(_trace_back(on_host(rounds), 0, 0), distributions=torch.stack(distributions).cpu())


def allowed_scores(
    log_probs: Tensor, history: Tensor, block_repeats: bool, constraints: Constraints, needed: Tensor | None = None
) -> Tensor:
    """A copy, with -inf for what may not come next. Blocking repeats yields to what the user asks for."""
    said = history.shape[-1] - 1
    if said < len(constraints.prefix):
        scores = torch.full_like(log_probs, -math.inf)
        scores[..., constraints.prefix[said]] = log_probs[..., constraints.prefix[said]]
        return scores
    scores = log_probs.clone()
    if said == 0:
        scores[..., END] = -math.inf  # A caption has at least one word.
    elif block_repeats:
        last = history[..., -1:]
        followed_last = history[..., 1:].masked_fill(history[..., :-1] != last, PAD)
        scores.scatter_(-1, torch.cat([history[..., -2:], followed_last], -1), -math.inf)
    for group in map(list, filter(None, (constraints.one_of, *constraints.once))):
        done = torch.isin(history, history.new_tensor(group)).any(-1, keepdim=True)
        scores[..., group] = scores[..., group].masked_fill(done, -math.inf)
    if needed is not None:
        scores.scatter_(-1, needed, log_probs.gather(-1, needed))
    for beginnings, marks in constraints.ban_tables:
        if (length := beginnings.shape[1]) <= said:
            begun = (history[..., None, said + 1 - length :] == beginnings.to(history.device)).all(-1)
            scores[..., : marks.shape[1]].masked_fill_(begun.float() @ marks.to(history.device) > 0, -math.inf)
    for token in (PAD, START, UNKNOWN):  # A list as an index would be copied to the device at every step.
        scores[..., token] = -math.inf
    return scores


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
