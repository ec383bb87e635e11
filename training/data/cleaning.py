"""What a recipe may ask of the training captions. Those of val and test stay as they are."""

import dataclasses
from collections.abc import Sequence

from captioner.language.text import without_markers
from captioner.metrics import Cider, benchmark_tokens
from training.data.examples import Example


def typical_captions(examples: Sequence[Example], most: int) -> list[Example]:
    """Of each photo's captions, so many with the highest CIDEr against the others, in their own order.

    What only one person wrote is more often a guess or a slip.
    """
    photos = [list(map(benchmark_tokens, example.captions)) for example in examples]
    cider, kept = Cider(photos), []
    for example, own in zip(examples, photos, strict=True):
        if len(own) > most:
            agreement = [cider(words, own[:at] + own[at + 1 :]) for at, words in enumerate(own)]
            best = sorted(range(len(own)), key=agreement.__getitem__, reverse=True)[:most]
            example = dataclasses.replace(example, captions=tuple(example.captions[at] for at in sorted(best)))
        kept.append(example)
    return kept


def in_sentence_case(examples: Sequence[Example]) -> list[Example]:
    """Each caption with a capital and a full stop. Else a model's beams are spent on variants of these."""
    return [dataclasses.replace(own, captions=tuple(map(_as_sentence, own.captions))) for own in examples]


def _as_sentence(caption: str) -> str:
    text = without_markers(caption).rstrip(" .,")
    text = text.lower() if text.isupper() else text
    return text[:1].upper() + text[1:] + "." * (not text.endswith(("!", "?")))
