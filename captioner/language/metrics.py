"""BLEU, ROUGE-L and CIDEr-D, defined as in the COCO caption benchmark, with no Java and no download."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from captioner.language.text import JOINED, plain_text

Words = Sequence[str]
Grams = Counter[tuple[str, ...]]
# By name, a row per photo: the ten `bleu_counts` under "bleu", and elsewhere a numerator and a denominator.
Counts = dict[str, NDArray]
_ORDERS = (1, 2, 3, 4)

# A caption that ends in one of these ends mid-phrase. "on" can be right, as in "with the lights on", but seldom is.
_OPENERS = {
    "a",
    "an",
    "the",
    "and",
    "or",
    "of",
    "with",
    "to",
    "at",
    "in",
    "on",
    "is",
    "are",
    "his",
    "their",
    "its",
    "next",
}
_CLITIC = regex.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b")
_TOKEN = regex.compile(rf"n't|'(?:s|re|ve|ll|d|m)\b|{JOINED}|[&$%#@+=*/]|[()]")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}\p{Common}]")


def benchmark_tokens(sentence: str) -> list[str]:
    """Split as the benchmark's Penn Treebank tokenizer does: lower case, "man 's", and no punctuation but brackets.

    That is made for English. Text in other scripts first takes the form in which a model writes it.
    """
    text = plain_text(unicodedata.normalize("NFKC", sentence) if _OTHER_SCRIPT.search(sentence) else sentence)
    return _TOKEN.findall(_CLITIC.sub(r" \1", text.replace("cannot", "can not")))


def photo_counts(captions: Sequence[str], references: Sequence[Sequence[str]]) -> Counts:
    said = [benchmark_tokens(caption) for caption in captions]
    truths = [[benchmark_tokens(reference) for reference in group] for group in references]
    pairs, cider = list(zip(said, truths, strict=True)), Cider(truths)
    return {
        "bleu": np.array([bleu_counts(*pair) for pair in pairs]),
        "rouge_l": np.array([(rouge_l(*pair), 1) for pair in pairs]),
        "cider": np.array([(cider(*pair), 1) for pair in pairs]),
    } | fluency_counts(captions)


def fluency_counts(captions: Sequence[str]) -> Counts:
    said = [benchmark_tokens(caption) for caption in captions]
    return {
        "repeats": np.array([(repeats_a_phrase(words), 1) for words in said]),
        "unfinished": np.array([(not words or words[-1] in _OPENERS, 1) for words in said]),
    }


def scores_from_counts(sums: Counts) -> dict[str, NDArray[np.float64]]:
    """Scores ×100 from counts summed over the photos. Axes before the last, such as resamples, are kept."""
    scores = {}
    for name, counts in sums.items():
        if name == "bleu":
            scores.update({f"bleu_{order}": 100 * _bleu(counts)[..., order - 1] for order in _ORDERS})
        else:
            scores[name] = 100 * (counts[..., 0] / np.maximum(counts[..., 1], 1))
    return scores


def repeats_a_phrase(words: Words) -> bool:
    """Whether a pair of words comes twice, or a word twice within three."""
    stutters = any(word in words[max(at - 2, 0) : at] for at, word in enumerate(words))
    return stutters or any(count > 1 for count in _grams(words, 2).values())


def bleu_counts(words: Words, references: Sequence[Words]) -> NDArray[np.int64]:
    """What one photo adds to corpus BLEU: matched and total n-grams for each order, then the two lengths."""
    matched, totals = [], []
    for order in _ORDERS:
        said, allowed = _grams(words, order), Grams()
        for reference in references:
            allowed |= _grams(reference, order)
        matched.append((said & allowed).total())
        totals.append(said.total())
    closest = min(map(len, references), key=lambda length: (abs(length - len(words)), length))
    return np.array([*matched, *totals, len(words), closest])


def bleu_scores(counts: NDArray[np.int64]) -> list[float]:
    """BLEU-1 to 4 with the brevity penalty, from summed `bleu_counts`."""
    return _bleu(counts).tolist()


def _bleu(counts: NDArray) -> NDArray[np.float64]:
    precisions = counts[..., :4] / np.maximum(counts[..., 4:8], 1)
    brevity = np.exp(np.minimum(0, 1 - counts[..., 9:] / np.maximum(counts[..., 8:9], 1)))
    return brevity * precisions.cumprod(-1) ** (1 / np.array(_ORDERS))


def rouge_l(words: Words, references: Sequence[Words]) -> float:
    """The F-measure (β = 1.2) of the best precision and the best recall of a longest common subsequence."""
    common = [_longest_common(words, reference) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(words)
    recall = max(length / max(len(reference), 1) for length, reference in zip(common, references, strict=True))
    return (1 + 1.2**2) * precision * recall / (recall + 1.2**2 * precision)


class Cider:
    """CIDEr-D, with document frequencies from a corpus that holds each photo's references."""

    def __init__(self, corpus: Sequence[Sequence[Words]]) -> None:
        self._log_photos = math.log(len(corpus))
        self._frequency: Callable[[tuple[str, ...]], int] = document_frequencies(corpus).__getitem__

    @classmethod
    def from_frequencies(cls, frequency: Callable[[tuple[str, ...]], int], photos: int) -> "Cider":
        cider = cls([[]])
        cider._frequency, cider._log_photos = frequency, math.log(photos)
        return cider

    def __call__(self, words: Words, references: Sequence[Words]) -> float:
        return self.many([words], references)[0]

    def many(self, captions: Sequence[Words], references: Sequence[Words]) -> list[float]:
        """Several captions of one photo, for which the references are weighed once."""
        totals = [0.0] * len(captions)
        for order in _ORDERS:
            truths = [self._weights(reference, order) for reference in references]
            norms = [math.hypot(*truth.values()) for truth in truths]
            for at, words in enumerate(captions):
                said = self._weights(words, order)
                own_norm = math.hypot(*said.values())
                for reference, truth, norm in zip(references, truths, norms, strict=True):
                    overlap = sum(min(said[gram], truth[gram]) * truth[gram] for gram in said if gram in truth)
                    if overlap:
                        totals[at] += overlap / (own_norm * norm) * math.exp(-((len(words) - len(reference)) ** 2) / 72)
        return [10 * total / (len(_ORDERS) * len(references)) for total in totals]

    def _weights(self, words: Words, order: int) -> dict[tuple[str, ...], float]:
        return {
            gram: count * (self._log_photos - math.log(max(1, self._frequency(gram))))
            for gram, count in _grams(words, order).items()
        }


def document_frequencies(corpus: Sequence[Sequence[Words]]) -> Grams:
    """For each n-gram, how many photos have it in a reference."""
    return Counter(
        gram
        for references in corpus
        for gram in {gram for words in references for order in _ORDERS for gram in _ngrams(words, order)}
    )


def _ngrams(words: Words, order: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(order)), strict=False)


def _grams(words: Words, order: int) -> Grams:
    return Counter(_ngrams(words, order))


def _longest_common(first: Words, second: Words) -> int:
    row = [0] * (len(second) + 1)
    for word in first:
        above, row = row, [0]
        for index, other in enumerate(second):
            row.append(above[index] + 1 if word == other else max(row[-1], above[index + 1]))
    return row[-1]
