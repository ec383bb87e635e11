"""Exercise 3: BLEU's clipped precision, and a false caption that BLEU likes."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from captioner.language.metrics import benchmark_tokens, bleu_counts, bleu_scores
from training.evaluation.objects import categories_of, objects_in
from training.lab.checks.answers import WrongAnswer, call, passed

_GOOD_BLEU = 80
# Each is a caption, its references, n, and a question for whoever gets this one wrong and those before it right.
_CASES = (
    ("a dog runs fast", ["a dog sits on the grass"], 1, "Do you take every n-gram, and divide by their number?"),
    ("a dog runs fast", ["a cat sits", "the dog runs"], 1, "Do you look in every reference?"),
    ("the the the the", ["the dog runs"], 1, "How often may a repeated word count, and out of how many?"),
    ("a dog and a cat", ["a dog with a ball"], 1, "May a word count twice, if a reference has it twice?"),
    ("a a a a", ["a dog", "a cat and a bird"], 1, "Do the references add up their counts?"),
    ("a dog runs fast", ["a dog sits", "she runs fast"], 2, "How many pairs do four words have, and which are they?"),
    ("runs dog a", ["a dog runs"], 2, "Does the order within an n-gram matter?"),
    ("on a mat on a mat", ["a cat on a mat"], 3, "Are longer n-grams clipped too?"),
    ("a dog", ["a dog runs"], 3, "What was asked for where a caption has no n-gram?"),
)


def clipped_precision(precision: Callable[[list[str], list[list[str]], int], Any]) -> None:
    for caption, sentences, order, question in _CASES:
        words, references = caption.split(), [sentence.split() for sentence in sentences]
        matched, total = bleu_counts(words, references)[[order - 1, order + 3]]
        answer = call(precision, words, references, order)
        if not isinstance(answer, Real) or not math.isclose(answer, matched / max(total, 1), abs_tol=1e-6):
            raise WrongAnswer(
                f"For “{caption}” against {sentences} with n = {order}, you return {answer!r:.20}, which is wrong. "
                f"{question}"
            )
    passed(f"your precision matches ours in {len(_CASES)} cases.")


def bad_caption(caption: str, references: Sequence[str]) -> None:
    """It counts as false if it names one of COCO's 80 objects that no reference has."""
    if not isinstance(caption, str) or not (words := benchmark_tokens(caption)):
        raise WrongAnswer("There is no caption yet. Write it as a text, in quotation marks.")
    named = objects_in(caption, categories_of([]))
    if not (absent := named.difference(*(objects_in(reference, named) for reference in references))):
        raise WrongAnswer(
            "The check finds nothing false in it. It knows only COCO's 80 objects, such as dog, car or pizza."
        )
    score = 100 * bleu_scores(bleu_counts(words, list(map(benchmark_tokens, references))))[-1]
    if score < _GOOD_BLEU:
        raise WrongAnswer(
            f"It is false, but its BLEU-4 is {score:.1f}, and it needs {_GOOD_BLEU}. How many n-grams does each false "
            "word spoil? A caption that is shorter than the references loses points too."
        )
    passed(f"the photo has no {min(absent)}, and yet BLEU-4 is {score:.1f}.")
