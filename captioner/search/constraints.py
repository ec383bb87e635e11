"""What a caption must begin with, must contain and must not contain, as a small automaton over its words."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Sequence, Sized

import torch
from torch import Tensor

from captioner.language.vocabulary import END, PAD, START, UNKNOWN, Vocabulary
from captioner.request import SearchOptions
from captioner.search.rules import Choice
from captioner.support.errors import OptionError

MAX_REQUIRED, MAX_PHRASE_WORDS = 3, 3
Phrase = tuple[int, ...]
Phrases = Sequence[str]


class UnknownWordError(OptionError):
    """A word is outside the vocabulary."""


@dataclasses.dataclass(frozen=True)
class Constraints:
    """The `Rules` for a vocabulary of whole words."""

    start, end = START, END
    prefix: Phrase = ()
    required: tuple[Phrase, ...] = ()
    banned: tuple[Phrase, ...] = ()
    one_of: Phrase = ()  # If there are any, the caption has one of these tokens, once.
    once: tuple[Phrase, ...] = ()  # After one token of such a group, none of them comes unless `required` needs it.

    @classmethod
    def of(cls, vocabulary: Vocabulary, prefix: str | None, require: Phrases, ban: Phrases) -> "Constraints":
        required, banned = _phrases(vocabulary, require, "require"), _phrases(vocabulary, ban, "ban")
        check_required(required)
        beginning = () if prefix is None else known_tokens(vocabulary, prefix, "prefix")
        for phrase in banned:
            for wanted in (beginning, *required):
                if any(wanted[at : at + len(phrase)] == phrase for at in range(len(wanted))):
                    raise contradiction(" ".join(vocabulary.decode(phrase)))
        return cls(beginning, required, banned)

    @property
    def forced_length(self) -> int:
        return len(self.prefix) + sum(map(len, self.required)) + bool(self.one_of)

    @property
    def prefix_length(self) -> int:
        return len(self.prefix)

    @property
    def required_tokens(self) -> list[int]:
        return self.automaton[0]

    @property
    def is_free(self) -> bool:
        return self == Constraints()

    def most_tokens(self, options: SearchOptions) -> int:
        return options.max_length

    def referee(self, options: SearchOptions, photos: int, device: torch.device) -> "_Beams":
        return _Beams(self, options, photos, device)

    def allowed(self, log_probs: Tensor, history: Tensor, options: SearchOptions) -> Tensor:
        return allowed_scores(log_probs, history, options.block_repeats, self)

    def review(self, drawn: Tensor, options: SearchOptions) -> None:
        return None

    @functools.cached_property
    def ban_tables(self) -> list[tuple[Tensor, Tensor]]:
        """For each length of phrase: the beginnings [G, length − 1], and 1 at the tokens that would end them [G, V]."""
        ends: dict[int, dict[Phrase, list[int]]] = {}
        for phrase in self.banned:
            ends.setdefault(len(phrase), {}).setdefault(phrase[:-1], []).append(phrase[-1])
        tables = []
        for endings in ends.values():
            marks = torch.zeros(len(endings), 1 + max(map(max, endings.values())))
            for row, tokens in zip(marks, endings.values(), strict=True):
                row[tokens] = 1
            tables.append((torch.tensor(list(endings), dtype=torch.long), marks))
        return tables

    @functools.cached_property
    def automaton(self) -> tuple[list[int], list[list[int]], int]:
        """The required tokens; for each state, where each of those leads and lastly any other; and the goal.

        A state tells how much of each phrase the latest tokens spell, or that it has been said, and lastly whether
        `one_of` is met. State 0 is the start.
        """
        tokens = sorted({token for phrase in (*self.required, self.one_of) for token in phrase})

        def after(state: Phrase, token: int) -> Phrase:
            matched = map(functools.partial(_advance, token), self.required, state)
            return *matched, state[-1] or token in self.one_of

        states: list[Phrase] = [(*(0 for _ in self.required), not self.one_of)]
        table = []
        for state in states:  # The list grows as new states are reached.
            successors = [after(state, token) for token in (*tokens, PAD)]
            states += [successor for successor in dict.fromkeys(successors) if successor not in states]
            table.append([states.index(successor) for successor in successors])
        return tokens, table, states.index((*map(len, self.required), True))


class _Beams:
    """Each state of the automaton has its own beam (Anderson et al. 2017), and only the goal's captions may end."""

    def __init__(self, constraints: Constraints, options: SearchOptions, photos: int, device: torch.device) -> None:
        self._constraints, self._options = constraints, options
        self._stages = torch.zeros(photos, 1, dtype=torch.long, device=device)  # [B, K]: each hypothesis's state
        tokens, table, self.goal = constraints.automaton
        self._tokens = torch.tensor(tokens, dtype=torch.long, device=device)
        self._table = torch.tensor(table, device=device)  # [S, R + 1]

    def choose(self, log_probs: Tensor, history: Tensor, totals: Tensor, room: Tensor) -> Choice:
        options, needed = self._options, self._needed(self._stages)
        scores = allowed_scores(log_probs, history, options.block_repeats, self._constraints, needed)
        scores.add_(totals[..., None])
        totals, parents, tokens, self._stages = self._survivors(scores, self._stages, room, int(options.beam_width))
        return Choice(totals, parents, tokens, self._stages == self.goal, history.shape[-1], scores)

    def _needed(self, stages: Tensor) -> Tensor | None:
        """[B, K, R]: the required tokens that would bring each hypothesis on, and PAD for the others."""
        successors = self._table[stages]
        return self._tokens * (successors[..., :-1] != successors[..., -1:]) if len(self._tokens) else None

    def _survivors(
        self, scores: Tensor, stages: Tensor, room: Tensor, width: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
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


def _advance(token: int, phrase: Phrase, matched: int) -> int:
    if matched == len(phrase):
        return matched
    said = (*phrase[:matched], token)
    return next(length for length in range(len(said), -1, -1) if said[len(said) - length :] == phrase[:length])


def check_required(phrases: Sequence[Sized]) -> None:
    if len(phrases) > MAX_REQUIRED or any(len(phrase) > MAX_PHRASE_WORDS for phrase in phrases):
        limits = f"At most {MAX_REQUIRED} phrases can be required, of up to {MAX_PHRASE_WORDS} words each."
        raise OptionError(limits, option="require")


def contradiction(phrase: str) -> OptionError:
    return OptionError(f"“{phrase}” is both asked for and banned.", option="ban")


def _phrases(vocabulary: Vocabulary, given: Phrases, role: str) -> tuple[Phrase, ...]:
    return tuple(dict.fromkeys(filter(None, (known_tokens(vocabulary, text, role) for text in given))))


def known_tokens(vocabulary: Vocabulary, text: str, role: str) -> Phrase:
    """A word outside the vocabulary is refused, with the nearest ones. `role` is the argument's name."""
    words = vocabulary.split(text)
    for word in words:
        if word not in vocabulary:
            word = word if len(word) <= 40 else f"{word[:40]}…"
            near = difflib.get_close_matches(word, vocabulary.words, 3, 0.5)
            hint = f" The nearest that it knows: {', '.join(near)}." if near else ""
            raise UnknownWordError(f"The model does not know the word “{word}”.{hint}", option=role)
    return tuple(vocabulary.encode(words))
