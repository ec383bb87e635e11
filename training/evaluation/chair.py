"""CHAIR as papers report it (Rohrbach et al. 2018), and beside it how much a caption says."""

import functools
from collections.abc import Sequence

import numpy as np

from captioner.language.metrics import Counts
from captioner.language.text import tokenize
from training.data import Example
from training.evaluation.objects import categories_of, clauses, is_colour, names_of

TITLES = {
    "chair_s": "CHAIRs: captions with an absent object",
    "chair_i": "CHAIRi: mentions of absent objects",
    "object_recall": "  the photo's objects that are named",
    "length": "  words in a caption, not ×100",
}
ANIMALS = "bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra"
# Where CHAIR's own code reads a word otherwise than `hallucinated` does. These lists are model-labelled.
_MORE = {
    "airplane": "biplane, seaplane",
    "bird": "turkey, owl, hawk, eagle, falcon, crow, sparrow, robin, finch, swan, gull, heron, "
    "pelican, flamingo, ostrich, peacock, parakeet, cockatoo, hummingbird",
    "boat": "vessel, lifeboat, yacht, canoe, kayak, ferry, barge, rowboat, motorboat, speedboat, watercraft",
    "bowl": "container",
    "bus": "minibus, trolley",
    "cake": "cupcake",
    "car": "automobile, taxi, cab, van, minivan, suv, sedan, jeep, limo",
    "cat": "kitty, feline, tabby",
    "cell phone": "telephone, iphone, mobile phone",
    "chair": "seat, stool",
    "couch": "loveseat, recliner, futon",
    "cow": "ox, oxen, calves, buffalo, bison",
    "dining table": "desk",
    "dog": "pup, canine, retriever, terrier, poodle, bulldog, beagle, collie, husky, labrador, pug, chihuahua, hound",
    "donut": "bagel",
    "handbag": "purse, wallet, briefcase",
    "horse": "foal, colt, mare, stallion, equine",
    "laptop": "computer, notebook",
    "motorcycle": "moped",
    "oven": "stovetop",
    "person": "baby, teenager, adult, male, female, mother, father, son, daughter, bride, groom, "
    "passenger, rider, driver, biker, pitcher, skater, worker, student, chef, baker, doctor, officer, policeman, "
    "soldier, cowboy, traveler, drinker",
    "potted plant": "houseplant",
    "refrigerator": "freezer",
    "sandwich": "burger, hamburger, cheeseburger, sub",
    "sheep": "goat, ram, ewe",
    "toilet": "urinal",
    "traffic light": "traffic signal, street light, streetlight",
    "train": "locomotive",
    "truck": "pickup, firetruck, lorry",
    "tv": "monitor",
}
_UNCOUNTED = "surfer", "bat", "glove", "mitt", "mug", "plant", "meter"
_PAIRS = {  # They count once.
    **{f"{age} {animal}": animal for age in ("baby", "adult") for animal in ANIMALS},
    **{f"{age} animal": None for age in ("baby", "adult")},
    "passenger jet": "airplane",
    "passenger train": "train",
    "laptop computer": "laptop",
    "toilet seat": "toilet",
    "seat cover": None,
    "motor bike": "motorcycle",
    "bow tie": "tie",
    "train track": None,
}


def mentions(text: str, categories: frozenset[str]) -> list[str]:
    """The category of each word or pair of words that names one, in order and with repeats."""
    names, objects = _by_name(categories), []
    for words in clauses(text):
        at = 0
        while at < len(words):
            is_pair = at + 1 < len(words) and (pair := " ".join(words[at : at + 2])) in names
            category = names.get(pair if is_pair else words[at])
            objects += [category] if category and not is_colour(words, at) else []
            at += 1 + is_pair
    return objects


def chair_counts(captions: Sequence[str], examples: Sequence[Example]) -> Counts:
    """A photo's objects are those of its boxes and its references. One without boxes counts only toward the length."""
    counts, categories = {name: np.zeros((len(examples), 2)) for name in TITLES}, frozenset(categories_of(examples))
    for at, (caption, example) in enumerate(zip(captions, examples, strict=True)):
        counts["length"][at] = len(tokenize(caption)) / 100, 1  # Every score is multiplied by 100.
        if example.boxes:
            present = {box.category for box in example.boxes}
            present.update(*(mentions(reference, categories) for reference in example.captions))
            said = mentions(caption, categories)
            absent = sum(category not in present for category in said)
            counts["chair_s"][at], counts["chair_i"][at] = (absent > 0, 1), (absent, len(said))
            counts["object_recall"][at] = len(present.intersection(said)), len(present)
    return counts


@functools.cache
def _by_name(categories: frozenset[str]) -> dict[str, str | None]:
    names = {name: category for category in sorted(categories) for name in names_of(category, _MORE.get(category, ""))}
    pairs = {
        name: category
        for pair, category in _PAIRS.items()
        for name in names_of(pair)
        if category is None or category in categories
    }
    uncounted = dict.fromkeys(name for word in _UNCOUNTED for name in names_of(word))
    return (
        names | uncounted | pairs | {name: category for category in categories for name in (category, f"{category}s")}
    )
