"""What made a model say a word, and the figures of it."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import captioner
from captioner import explain
from captioner.explain import causes
from captioner.explain.attribution import word_log_probs
from captioner.models.setup import Setup, read_sentence
from tests.made_up import CAT, TRAP, shape_photo

RING, OTHERS = shape_photo("red", "ring"), [shape_photo(colour, "square") for colour in ("green", "blue")]


@pytest.fixture(params=["m2", "idefics3", "blip"])
def model(request, tiny_runs, tiny_captioner):
    return captioner.load(tiny_runs("m2")) if request.param == "m2" else tiny_captioner(request.param)[1]


def bits(model, photo, said, **options):
    return np.log2(model.score(photo, said, **options).probabilities)


def test_the_gain_is_against_the_mean_probability_with_other_photos(model):
    said = model.caption(RING, max_length=5)
    mean = np.mean([2 ** bits(model, other, said) for other in OTHERS], 0)
    found = explain.photo_gain(model, RING, said, OTHERS)
    np.testing.assert_allclose(found, bits(model, RING, said) - np.log2(mean), atol=0.02)


def test_things_gain_and_little_words_do_not_even_on_one_of_the_other_photos():
    article, cat = explain.photo_gain(captioner.load("enhanced"), CAT, "a cat")
    assert abs(article) < 1 and cat > np.log2(len(causes.OTHER_PHOTOS))


def test_a_heads_effect_is_what_switching_it_off_does(model, monkeypatch):
    said = model.caption(RING, max_length=5)
    found, at = explain.head_effects(model, RING, said, len(said.words) - 1), len(said.words) - 1
    fall = bits(model, RING, said) - bits(model, RING, said, without_heads=[(1, 2)])
    assert found.measured.all() and found.effects[1, 2] == pytest.approx(fall[at], abs=0.01)
    monkeypatch.setattr(causes, "_MOST_EXACT", 1)
    monkeypatch.setattr(causes, "_CHECKED", 1)
    estimate, setup = explain.head_effects(model, RING, said, at), Setup.to_read(model, model.encode(RING), said)
    tokens, kept = read_sentence(said, model.vocabulary)[1][:-1], torch.ones(2, *model.decoder.heads)
    np.testing.assert_allclose(estimate.effects[estimate.measured], found.effects[estimate.measured], atol=1e-3)
    head = tuple(np.argwhere(~estimate.measured)[-1].tolist())
    kept[:, *head] = torch.tensor([1.01, 0.99])
    more, less = (word_log_probs(model, setup, [setup.features], tokens, kept_heads=own)[0, -1] for own in kept)
    slope = (more - less).item() / 0.02 / np.log(2)
    assert estimate.measured.sum() == 1 and estimate.effects[head] == pytest.approx(slope, rel=0.05, abs=0.005)


def test_the_contrast_is_the_difference_of_two_attributions(tiny_model):
    red, green = (explain.integrated_gradients(tiny_model, RING, f"a {word} ring").maps[1] for word in ("red", "green"))
    found = explain.contrast(tiny_model, RING, "a red ring", 1, "Green")
    np.testing.assert_allclose(found, red - green, atol=1e-3)
    assert found.sum() > 0


def test_neither_word_of_a_contrast_pays_for_punctuation(tiny_captioner):
    model = tiny_captioner("idefics3")[1]
    bare = explain.contrast(model, RING, "a dog", 1, "catfish", 4)
    for sentence, rival in (("a dog.", "catfish"), ("a dog", "catfish,")):
        np.testing.assert_allclose(explain.contrast(model, RING, sentence, 1, rival, 4), bare, atol=1e-4)


def test_a_rival_may_have_several_tokens(tiny_captioner):
    model = tiny_captioner("idefics3")[1]
    one, other = (explain.integrated_gradients(model, RING, f"a {word}", 4).maps[1] for word in ("dog", "catfish"))
    np.testing.assert_allclose(explain.contrast(model, RING, "a dog on a mat", 1, "catfish", 4), one - other, atol=1e-2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: explain.contrast(model, RING, "a red ring", 3, "green"), "from 0 to 2, not 3"),
        (lambda model: explain.contrast(model, RING, "a red ring", 1, "zzyzx"), "does not know the word “zzyzx”"),
        (lambda model: explain.contrast(model, RING, "a red ring", 1, "?"), "must be a word"),
        (lambda model: explain.head_effects(model, RING, "a red ring", 1), "Only a Transformer"),
        (lambda model: explain.photo_gain(model, RING, "a red ring", []), "one photo or more"),
        (lambda model: explain.search_tree(model, RING).export("png"), "pdf or svg, not as “png”"),
    ],
)
def test_a_wrong_question_is_named(tiny_model, call, message):
    with pytest.raises(captioner.OptionError, match=message):
        call(tiny_model)


def test_figures_keep_their_words_as_text(tiny_model, tiny_captioner, tmp_path):
    said = tiny_captioner("idefics3")[1].score(RING, f"$red_$ {TRAP}")
    gradients = explain.integrated_gradients(tiny_model, RING, "a red ring", 2)
    for shown, word in ((said, "$red_$"), (gradients, "ring"), (explain.search_tree(tiny_model, RING), "ring")):
        for kind in ("svg", "pdf"):
            shown.save(tmp_path / f"figure.{kind}")
        texts = [node.text for node in ElementTree.parse(tmp_path / "figure.svg").findall(".//{*}text")]
        assert any(text.startswith(f"{word} ") for text in texts)
        assert re.match(rb"%PDF.*/ToUnicode", (tmp_path / "figure.pdf").read_bytes(), re.DOTALL)
