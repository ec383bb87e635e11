"""Which objects a caption names, and how many of those are not in the photo."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from captioner.language.text import tokenize
from training.data import Example

_COCO_CATEGORIES = (
    "airplane, apple, backpack, banana, baseball bat, baseball glove, bear, bed, bench, bicycle, bird, boat, book, "
    "bottle, bowl, broccoli, bus, cake, car, carrot, cat, cell phone, chair, clock, couch, cow, cup, dining table, "
    "dog, donut, elephant, fire hydrant, fork, frisbee, giraffe, hair drier, handbag, horse, hot dog, keyboard, kite, "
    "knife, laptop, microwave, motorcycle, mouse, orange, oven, parking meter, person, pizza, potted plant, "
    "refrigerator, remote, sandwich, scissors, sheep, sink, skateboard, skis, snowboard, spoon, sports ball, "
    "stop sign, suitcase, surfboard, teddy bear, tennis racket, tie, toaster, toilet, toothbrush, traffic light, "
    "train, truck, tv, umbrella, vase, wine glass, zebra"
)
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
    "motorcycle": "motorbike, scooter",
    "oven": "stove",
    "parking meter": "meter",
    "person": "people, man, woman, boy, girl, child, children, kid, lady, guy, player, skier, "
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
# Words after which a category's name describes something else, as in "train station".
_NOT_THE_OBJECT = {"station", "stop", "track", "tracks", "platform", "rack", "lift", "slope", "poles", "paper"}
_PARTS = ("toilet bowl", "microwave oven", "toaster oven")  # The first word has named the object already.
# "orange" is taken for the colour, unless it ends the caption or one of these follows.
_AFTER_THE_FRUIT = {"on", "in", "with", "sitting", "is", "are", "next", "slices"}


def named_categories(words: Sequence[str], categories: Iterable[str]) -> Iterator[tuple[int, set[str]]]:
    """Each word that names any of the categories, by position. A name of two words counts once, at its last."""
    for position, word in enumerate(words):
        pair = " ".join(words[max(position - 1, 0) : position + 1])
        said = {pair} if pair.removesuffix("s") in _COMPOUNDS else {word, pair}
        if named := {category for category in categories if said & names_of(category)}:
            yield position, named


def hallucination_counts(captions: Sequence[str], examples: Sequence[Example]) -> NDArray[np.int64]:
    """For each photo with boxes: the objects named that no box and no reference has, and all objects named.

    Unlike in chair.py, a category counts once per caption, and “train station” names no train.
    """
    counts, categories = np.zeros((len(examples), 2), np.int64), categories_of(examples)
    for photo, (caption, example) in enumerate(zip(captions, examples, strict=True)):
        if example.boxes:
            named = objects_in(caption, categories)
            counts[photo] = len(absent_objects(named, example)), len(named)
    return counts


def categories_of(examples: Sequence[Example]) -> set[str]:
    """COCO's, or the data's own."""
    boxed, coco = {box.category for example in examples for box in example.boxes}, set(_COCO_CATEGORIES.split(", "))
    return coco if boxed <= coco else boxed


def absent_objects(named: set[str], example: Example) -> set[str]:
    absent = named - {box.category for box in example.boxes}
    return absent.difference(*(objects_in(reference, absent) for reference in example.captions))


def objects_in(sentence: str, categories: set[str]) -> set[str]:
    objects = set[str]()
    for words in clauses(sentence):
        for position, named in named_categories(words, categories):
            following = words[position + 1] if position + 1 < len(words) else None
            part = " ".join(words[max(position - 1, 0) : position + 1]) in _PARTS
            if following not in _NOT_THE_OBJECT and not is_colour(words, position) and not part:
                objects |= named
    return objects


def clauses(text: str) -> list[list[str]]:
    """Its words between punctuation marks, so that “hot. Dogs” is no hot dog. “dog's” is “dog”."""
    return [[word.removesuffix("'s") for word in tokenize(part)] for part in re.split(r"[.,!?;:\n]", text)]


def is_colour(words: Sequence[str], position: int) -> bool:
    return words[position] == "orange" and not set(words[position + 1 : position + 2]) <= _AFTER_THE_FRUIT


@functools.cache
def names_of(category: str, more: str = "") -> set[str]:
    singular = [category, *filter(None, f"{_SYNONYMS.get(category, '')}, {more}".split(", "))]
    return {*singular, *map(_plural, singular)}


def _plural(name: str) -> str:
    for ending, plural in (("(?<![aeiou])y", "ies"), ("man", "men"), ("ife", "ives"), ("(?<=[sx])|(?<=[cs]h)", "es")):
        if (changed := re.sub(f"(?:{ending})$", plural, name)) != name:
            return changed
    return f"{name}s"
