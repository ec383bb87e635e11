import pytest

from training.data import Example
from training.data.cleaning import in_sentence_case, typical_captions


def test_the_captions_that_agree_are_kept_in_their_order():
    zebra = "He misses his mother.", "A zebra in the grass.", "A stripy horse.", "a zebra grazing in the grass"
    examples = [Example(0, None, zebra), Example(1, None, ("A red bus.", "Lunch!")), Example(2, None, ("A cat.",))]
    assert [example.captions for example in typical_captions(examples, 2)] == [
        (zebra[1], zebra[3]),
        ("A red bus.", "Lunch!"),
        ("A cat.",),
    ]


@pytest.mark.parametrize(
    ("written", "learned"),
    [
        ("a TV in Paris", "A TV in Paris."),
        ("<start> a dog . <end>", "A dog."),
        ("A MAN ON A BIKE..", "A man on a bike."),
        ("two cats,", "Two cats."),
        ("Look out!", "Look out!"),
    ],
)
def test_sentence_case(written, learned):
    assert in_sentence_case([Example(0, None, (written,))])[0].captions == (learned,)
