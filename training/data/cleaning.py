"""What captions must be like, and what a recipe may ask of those for training. Val and test stay as they are."""

import dataclasses
from collections.abc import Sequence

import regex

from captioner.language.metrics import Cider, benchmark_tokens
from captioner.language.text import without_markers
from training.data.examples import DataError, Example

_UNSPLIT = regex.compile(r"\p{Line_Break=Complex_Context}{25}")  # Thai, Lao, Khmer or Burmese, longer than any word


def check_words_apart(captions: Sequence[str]) -> None:
    """For work that goes by word. A sign that a caption quotes does no harm."""
    unsplit = [caption for caption in captions if _UNSPLIT.search(caption)]
    if 10 * len(unsplit) > len(captions):
        raise DataError(
            f"Captions such as “{unsplit[0]:.40}” have no spaces, so each phrase would count as one word. "
            "Put spaces between the words."
        )


def typical_captions(examples: Sequence[Example], most: int) -> list[Example]:
    """Of each photo's captions, so many with the highest CIDEr against the others, in their own order.

    What only one person wrote is more often a guess or a slip.
    """
    photos = [list(map(benchmark_tokens, example.captions)) for example in examples]
    cider, kept = Cider(photos), []
    for example, captions in zip(examples, photos, strict=True):
        if len(captions) > most:
            agreement = [cider(words, captions[:at] + captions[at + 1 :]) for at, words in enumerate(captions)]
            best = sorted(range(len(captions)), key=agreement.__getitem__, reverse=True)[:most]
            example = example.only(sorted(best))
        kept.append(example)
    return kept


def in_sentence_case(examples: Sequence[Example]) -> list[Example]:
    """Each caption with a capital and a full stop. Else a model's beams are spent on variants of these."""
    return [dataclasses.replace(example, captions=tuple(map(_as_sentence, example.captions))) for example in examples]


def _as_sentence(caption: str) -> str:
    text = without_markers(caption).rstrip(" .,")
    text = text.lower() if text.isupper() else text
    return text[:1].upper() + text[1:] + "." * (not text.endswith(("!", "?")))
