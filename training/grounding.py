"""Does attention mean something? For each word that names a boxed object, see whether its peak is in the box."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from captioner.caption import Caption
from training.data import Box

# Other words for COCO's categories. This list is model-labelled. A category's own name and regular plurals
# count without being listed.
_SYNONYMS = {
    "airplane": "plane, jet, airliner, jetliner, aircraft",
    "baseball bat": "bat",
    "baseball glove": "glove, mitt",
    "bicycle": "bike",
    "bird": "duck, goose, geese, parrot, pigeon, seagull",
    "boat": "ship, sailboat",
    "cat": "kitten",
    "cell phone": "phone, cellphone, smartphone",
    "couch": "sofa",
    "cow": "cattle, bull, calf",
    "cup": "mug",
    "dining table": "table",
    "dog": "puppy",
    "donut": "doughnut",
    "fire hydrant": "hydrant",
    "horse": "pony",
    "hot dog": "hotdog",
    "knife": "knives",
    "motorcycle": "motorbike, scooter",
    "oven": "stove",
    "parking meter": "meter",
    "person": "people, man, men, woman, women, boy, girl, child, children, kid, lady, ladies, guy, player, skier, "
    "surfer, skateboarder, snowboarder",
    "potted plant": "plant",
    "refrigerator": "fridge",
    "sheep": "lamb",
    "skis": "ski",
    "sports ball": "ball",
    "suitcase": "luggage",
    "tennis racket": "racket, racquet",
    "traffic light": "stoplight",
    "tv": "television",
}
# These end in another category's name, and do not name that one.
_COMPOUNDS = ("hot dog", "teddy bear")


def named_objects(words: Sequence[str], boxes: Sequence[Box]) -> Iterator[tuple[int, list[Box]]]:
    """Each word that names an object in `boxes`, as its position and that object's boxes.

    A name of two words counts once, at its last word.
    """
    names = {box.category: _names(box.category) for box in boxes}
    for position, word in enumerate(words):
        pair = " ".join(words[max(position - 1, 0) : position + 1])
        said = {pair} if pair.removesuffix("s") in _COMPOUNDS else {word, pair}
        if named := [box for box in boxes if said & names[box.category]]:
            yield position, named


def grounding_metrics(captions: Sequence[Caption], boxes: Sequence[Sequence[Box]]) -> dict[str, float]:
    """The share ×100 of such words whose attention peaks in a box. Empty if no word names a boxed object.

    Two controls ignore the word: the peak of the caption's mean map, and the photo's centre.
    """
    hits = []
    for caption, photo_boxes in zip(captions, boxes, strict=True):
        if caption.attention is None:
            continue
        for position, named in named_objects(caption.words, photo_boxes):
            points = _peak(caption.attention[position]), _peak(caption.attention.mean(0)), (0.5, 0.5)
            hits.append([any(box.holds(*point) for box in named) for point in points])
    if not hits:
        return {}
    peak, mean, centre = (100 * np.mean(hits, axis=0)).tolist()
    return {"attention_in_box": peak, "mean_map_in_box": mean, "centre_in_box": centre, "object_words": len(hits)}


def _peak(attention: NDArray[np.float32]) -> tuple[float, float]:
    """The centre of the strongest cell, in fractions of the photo's width and height."""
    rows, columns = attention.shape
    row, column = divmod(int(attention.argmax()), columns)
    return (column + 0.5) / columns, (row + 0.5) / rows


def _names(category: str) -> set[str]:
    singular = [category, *filter(None, _SYNONYMS.get(category, "").split(", "))]
    return {name + ending for name in singular for ending in ("", "s", "es")}
