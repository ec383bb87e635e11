"""The `Rules` for a model that spells its words in parts. They are tested on the text, so "cat" is not "catfish".

Only the next token tells whether "cat" is a whole word. So a hypothesis that ends in a word which it may not have is
doubtful: it lives one step longer, without taking another's place in the beam, and goes on only as a longer word.
"""

import collections
import dataclasses
import enum
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import regex
import torch
from torch import Tensor

from captioner.language.subwords import BROKEN, Subwords
from captioner.language.text import WORD, goes_by_character, written_words
from captioner.request import SearchOptions
from captioner.search.constraints import Phrases, UnknownWordError, check_required, contradiction
from captioner.search.rules import Choice

_TOKENS_PER_WORD, _SPARE_CANDIDATES, _MET = 4, 12, -1
_LONGEST_CAPTION, _LOOP = 60, 20  # words
_LETTER = r"[\p{L}\p{M}\p{N}]"
Stage = tuple[int, ...]  # for each required phrase, how many of its tokens have just been said, or _MET


class _Verdict(enum.Enum):
    FINE, DOUBTFUL, FORBIDDEN, TOO_LONG = range(4)


@dataclasses.dataclass(frozen=True)
class _Said:
    tokens: tuple[int, ...] = ()
    text: str = ""


@dataclasses.dataclass(frozen=True)
class _Required:
    pattern: regex.Pattern
    words: frozenset[str]
    spellings: tuple[tuple[int, ...], ...]  # as typed, in lower case and with a capital, behind other words
    openings: tuple[tuple[int, ...], ...]  # the same at the caption's start

    def under_way(self, tokens: tuple[int, ...]) -> Iterator[tuple[int, int]]:
        """For each way to say it: how many of its tokens these end with, and its next."""
        for opening in self.openings:
            if opening[:-1][: len(tokens)] == tokens:
                yield len(tokens), opening[len(tokens)]
        for spelling in self.spellings if tokens else ():
            done = next(n for n in range(len(spelling) - 1, -1, -1) if not n or tokens[-n:] == spelling[:n])
            yield done, spelling[done]


class SpellingRules:
    def __init__(
        self, vocabulary: Subwords, prefix: str | None, require: Phrases, ban: Phrases, answers: bool = False
    ) -> None:
        """If it `answers` somebody's own prompt, the text counts as a long one."""
        self._answers = answers
        self.vocabulary, self.start, self.end = vocabulary, vocabulary.start, vocabulary.end
        beginning = prefix or ""
        required, banned = _phrases(require), _phrases(ban)
        check_required(list(map(written_words, required)))
        self.prefix = tuple(vocabulary.encode(beginning.strip(), option="prefix"))
        self.required = [self._required(phrase) for phrase in required]
        for phrase, wanted in itertools.product(banned, (beginning, *required)):
            if _pattern([phrase], _LETTER).search(wanted):
                raise contradiction(phrase)
        self._banned, self.spare = _pattern(banned, _LETTER), _SPARE_CANDIDATES + 2 * len(banned)
        self.prefix_length = len(written_words(beginning))
        self.forced_length = self.prefix_length + sum(len(written_words(phrase)) for phrase in required)
        ways = (way for phrase in self.required for way in (*phrase.spellings, *phrase.openings))
        self.required_tokens = sorted(set(itertools.chain.from_iterable(ways)))
        self.is_free = not (self.prefix or required or banned)

    def most_tokens(self, options: SearchOptions) -> int:
        return min(len(self.prefix) + _TOKENS_PER_WORD * (options.max_length + 2), self.vocabulary.most_tokens)

    def referee(self, options: SearchOptions, photos: int, device: torch.device) -> "_Referee":
        return _Referee(self, options, photos)

    def allowed(self, log_probs: Tensor, history: Tensor, options: SearchOptions) -> Tensor:
        if (said := history.shape[-1] - 1) >= len(self.prefix):
            return log_probs.clone()
        scores = torch.full_like(log_probs, -math.inf)
        scores[..., self.prefix[said]] = log_probs[..., self.prefix[said]]
        return scores

    def review(self, drawn: Tensor, options: SearchOptions) -> tuple[Tensor, Tensor]:
        """A sample has no second beam to fall back on, so a doubtful token is drawn anew."""
        rows = [(tuple(row[1:-1]), row[-1]) for row in drawn.flatten(0, 1).tolist()]
        verdicts = [
            self.judge(_Said(tokens, self.vocabulary.text(tokens)), token, options)[0] for tokens, token in rows
        ]
        vetoed = [verdict in (_Verdict.DOUBTFUL, _Verdict.FORBIDDEN) for verdict in verdicts]
        too_long = [verdict is _Verdict.TOO_LONG for verdict in verdicts]
        shape = drawn.shape[:2]
        return drawn.new_tensor(vetoed).bool().view(shape), drawn.new_tensor(too_long).bool().view(shape)

    def judge(self, said: _Said, token: int, options: SearchOptions) -> tuple[_Verdict, _Said]:
        """May the token come next? And what is said then."""
        tokens, ends = (*said.tokens, token), token == self.end
        piece = "" if ends else self.vocabulary.piece(token)
        after = _Said(tokens, self.vocabulary.text(tokens) if BROKEN in piece else said.text + piece)
        if len(tokens) <= len(self.prefix):
            return _Verdict.FINE, after
        if len(written_words(after.text)) + ends > options.max_length:
            return _Verdict.TOO_LONG, after
        if ends and not (after.text.strip() and all(phrase.pattern.search(after.text) for phrase in self.required)):
            return _Verdict.FORBIDDEN, after
        seam = said.text[-1:] + piece[:1] if said.tokens == self.prefix else ""
        if regex.fullmatch(_LETTER * 2, seam) and not goes_by_character(seam):  # A beginning ends with a whole word.
            return _Verdict.FORBIDDEN, after
        text = after.text.rstrip(BROKEN)
        faults = [match.end() for match in self._banned.finditer(text)]
        if options.block_repeats:
            is_long = self._answers or options.max_length > _LONGEST_CAPTION + self.forced_length
            faults += self._repeats(text, _loops if is_long else _stutters)
        if not faults:
            return _Verdict.FINE, after
        is_open = min(faults) == len(text) and not ends and not goes_by_character(text[-1])
        return _Verdict.DOUBTFUL if is_open else _Verdict.FORBIDDEN, after

    def stage(self, said: _Said) -> Stage:
        return tuple(
            _MET
            if phrase.pattern.search(said.text)
            else max((done for done, _ in phrase.under_way(said.tokens)), default=0)
            for phrase in self.required
        )

    def needed(self, said: _Said) -> set[int]:
        """The tokens that would bring a required phrase on."""
        lacking = (phrase for phrase in self.required if not phrase.pattern.search(said.text))
        return {token for phrase in lacking for _, token in phrase.under_way(said.tokens)}

    def _repeats(self, text: str, is_repeat: Callable[[Sequence[str]], bool]) -> list[int]:
        """Where repeated words end. Blocking them yields to what the user asks for."""
        matches = list(WORD.finditer(text))
        words, given = [match[0].casefold() for match in matches], len(self.vocabulary.text(self.prefix).strip())
        asked = {word for phrase in self.required if len(phrase.pattern.findall(text)) < 2 for word in phrase.words}
        return [
            matches[at].end()
            for at in range(max(len(words) - 2, 1), len(words))  # Those before have been judged.
            if is_repeat(words[: at + 1]) and words[at] not in asked and len(text[: matches[at].end()].strip()) > given
        ]

    def _required(self, phrase: str) -> _Required:
        forms, pattern = dict.fromkeys([phrase, phrase.lower(), phrase.capitalize()]), _pattern([phrase], r"[\w'’-]")
        later, first = (
            [tuple(self.vocabulary.encode(form, opening=opening, option="require")) for form in forms]
            for opening in (False, True)
        )
        later, first = (
            [tokens for tokens in ways if pattern.search(self.vocabulary.text(tokens))] for ways in (later, first)
        )
        if not later:
            raise UnknownWordError(f"The model cannot write “{phrase[:40]}”.", option="require")
        words = frozenset(word.casefold() for word in WORD.findall(phrase))
        return _Required(pattern, words, tuple(later), tuple(first))


@dataclasses.dataclass(frozen=True)
class _Candidate:
    total: float
    parent: int
    token: int
    said: _Said
    stage: Stage = ()
    verdict: _Verdict = _Verdict.FINE


class _Referee:
    """Each stage on the way to the required phrases has a beam of its own (Anderson et al. 2017)."""

    def __init__(self, rules: SpellingRules, options: SearchOptions, photos: int) -> None:
        self._rules, self._options, self._width = rules, options, int(options.beam_width)
        self._goal = (_MET,) * len(rules.required)
        self._said = [[_Said()] for _ in range(photos)]

    def choose(self, log_probs: Tensor, history: Tensor, totals: Tensor, room: Tensor) -> Choice:
        scores = self._rules.allowed(log_probs, history, self._options).add_(totals[..., None])
        best = scores.topk(min(self._width + self._rules.spare, scores.shape[-1]))
        rows = zip(best.indices.tolist(), best.values.tolist(), room[:, 0].tolist(), strict=True)
        chosen = [
            self._survivors(said, photo_scores, *row)
            for said, photo_scores, row in zip(self._said, scores, rows, strict=True)
        ]
        empty, places = _Candidate(-math.inf, 0, self._rules.end, _Said()), max(1, *map(len, chosen))
        chosen = [[*beam, *[empty] * (places - len(beam))] for beam in chosen]
        self._said = [[candidate.said for candidate in beam] for beam in chosen]

        def column(name: str) -> Tensor:
            return torch.tensor(
                [[getattr(candidate, name) for candidate in beam] for beam in chosen], device=scores.device
            )

        complete = [
            [candidate.stage == self._goal and candidate.verdict is _Verdict.FINE for candidate in beam]
            for beam in chosen
        ]
        lengths = scores.new_tensor(
            [[len(written_words(candidate.said.text)) + 1 for candidate in beam] for beam in chosen]
        )
        spared = room.new_tensor([[self._spared(beam)] for beam in chosen])
        totals, parents, tokens = map(column, ("total", "parent", "token"))
        return Choice(totals, parents, tokens, room.new_tensor(complete).bool(), lengths, scores, spared)

    def _spared(self, chosen: Sequence[_Candidate]) -> int:
        """A caption that ends behind a doubtful one has taken a place which that one may need."""
        behind = itertools.dropwhile(lambda candidate: candidate.verdict is not _Verdict.DOUBTFUL, chosen)
        return sum(candidate.token == self._rules.end and candidate.total > -math.inf for candidate in behind)

    def _survivors(
        self, beams: Sequence[_Said], scores: Tensor, tokens: list[list[int]], totals: list[list[float]], room: int
    ) -> list[_Candidate]:
        by_beam = (self._next(at, *beam) for at, beam in enumerate(zip(beams, scores, tokens, totals, strict=True)))
        taken, chosen = collections.Counter[tuple[Stage, _Verdict]](), []
        for candidate in sorted(itertools.chain.from_iterable(by_beam), key=lambda candidate: -candidate.total):
            places = room if candidate.stage == self._goal else self._width
            if max(taken[candidate.stage, _Verdict.FINE], taken[candidate.stage, candidate.verdict]) < places:
                taken[candidate.stage, candidate.verdict] += 1
                chosen.append(candidate)
        return chosen

    def _next(self, at: int, said: _Said, scores: Tensor, best: list[int], totals: list[float]) -> Iterator[_Candidate]:
        """As many ways to go on as could survive, and those that lead to a required phrase."""
        if totals[0] == -math.inf:
            return
        rules, wanted = self._rules, self._width
        needed = rules.needed(said) if len(said.tokens) >= len(rules.prefix) else set()
        forced = ((token, float(scores[token])) for token in needed.difference(best))
        for token, total in itertools.chain(zip(best, totals, strict=True), forced):
            if total > -math.inf and (wanted > 0 or token in needed):
                verdict, after = rules.judge(said, token, self._options)
                if verdict is _Verdict.TOO_LONG:  # Any less likely token would only stretch the last word.
                    return
                if verdict is not _Verdict.FORBIDDEN:
                    wanted -= verdict is _Verdict.FINE
                    yield _Candidate(total, at, token, after, rules.stage(after), verdict)


def _stutters(words: Sequence[str]) -> bool:
    """In a caption: the last word has just been said, or the last two have been said before."""
    return words[-1] in words[-3:-1] or _ends_again(words, 2)


def _loops(words: Sequence[str]) -> bool:
    """In a long text, phrases rightly come again. Only a run as long as a sentence is taken for a loop."""
    return _ends_again(words, _LOOP)


def _ends_again(words: Sequence[str], count: int) -> bool:
    ends = (end for end in range(count, len(words)) if words[end - 1] == words[-1])
    return any(words[end - count : end] == words[-count:] for end in ends)


def _phrases(given: Phrases) -> list[str]:
    """Without the punctuation around each, and without twins."""
    matches = (regex.search(rf"{_LETTER}(.*{_LETTER})?", " ".join(text.split())) for text in given)
    return list({match[0].casefold(): match[0] for match in matches if match}.values())


def _pattern(phrases: Sequence[str], joiner: str) -> regex.Pattern:
    """Any of them in any letter case, with no `joiner` beside it."""

    def source(phrase: str) -> str:
        parts = regex.findall(rf"{_LETTER}+|\s|.", phrase.replace("’", "'"))
        inner = "".join(
            r"[\s-]+" if part == " " else part if regex.match(_LETTER, part) else rf" ?[{regex.escape(part)}’] ?"
            for part in parts
        )
        return inner if goes_by_character(phrase) else rf"(?<!{joiner}){inner}(?!{joiner})"

    return regex.compile("|".join(map(source, phrases)) or "(?!)", regex.IGNORECASE)
