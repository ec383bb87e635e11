"""Words to ids and back."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<start>", "<end>", "<unk>")

_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")


def tokenize(sentence: str) -> list[str]:
    """Lower-case words without punctuation. "man's" and "close-up" stay whole, so captions read naturally."""
    return _WORD.findall(unicodedata.normalize("NFKC", sentence).lower().replace("’", "'"))


class Vocabulary:
    """The four special tokens, then `words`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._tokens = (*SPECIAL_TOKENS, *self.words)
        self._ids = {word: index for index, word in enumerate(self.words, len(SPECIAL_TOKENS))}

    @classmethod
    def build(cls, sentences: Iterable[str], min_count: int) -> "Vocabulary":
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for sentence in sentences for word in tokenize(sentence))
        return cls(sorted((word for word in counts if counts[word] >= min_count), key=lambda w: (-counts[w], w)))

    def __len__(self) -> int:
        return len(self._tokens)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def split(self, text: str) -> list[str]:
        """The text as one entry for each token."""
        return tokenize(text)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self._tokens[index] for index in ids]
