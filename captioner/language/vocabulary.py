"""Text to tokens and back: the contract, and our own vocabulary, in which each token is a word."""

import abc
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from captioner.language.text import goes_by_character, is_joined, join_words, joined_words, tokenize

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<start>", "<end>", "<unk>")
Tokenizer = Callable[[str], list[str]]


@dataclasses.dataclass(frozen=True)
class Spelling:
    """Tokens, grouped into words."""

    words: list[str]
    spans: list[int]  # how many of the tokens each word takes
    text: str
    lettered: Sequence[bool] = ()  # for each token, where some are mere spaces or punctuation

    def sums(self) -> Tensor:
        """[words, tokens]: 1 where the token is part of the word."""
        return torch.eye(len(self.words)).repeat_interleave(torch.tensor(self.spans, dtype=torch.long), 1)


class BaseVocabulary(abc.ABC):
    start: int
    end: int
    silent: tuple[int, ...] = ()  # tokens that are never offered as words
    in_parts = False  # A word may take several tokens.

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __contains__(self, word: str) -> bool:
        """Whether it can write the word."""

    @abc.abstractmethod
    def read(self, text: str) -> tuple[list[str], list[int]]:
        """A sentence's words and its tokens, without the end."""

    @abc.abstractmethod
    def targets(self, caption: str, max_length: int) -> list[int]:
        """What training predicts. A caption that is cut loses its end too, so that it teaches no early stop."""

    @abc.abstractmethod
    def tidy(self, text: str) -> str:
        """A typed text, as it will be understood."""

    @abc.abstractmethod
    def reread(self, words: Sequence[str], text: str, tokens: Sequence[int]) -> tuple[list[str], list[int]]:
        """As `read`, for a caption that this or another model wrote. It has `tokens` if those are parts of words."""

    @abc.abstractmethod
    def unknown_words(self, words: Sequence[str], text: str) -> tuple[str, ...]:
        """Those that it reads as its unknown token, in a sentence of which `read` or `reread` made these `words`."""

    @abc.abstractmethod
    def spell(self, tokens: Sequence[int]) -> Spelling:
        """Of tokens without the end."""

    @abc.abstractmethod
    def piece(self, token: int) -> str:
        """What the token adds to a text. It begins with a space if it begins a word."""

    @property
    @abc.abstractmethod
    def whole_words(self) -> dict[str, int]:
        """The words that take one token, with it, the commonest first."""

    def unpunctuated(self, tokens: Sequence[int]) -> list[int]:
        """Without the tokens that only put punctuation behind the last word. Rivals are compared so."""
        return list(tokens)

    def whole_characters(self, tokens: Sequence[int]) -> int:
        """How many of these are left without a last character that they only begin."""
        return len(tokens)

    def goes_on(self, token: int) -> bool:
        """Whether it belongs to the word before it."""
        return token != self.end and not self.piece(token)[:1].isspace()


class Vocabulary(BaseVocabulary):
    """The four special tokens, then `words`."""

    start, end, silent = START, END, (PAD, START)

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer | None = None) -> None:
        self.words = tuple(words)
        self._tokens = (*SPECIAL_TOKENS, *self.words)
        self._ids = {word: index for index, word in enumerate(self.words, len(SPECIAL_TOKENS))}
        # An imported or older model may know whole Chinese words, and then reads text that has spaces between them.
        whole_words = any(len(word) > 1 and goes_by_character(word[1:]) for word in self.words)
        self._cut = joined_words if any(map(is_joined, self.words)) else tokenize
        self._tokenizer = tokenizer or functools.partial(self._cut, by_character=not whole_words)

    @classmethod
    def build(cls, sentences: Iterable[str], min_count: int, tokenizer: Tokenizer = tokenize) -> "Vocabulary":
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for sentence in sentences for word in tokenizer(sentence))
        for word in [word for word in counts if counts[word] < min_count and is_joined(word)]:
            counts.update(tokenize(word) * counts.pop(word))
        words = sorted((word for word in counts if counts[word] >= min_count), key=lambda w: (-counts[w], w))
        return cls(words, tokenizer)

    def __len__(self) -> int:
        return len(self._tokens)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def split(self, text: str) -> list[str]:
        """The text as one entry for each token."""
        return self._known_or_parts(self._tokenizer(text))

    def _known_or_parts(self, words: Iterable[str]) -> list[str]:
        return [part for word in words for part in (tokenize(word) if word not in self and is_joined(word) else [word])]

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self._tokens[index] for index in ids]

    def targets(self, caption: str, max_length: int) -> list[int]:
        return [*self.encode(self.split(caption)), END][:max_length]

    def tidy(self, text: str) -> str:
        return " ".join(self._known_or_parts(self._cut(text, by_character=False)))

    def read(self, text: str) -> tuple[list[str], list[int]]:
        return (words := self.split(text)), self.encode(words)

    def reread(self, words: Sequence[str], text: str, tokens: Sequence[int]) -> tuple[list[str], list[int]]:
        if tokens:
            return self.read(text)
        parts = [part for word in words for part in ([word] if word in self else word.split())]
        return parts, self.encode(parts)

    def unknown_words(self, words: Sequence[str], text: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(word for word in words if word not in self))

    def spell(self, tokens: Sequence[int]) -> Spelling:
        return Spelling(words := self.decode(tokens), [1] * len(words), join_words(words))

    def piece(self, token: int) -> str:
        return f" {self._tokens[token]}"

    @property
    def whole_words(self) -> dict[str, int]:
        return self._ids
