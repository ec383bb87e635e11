"""BLEU, ROUGE-L and CIDEr-D, defined as in the COCO caption benchmark, with no Java and no download."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from nltk.util import ngrams
from numpy.typing import NDArray

Words = Sequence[str]
Grams = Counter[tuple[str, ...]]
_ORDERS = (1, 2, 3, 4)

_CLITIC = re.compile(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b")
_TOKEN = re.compile(r"n't|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,:]\d+)+|\w+(?:[-/&.']\w+)*|[&$%#@+=*/]|[()]")


def benchmark_tokens(sentence: str) -> list[str]:
    """Split as the benchmark's Penn Treebank tokenizer does: lower case, "man 's", and no punctuation but brackets."""
    text = sentence.lower().replace("’", "'").replace("cannot", "can not")
    return _TOKEN.findall(_CLITIC.sub(r" \1", text))


def caption_metrics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Corpus scores ×100 of one caption per photo against that photo's references."""
    said = [benchmark_tokens(caption) for caption in captions]
    truths = [[benchmark_tokens(reference) for reference in group] for group in references]
    pairs = list(zip(said, truths, strict=True))
    bleu = bleu_scores(np.sum([bleu_counts(*pair) for pair in pairs], axis=0))
    cider = Cider(truths)
    scores = {f"bleu_{order}": score for order, score in zip(_ORDERS, bleu, strict=True)}
    scores["rouge_l"] = float(np.mean([rouge_l(*pair) for pair in pairs]))
    scores["cider"] = float(np.mean([cider(*pair) for pair in pairs]))
    scores["repeats"] = float(np.mean([repeats_a_phrase(words) for words in said]))
    return {name: 100 * score for name, score in scores.items()}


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
    precisions = counts[:4] / np.maximum(counts[4:8], 1)
    brevity = math.exp(min(0, 1 - counts[9] / max(counts[8], 1)))
    return [brevity * float(precisions[:order].prod()) ** (1 / order) for order in _ORDERS]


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
        self._frequency = Counter(
            gram
            for references in corpus
            for gram in {gram for words in references for order in _ORDERS for gram in ngrams(words, order)}
        )

    def __call__(self, words: Words, references: Sequence[Words]) -> float:
        total = 0.0
        for order in _ORDERS:
            said = self._weights(words, order)
            for reference in references:
                truth = self._weights(reference, order)
                overlap = sum(min(said[gram], truth[gram]) * truth[gram] for gram in said if gram in truth)
                if overlap:
                    cosine = overlap / (math.hypot(*said.values()) * math.hypot(*truth.values()))
                    total += cosine * math.exp(-((len(words) - len(reference)) ** 2) / 72)
        return 10 * total / (len(_ORDERS) * len(references))

    def _weights(self, words: Words, order: int) -> dict[tuple[str, ...], float]:
        return {
            gram: count * (self._log_photos - math.log(max(1, self._frequency[gram])))
            for gram, count in _grams(words, order).items()
        }


def _grams(words: Words, order: int) -> Grams:
    return Counter(ngrams(words, order))


def _longest_common(first: Words, second: Words) -> int:
    row = [0] * (len(second) + 1)
    for word in first:
        above, row = row, [0]
        for index, other in enumerate(second):
            row.append(above[index] + 1 if word == other else max(row[-1], above[index + 1]))
    return row[-1]
