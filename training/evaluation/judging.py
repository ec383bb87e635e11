"""The judge's view of a set of captions, and where there are boxes, how right its doubts are."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from captioner.explain.judging import Judge
from captioner.language.metrics import Counts
from training.data import Example
from training.evaluation.objects import absent_objects, categories_of, objects_in
from training.features.photos import PhotoFeatures
from training.processes import progress_bar

TITLES = {
    "judge": "Judge: fit to the photo, not ×100",
    "doubted": "Judge: captions with a doubted word",
    "doubt_precision": "  doubted objects that are indeed absent",
    "doubt_recall": "  absent objects that are doubted",
}


def judge_counts(judge: Judge, photos: PhotoFeatures, captions: Sequence[str], examples: Sequence[Example]) -> Counts:
    """A numerator and a denominator for each photo. `photos` has the judge's features of the examples."""
    counts, categories = {name: np.zeros((len(examples), 2)) for name in TITLES}, categories_of(examples)
    with progress_bar("Judging", len(examples), "photo") as progress:
        for at, (caption, example) in enumerate(zip(captions, examples, strict=True)):
            verdict = judge.verdict(judge.pooled(*photos.features([example.photo])), caption)
            counts["judge"][at] = verdict.score / 100, 1  # Every score is multiplied by 100.
            counts["doubted"][at] = bool(verdict.doubted), 1
            if example.boxes:
                named = objects_in(caption, categories)
                absent = absent_objects(named, example)
                doubted = {category for noun in verdict.doubted for category in objects_in(noun, named)}
                counts["doubt_precision"][at] = len(doubted & absent), len(doubted)
                counts["doubt_recall"][at] = len(doubted & absent), len(absent)
            progress.update()
    return counts


def doubted_words(
    judge: Judge, photos: PhotoFeatures, captions: Sequence[str], examples: Sequence[Example]
) -> dict[Path, list[str]]:
    pairs = zip(captions, (example.photo for example in examples), strict=True)
    return {photo: judge.doubted(judge.pooled(*photos.features([photo])), caption) for caption, photo in pairs}
