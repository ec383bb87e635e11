"""Some of a caption's words, with the tokens that lead up to them."""

import dataclasses
import itertools
from numbers import Integral

from captioner.caption import Caption
from captioner.language.vocabulary import Spelling
from captioner.models.setup import Setup, read_sentence
from captioner.support.errors import OptionError


@dataclasses.dataclass(frozen=True)
class Passage:
    all_words: list[str]
    all_tokens: list[int]  # with the end
    bounds: list[int]  # each word's first token, and then the end's
    window: range  # of the words
    spelling: Spelling  # of those

    @classmethod
    def of(cls, setup: Setup, caption: Caption | str, window: range | None = None) -> "Passage":
        """By default, all its words. A window may reach past the last."""
        words, tokens = read_sentence(caption, setup.vocabulary)
        window = range(len(words)) if window is None else window
        if not isinstance(window, range) or window.step != 1 or not 0 <= window.start < min(window.stop, len(words)):
            message = f"The window is a range of the words 0 to {len(words) - 1}, not {window!r:.60}."
            raise OptionError(message, option="window")
        start, stop, whole = window.start, min(window.stop, len(words)), setup.vocabulary.spell(tokens[:-1])
        bounds = list(itertools.accumulate(whole.spans, initial=0))
        lettered = whole.lettered[bounds[start] : bounds[stop]]
        return cls(
            words,
            tokens,
            bounds,
            range(start, stop),
            Spelling(words[start:stop], whole.spans[start:stop], "", lettered),
        )

    @classmethod
    def at(cls, setup: Setup, caption: Caption | str, position: object) -> "Passage":
        """One word."""
        count = len(read_sentence(caption, setup.vocabulary)[0])
        if not isinstance(position, Integral) or not 0 <= int(position) < count:
            raise OptionError(f"The position is a word's, from 0 to {count - 1}, not {position!r}.", option="position")
        return cls.of(setup, caption, range(int(position), int(position) + 1))

    @property
    def words(self) -> list[str]:
        return self.spelling.words

    @property
    def first(self) -> int:
        """The place of its first token."""
        return self.bounds[self.window.start]

    @property
    def tokens(self) -> list[int]:
        """From the caption's beginning to its own end."""
        return self.all_tokens[: self.bounds[self.window.stop]]
