"""What a caption must begin with, must contain and must not contain, as a small automaton over its tokens."""

import dataclasses
import difflib
import functools
from collections.abc import Iterable

import torch
from torch import Tensor

from captioner.errors import OptionError
from captioner.vocabulary import PAD, Vocabulary

MAX_REQUIRED, MAX_PHRASE_WORDS = 3, 3
Phrase = tuple[int, ...]
Phrases = str | Iterable[str] | None


class UnknownWordError(OptionError):
    """A word is outside the vocabulary."""


@dataclasses.dataclass(frozen=True)
class Constraints:
    prefix: Phrase = ()
    required: tuple[Phrase, ...] = ()
    banned: tuple[Phrase, ...] = ()
    one_of: Phrase = ()  # If there are any, the caption has one of these tokens, once.
    once: tuple[Phrase, ...] = ()  # After one token of such a group, none of them comes unless `required` needs it.

    @classmethod
    def of(cls, vocabulary: Vocabulary, prefix: str | None, require: Phrases, ban: Phrases) -> "Constraints":
        required, banned = _phrases(vocabulary, require, "require"), _phrases(vocabulary, ban, "ban")
        if len(required) > MAX_REQUIRED or any(len(phrase) > MAX_PHRASE_WORDS for phrase in required):
            raise OptionError(
                f"At most {MAX_REQUIRED} phrases can be required, of up to {MAX_PHRASE_WORDS} words each."
            )
        beginning = () if prefix is None else known_tokens(vocabulary, prefix, "prefix")
        for phrase in banned:
            for wanted in (beginning, *required):
                if any(wanted[at : at + len(phrase)] == phrase for at in range(len(wanted))):
                    raise OptionError(f"“{' '.join(vocabulary.decode(phrase))}” is both asked for and banned.")
        return cls(beginning, required, banned)

    @property
    def forced_length(self) -> int:
        return len(self.prefix) + sum(map(len, self.required)) + bool(self.one_of)

    @functools.cached_property
    def ban_tables(self) -> list[tuple[Tensor, Tensor]]:
        """For each length of phrase: the beginnings [G, length − 1], and 1 at the tokens that would end them [G, V]."""
        ends: dict[int, dict[Phrase, list[int]]] = {}
        for phrase in self.banned:
            ends.setdefault(len(phrase), {}).setdefault(phrase[:-1], []).append(phrase[-1])
        tables = []
        for own in ends.values():
            marks = torch.zeros(len(own), 1 + max(map(max, own.values())))
            for row, tokens in zip(marks, own.values(), strict=True):
                row[tokens] = 1
            tables.append((torch.tensor(list(own), dtype=torch.long), marks))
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


def _advance(token: int, phrase: Phrase, matched: int) -> int:
    if matched == len(phrase):
        return matched
    said = (*phrase[:matched], token)
    return next(length for length in range(len(said), -1, -1) if said[len(said) - length :] == phrase[:length])


def as_texts(given: Phrases, role: str) -> list[str]:
    texts = (
        [] if given is None else [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    )
    for text in texts:
        if not isinstance(text, str):
            raise OptionError(f"{role} takes text, not {text!r}.")
    return texts


def _phrases(vocabulary: Vocabulary, given: Phrases, role: str) -> tuple[Phrase, ...]:
    return tuple(dict.fromkeys(filter(None, (known_tokens(vocabulary, text, role) for text in as_texts(given, role)))))


def known_tokens(vocabulary: Vocabulary, text: str, role: str) -> Phrase:
    """A word outside the vocabulary is refused, with the nearest ones. `role` is the argument's name."""
    words = vocabulary.split(*as_texts([text], role))
    for word in words:
        if word not in vocabulary:
            word = word if len(word) <= 40 else f"{word[:40]}…"
            near = difflib.get_close_matches(word, vocabulary.words, 3, 0.5)
            hint = f" The nearest that it knows: {', '.join(near)}." if near else ""
            raise UnknownWordError(f"The model does not know the word “{word}”.{hint}")
    return tuple(vocabulary.encode(words))
