"""Does attention mean something? For each word that names a boxed object, see whether its peak is in the box."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from captioner.caption import Caption
from captioner.language.metrics import Counts
from captioner.language.text import plain_word
from training.data import Box
from training.evaluation.objects import named_categories

_POINTS = ("attention_in_box", "mean_map_in_box", "centre_in_box")


def named_objects(words: Sequence[str], boxes: Sequence[Box]) -> Iterator[tuple[int, list[Box]]]:
    """Each word that names an object in `boxes`, as its position and that object's boxes."""
    for position, categories in named_categories(list(map(plain_word, words)), {box.category for box in boxes}):
        yield position, [box for box in boxes if box.category in categories]


def grounding_counts(captions: Sequence[Caption], boxes: Sequence[Sequence[Box]]) -> Counts:
    """Hits and words for each photo. Two controls ignore the word: the peak of the mean map, and the centre."""
    counts = np.zeros((len(_POINTS), len(captions), 2), int)
    for photo, (caption, photo_boxes) in enumerate(zip(captions, boxes, strict=True)):
        if caption.attention is None:
            continue
        for position, named in named_objects(caption.words, photo_boxes):
            points = peak(caption.attention[position]), peak(caption.attention.mean(0)), (0.5, 0.5)
            counts[:, photo] += [(any(box.holds(*point) for box in named), 1) for point in points]
    return dict(zip(_POINTS, counts, strict=True))


def peak(attention: NDArray[np.float32]) -> tuple[float, float]:
    """The centre of the strongest cell, in fractions of the photo's width and height."""
    rows, columns = attention.shape
    row, column = divmod(int(attention.argmax()), columns)
    return (column + 0.5) / columns, (row + 0.5) / rows
