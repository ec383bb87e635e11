"""One caption's scores against a few references.

CIDEr weighs a phrase by how rare it is among many photos, so for a lone photo it would be 0. The weights here come from
stored counts: for each phrase of up to four words, how many of the starters' training photos have it in a caption.
"""

import functools
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from captioner.checkpoint.shipped import STARTERS
from captioner.language.metrics import Cider, benchmark_tokens, bleu_counts, bleu_scores, document_frequencies
from captioner.request import MAX_LENGTH
from captioner.support.errors import OptionError

FREQUENCIES = STARTERS / "frequencies.safetensors"
MAX_REFERENCES = 10


def score_against(caption: object, references: str | Sequence[str]) -> dict[str, float]:
    """BLEU-1 to 4 and CIDEr-D of a `Caption` or a text, ×100. BLEU is unsmoothed, so BLEU-4 is often 0."""
    texts = references.splitlines() if isinstance(references, str) else references
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise OptionError("The references are a list of sentences, or a text with one on each line.")
    words, truths = benchmark_tokens(str(caption)), [tokens for text in texts if (tokens := benchmark_tokens(text))]
    if not 1 <= len(truths) <= MAX_REFERENCES:
        raise OptionError(f"Give 1 to {MAX_REFERENCES} references, not {len(truths)}.")
    if max(map(len, [words, *truths])) >= MAX_LENGTH:
        raise OptionError(f"A caption or a reference can have at most {MAX_LENGTH - 1} words.")
    bleu = {f"bleu_{order}": 100 * score for order, score in enumerate(bleu_scores(bleu_counts(words, truths)), 1)}
    return bleu | {"cider": 100 * _stored_cider(FREQUENCIES)(words, truths)}


def frequencies_bytes(corpus: Sequence[Sequence[str]]) -> bytes:
    """The file for these photos' captions. It has hashes and no text, and omits counts of 1, which weigh as 0 does."""
    counts = document_frequencies([[benchmark_tokens(caption) for caption in captions] for captions in corpus])
    kept = np.array(sorted((_hash(gram), count) for gram, count in counts.items() if count > 1), np.uint32)
    hashes, photos = np.ascontiguousarray(kept.reshape(-1, 2).T)
    return safetensors.numpy.save({"hashes": hashes, "counts": photos, "photos": np.array([len(corpus)], np.uint32)})


@functools.cache
def _stored_cider(file: Path) -> Cider:
    stored: dict[str, NDArray] = safetensors.numpy.load(file.read_bytes())

    def frequency(gram: tuple[str, ...]) -> int:
        key = np.uint32(_hash(gram))
        at = stored["hashes"].searchsorted(key)
        return int(stored["counts"][at]) if at < len(stored["hashes"]) and stored["hashes"][at] == key else 0

    return Cider.from_frequencies(frequency, int(stored["photos"][0]))


def _hash(gram: tuple[str, ...]) -> int:
    return zlib.crc32(" ".join(gram).encode())
