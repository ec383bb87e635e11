"""Gender errors (Hendricks et al. 2018). They compare words with the references' words, and know nobody's gender."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from captioner.language.metrics import Counts
from training.data import Example
from training.evaluation.chair import ANIMALS
from training.evaluation.objects import clauses, names_of

TITLES = {
    "women_as_men": "Women by the references, called men",
    "men_as_women": "Men by the references, called women",
    "ungendered": "  either, called neither",
}
# These lists are model-labelled.
_WORDS = {
    "women": "woman lady girl female mother mom wife bride daughter sister grandmother businesswoman policewoman",
    "men": "man guy boy male gentleman father dad husband groom son brother grandfather businessman policeman",
}
_GENDERS = {form: gender for gender, words in _WORDS.items() for word in words.split() for form in names_of(word)}
_ANIMALS = {form for animal in (*ANIMALS, "lion", "duck", "deer") for form in names_of(animal)}


def genders_in(texts: Iterable[str]) -> set[str]:
    """Of "women" and "men". A “mother elephant” is neither."""
    pairs = (pair for text in texts for words in clauses(text) for pair in itertools.pairwise([*words, ""]))
    return {_GENDERS[word] for word, following in pairs if word in _GENDERS and following not in _ANIMALS}


def gender_counts(captions: Sequence[str], examples: Sequence[Example]) -> Counts:
    """Of the photos whose references speak of one gender alone. A caption errs if it speaks of the other alone."""
    counts = {name: np.zeros((len(examples), 2), int) for name in TITLES}
    for at, (caption, example) in enumerate(zip(captions, examples, strict=True)):
        if len(true := genders_in(example.captions)) == 1:
            said = genders_in([caption])
            counts["women_as_men" if "women" in true else "men_as_women"][at] = bool(said) and not said & true, 1
            counts["ungendered"][at] = not said, 1
    return counts
