"""A vocabulary whose tokens are parts of words: a tokenizer of transformers."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any

import regex

from captioner.language.text import without_markers, written_words
from captioner.language.vocabulary import BaseVocabulary, Spelling
from captioner.support.errors import OptionError

BROKEN = "\ufffd"  # what a text has in place of a character that lacks some of its bytes
_ANCHOR = "a"  # Tokenizers treat the start of a text in their own ways, so a part is read behind this word.
_MOST_BYTES = 4  # of a character
_CLOSING = regex.compile(r"[^\p{L}\p{N}\p{M}]+\Z")


class Subwords(BaseVocabulary):
    in_parts = True

    def __init__(self, tokenizer: Any, size: int, start: int, end: int, *, most_tokens: int, spaced: bool) -> None:
        """A caption has at most `most_tokens`. If `spaced`, its first word follows a space, as after "Assistant:"."""
        self._tokenizer, self._size, self.start, self.end = tokenizer, size, start, end
        self.most_tokens, self._spaced = most_tokens, spaced
        self._anchor: list[int] = tokenizer.encode(_ANCHOR, add_special_tokens=False)
        self._marks = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._pieces: dict[int, str] = {}

    def __len__(self) -> int:
        return self._size

    def __contains__(self, word: str) -> bool:
        return True

    def check_plain(self, text: str, option: str) -> None:
        """A user's text must not pass for the model's own marks, such as <image>."""
        if mark := next((mark for mark in self._marks if mark in text), None):
            raise OptionError(f"“{mark}” is one of the model's own marks, and cannot be part of a text.", option=option)
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise OptionError("The text holds half of a character.", option=option)

    def encode(self, text: str, *, opening: bool = True, option: str = "sentence") -> list[int]:
        """As the caption's beginning, or else as words that follow others."""
        self.check_plain(text, option)
        if opening and not self._spaced:
            tokens = self._tokenizer.encode(text, add_special_tokens=False)
        else:
            tokens = self._tokenizer.encode(f"{_ANCHOR} {text}", add_special_tokens=False)[len(self._anchor) :]
        if len(tokens) >= self.most_tokens:
            limits = f"The text takes {len(tokens)} of the model's tokens, and the limit is {self.most_tokens - 1}."
            raise OptionError(limits, option=option)
        return tokens if text else []

    def count(self, text: str) -> int:
        """Its tokens."""
        return len(self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False))

    def text(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens), skip_special_tokens=True)

    def can_write(self, caption: str, max_length: int) -> bool:
        return len(written_words(caption)) < max_length and self.count(f" {caption}") < self.most_tokens

    def targets(self, caption: str, max_length: int) -> list[int]:
        """Always whole, and with its paragraphs."""
        return [*self.encode("\n".join(map(without_markers, caption.strip().splitlines()))), self.end]

    def whole_characters(self, tokens: Sequence[int]) -> int:
        ends = range(len(tokens), max(len(tokens) - _MOST_BYTES, 0), -1)
        return next((end for end in ends if not self.text(tokens[:end]).endswith(BROKEN)), len(tokens))

    def tidy(self, text: str) -> str:
        return re.sub(r" (?=[.,;:!?)]|['’]s\b)", "", re.sub(r"[^\S\n]+", " ", text.strip()))

    def read(self, text: str) -> tuple[list[str], list[int]]:
        return self.spell(tokens := self.encode(text.strip())).words, tokens

    def reread(self, words: Sequence[str], text: str, tokens: Sequence[int]) -> tuple[list[str], list[int]]:
        """One text can be cut into tokens in several ways, so its own are kept if they are this vocabulary's."""
        if tokens and max(tokens) < self._size and self.text(tokens).strip() == text:
            return list(words), list(tokens)
        return self.read(text)

    def unknown_words(self, words: Sequence[str], text: str) -> tuple[str, ...]:
        """From the text, since the unknown token is spelled as nothing."""
        unknown = self._tokenizer.unk_token_id
        typed = dict.fromkeys(written_words(text))
        return tuple(word for word in typed if unknown in self._tokenizer.encode(word, add_special_tokens=False))

    def unpunctuated(self, tokens: Sequence[int]) -> list[int]:
        first = len(tokens) - sum(self.spell(tokens).spans[-1:])
        if not (word := _CLOSING.sub("", self.text(tokens[first:]))):
            return list(tokens)
        ends = range(first + 1, len(tokens) + 1)
        return list(tokens[: next(end for end in ends if self.text(tokens[first:end]).startswith(word))])

    def spell(self, tokens: Sequence[int]) -> Spelling:
        text = self.text(tokens).strip()
        ends = set(itertools.accumulate(written_words(text)))  # each word with all before it, less the spaces
        lettered = [any(map(str.isalnum, self.piece(token))) for token in tokens]
        cuts, done = [0], [""]
        for count in range(1, len(tokens) + 1):
            if (so_far := "".join(self.text(tokens[:count]).split())) in ends and len(so_far) > len(done[-1]):
                cuts.append(count)
                done.append(so_far)
        if len(cuts) == 1:  # Nothing of it can be seen.
            return Spelling([text] * bool(tokens), [len(tokens)] * bool(tokens), text, lettered)
        cuts[-1] = len(tokens)
        places = [at for at, character in enumerate(text) if not character.isspace()]
        words = [text[places[len(before)] : places[len(after) - 1] + 1] for before, after in itertools.pairwise(done)]
        return Spelling(words, [stop - start for start, stop in itertools.pairwise(cuts)], text, lettered)

    def piece(self, token: int) -> str:
        if token not in self._pieces:
            self._pieces[token] = self.text([*self._anchor, token]).partition(_ANCHOR)[2]
        return self._pieces[token]

    @functools.cached_property
    def whole_words(self) -> dict[str, int]:
        """A tokenizer numbers its tokens roughly by how common they are."""
        pieces = ((self.piece(token), token) for token in range(min(self._size, len(self._tokenizer))))
        return {piece[1:]: token for piece, token in pieces if piece[:1] == " " and piece[1:].isalpha()}
