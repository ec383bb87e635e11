import random

import numpy as np
import pytest
from nltk.translate.bleu_score import corpus_bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from captioner import Caption
from captioner.language.metrics import benchmark_tokens, repeats_a_phrase
from tests import made_up
from training.data import Box
from training.evaluation.grounding import grounding_counts, named_objects


@pytest.mark.parametrize("lengths", [(4, 7), (8, 14)])  # with and without the brevity penalty
def test_scores_equal_the_reference_implementations(lengths):
    draw = random.Random(0)

    def sentence(shortest, longest):
        return " ".join(draw.choices(["a", "dog", "on", "red"], k=draw.randint(shortest, longest)))

    captions = [sentence(*lengths) for _ in range(40)]
    references = [[sentence(6, 12) for _ in range(draw.randint(1, 5))] for _ in captions]
    scores = made_up.corpus_scores(captions, references)

    said, truths = [c.split() for c in captions], [[r.split() for r in group] for group in references]
    for order in (1, 2, 3, 4):
        assert scores[f"bleu_{order}"] == pytest.approx(100 * corpus_bleu(truths, said, [1 / order] * order))
    pairs = dict(enumerate(references)), {index: [caption] for index, caption in enumerate(captions)}
    assert scores["cider"] == pytest.approx(100 * Cider().compute_score(*pairs)[0])
    assert scores["rouge_l"] == pytest.approx(100 * Rouge().compute_score(*pairs)[0])


def test_benchmark_tokens():
    tokens = benchmark_tokens("A man's close-up isn't black/white, at 3:30.")
    assert " ".join(tokens) == "a man 's close-up is n't black/white at 3:30"


@pytest.mark.parametrize(
    ("text", "repeats"),
    [("a toilet and a toilet", True), ("a a dog", True), ("white and white", True), ("a man and a dog", False)],
)
def test_repeats(text, repeats):
    assert repeats_a_phrase(text.split()) == repeats


@pytest.mark.parametrize(
    ("text", "categories", "positions"),
    [
        ("two men with dogs near buses", ["person", "dog", "bus"], [1, 3, 5]),
        ("a man with a dog", ["dog"], [4]),
        ("a hot dog and teddy bears", ["dog", "bear"], []),
        ("a hot dog and teddy bears", ["hot dog", "teddy bear"], [2, 5]),
        ("a fire hydrant and a sign", ["fire hydrant", "stop sign"], [2]),
    ],
)
def test_which_words_name_a_boxed_object(text, categories, positions):
    boxes = [Box(category, 0, 0, 1, 1) for category in categories]
    assert [position for position, _ in named_objects(text.split(), boxes)] == positions


def test_the_attention_score_counts_peaks_in_boxes():
    attention = np.zeros((3, 2, 4), np.float32)
    attention[0, 0, 3] = attention[1, 0, 3] = attention[2, 1, 0] = 1  # top right, top right, bottom left
    caption = Caption(["cat", "dog", "bird"], 0, np.ones(3), attention, None)
    boxes = [Box("cat", 0.8, 0, 1, 0.4), Box("dog", 0.4, 0.4, 0.6, 0.6), Box("bird", 0, 0.6, 0.2, 1)]
    counts = {name: rows.tolist() for name, rows in grounding_counts([caption, caption], [boxes, []]).items()}
    assert counts["attention_in_box"] == [[2, 3], [0, 0]]
    assert counts["mean_map_in_box"] == counts["centre_in_box"] == [[1, 3], [0, 0]]
