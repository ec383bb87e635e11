"""What a word is, in any script. Training and scoring both build on this."""

import itertools
import unicodedata
from collections.abc import Iterable

import regex

# Chinese and Japanese have no spaces, so each character counts as a word.
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]&&[\p{L}\p{N}]]"
# With its vowel signs and accents, the joiners that Persian and Indic words hold, and Hebrew's geresh.
LETTER = r"(?:[\p{L}\p{N}][\p{M}\u200c\u200d\u05f3\u05f4]*)"
_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.V1)
WORD = regex.compile(rf"{LETTER}+(?:['-]{LETTER}+)*")
JOINED = rf"\d+(?:[.,:]\d+)+|(?:{LETTER}|_)+(?:[-/&.'](?:{LETTER}|_)+)*"
_JOINED, _JOINER = regex.compile(JOINED), regex.compile("[_/&.,:]")
_WRITTEN = regex.compile(rf"{_UNSPACED}[\p{{M}}\p{{P}}]*|[\S--{_UNSPACED}]+", regex.V1)
_MARKS = r"(?:start|end|begin|stop)(?:[_ -]?(?:of)?[_ -]?(?:seq|sequence|text|sentence|caption))?|[bes]os|s|pad|cls|sep"
_MARKER = regex.compile(rf"<[|/]?(?:{_MARKS})\|?>|\[(?:{_MARKS})(?<!\[s)\]|\b(?:start|end)_?(?:of_?)?seq\b", regex.I)


def plain_text(sentence: str, *, by_character: bool = True) -> str:
    """In lower case, and without the markers, such as <start>, that other programs put around a caption."""
    text = unicodedata.normalize("NFC", sentence).replace("İ", "i").lower().replace("’", "'")
    text = _MARKER.sub(" ", text)
    return _CHARACTER.sub(r" \g<0> ", text) if by_character and not text.isascii() else text


def tokenize(sentence: str, *, by_character: bool = True) -> list[str]:
    """Lower-case words without punctuation. "man's" and "close-up" stay whole, so captions read naturally."""
    return WORD.findall(plain_text(unicodedata.normalize("NFKC", sentence), by_character=by_character))


def joined_words(sentence: str, *, by_character: bool = True) -> list[str]:
    """The same, but "zq_dog", "3.5" and "black/white" stay whole too, as they do for the scores."""
    text = plain_text(unicodedata.normalize("NFKC", sentence), by_character=by_character)
    return [word for word in _JOINED.findall(text) if word.strip("_")]


def is_joined(word: str) -> bool:
    return bool(_JOINER.search(word) and _JOINED.fullmatch(word))


def sentences(text: str) -> list[str]:
    return [part for part in regex.split(r"(?<=[.!?…][\"'”’)]?)\s+|(?<=[。！？])|\n", text) if WORD.search(part)]


def written_words(text: str) -> list[str]:
    """As people read them, with their case and their punctuation."""
    return text.split() if text.isascii() else [part for word in text.split() for part in _WRITTEN.findall(word)]


def without_markers(text: str) -> str:
    return " ".join(_MARKER.sub(" ", text).split())


def plain_word(word: str) -> str:
    """“dog” for “Dog,”."""
    return " ".join(tokenize(word)) or word


def join_words(words: Iterable[str]) -> str:
    pairs = itertools.pairwise(["", *words])
    return "".join(" " * (bool(last) and not goes_by_character(last[-1] + word[:1])) + word for last, word in pairs)


def goes_by_character(text: str) -> bool:
    return not text.isascii() and bool(_CHARACTER.search(text))


def markers_note(captions: Iterable[str]) -> str | None:
    markers = dict.fromkeys(marker for caption in captions for marker in _MARKER.findall(caption))
    return f"Dropping markers that are no words: {', '.join(list(markers)[:8])}." if markers else None
