"""References that no fair score can rest on."""

import logging
from collections import Counter
from collections.abc import Sequence

from captioner.checkpoint.seen import SeenCaptions
from training.data import DataError, Example
from training.data.cleaning import check_words_apart

log = logging.getLogger(__name__)
_BY_HEART = 10_000  # A model that has learned fewer captions may rightly say one of them word for word.


def fair_examples(
    examples: Sequence[Example], captions: Sequence[object], name: str, seen: SeenCaptions | None
) -> list[Example]:
    """Those whose references are not marked as the drafts of `name`, which wrote `captions`.

    Drafts in text files have no mark. They show in that most references are the captions, letter for letter.
    """
    references = [reference.strip() for example in examples for reference in example.captions]
    check_words_apart(references)
    uses = Counter(references)

    def is_formula(text: str) -> bool:
        """Where captions follow a pattern, as in “a red ring”, a right one is the reference letter for letter."""
        return uses[text] > 1 if seen is None else len(seen.hashes) < _BY_HEART and text in seen

    kept, drafted = [], 0
    for example, text in zip(examples, (str(caption).strip() for caption in captions), strict=True):
        is_reference = text in map(str.strip, example.captions)
        if name in example.drafted_by or (is_reference and example.drafted_by):
            drafted += 1
        else:
            drafted += is_reference and not is_formula(text)
            kept.append(example)
    if not kept or drafted > max(len(examples) / 2, 1):
        raise DataError(
            f"The references of {drafted:,} of the {len(examples):,} photos are {name}'s own captions, so it would be "
            "scored against itself. Score against captions that people wrote, or use --judge on the photos alone."
        )
    if len(kept) < len(examples):
        log.warning("Leaving out %d photos whose references are %s's own drafts.", len(examples) - len(kept), name)
    return kept
