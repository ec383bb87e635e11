"""Words to ids and back."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from captioner.text import goes_by_character, tokenize

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<start>", "<end>", "<unk>")
Tokenizer = Callable[[str], list[str]]


class Vocabulary:
    """The four special tokens, then `words`."""

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer | None = None) -> None:
        self.words = tuple(words)
        self._tokens = (*SPECIAL_TOKENS, *self.words)
        self._ids = {word: index for index, word in enumerate(self.words, len(SPECIAL_TOKENS))}
        # An imported or older model may know whole Chinese words, and then reads text that has spaces between them.
        whole_words = any(len(word) > 1 and goes_by_character(word[1:]) for word in self.words)
        self._tokenizer = tokenizer or functools.partial(tokenize, by_character=not whole_words)

    @classmethod
    def build(cls, sentences: Iterable[str], min_count: int, tokenizer: Tokenizer = tokenize) -> "Vocabulary":
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for sentence in sentences for word in tokenizer(sentence))
        words = sorted((word for word in counts if counts[word] >= min_count), key=lambda w: (-counts[w], w))
        return cls(words, tokenizer)

    def __len__(self) -> int:
        return len(self._tokens)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def split(self, text: str) -> list[str]:
        """The text as one entry for each token."""
        return self._tokenizer(text)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self._tokens[index] for index in ids]
