import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import captioner
from captioner.encoders import EncoderConfig
from captioner.language.text import tokenize
from tests.made_up import COLOURS, encoded, shape_photo

PHOTO = shape_photo("blue", "square")


def test_a_path_bytes_an_image_and_features_give_the_same(tiny_model, tmp_path):
    PHOTO.save(tmp_path / "photo.png")
    forms = [tmp_path / "photo.png", str(tmp_path / "photo.png"), encoded(PHOTO, "PNG"), tiny_model.encode(PHOTO)]
    for form in forms:
        assert tiny_model.caption(form).to_dict() == tiny_model.caption(PHOTO).to_dict()


def test_a_caption_has_one_map_per_word(tiny_model):
    result = tiny_model.caption(PHOTO)
    assert result.text == " ".join(result.words) == str(result)
    assert result.attention.shape == (len(result.words), 7, 7)
    np.testing.assert_allclose(result.attention.sum((1, 2)), 1, atol=1e-5)
    assert result.probabilities.shape == result.gates.shape == (len(result.words),)
    assert not result.cut_off


def test_a_caption_without_an_end_is_marked(tiny_model):
    result = tiny_model.caption(PHOTO, 1, max_length=2)
    assert (result.text, result.cut_off, len(result.attention)) == ("a blue", True, 2)


def test_scoring_a_models_own_caption_gives_it_back(tiny_model):
    result = tiny_model.caption(PHOTO, beam_width=5)
    scored = tiny_model.score(PHOTO, result.text.upper() + "!")
    assert scored.words == result.words
    assert scored.log_prob == pytest.approx(result.log_prob, abs=1e-4)
    np.testing.assert_allclose(scored.attention, result.attention, atol=1e-5)


def test_a_false_sentence_scores_lower_and_keeps_its_words(tiny_model):
    true, false = (tiny_model.score(PHOTO, f"a {colour} square on white") for colour in ("blue", "mauve"))
    assert false.words[1] == "mauve"
    assert false.log_prob < true.log_prob - 1


def test_many_photos_come_back_in_order(tiny_model):
    features = [tiny_model.encode(shape_photo(colour, "square")) for colour in COLOURS]
    assert [result.words[1] for result in tiny_model.caption_many(iter(features * 12))] == list(COLOURS) * 12
    assert tiny_model.caption_many([]) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.score(PHOTO, " ?! "), "1 to 599 words"),
        (lambda model: model.score(PHOTO, "a " * 600), "it has 600"),
        (lambda model: model.caption_many("photo.jpg"), "list of photos"),
        (lambda model: model.caption(PHOTO, beam_width=0), "beam width"),
        (lambda model: model.caption(captioner.Features(EncoderConfig("other"), None)), "another encoder"),
        (lambda model: captioner.load("enhanced", device="abacus"), "abacus"),
    ],
)
def test_misuse_is_named(tiny_model, call, message):
    with pytest.raises(captioner.CaptionerError, match=message):
        call(tiny_model)


def test_tokenizer():
    assert tokenize("A man’s close-up,\r\nof 2 CAFÉS... <b>") == ["a", "man's", "close-up", "of", "2", "cafés", "b"]


@given(st.text())
def test_tokens_hold_no_space_and_are_no_special_token(text):
    assert all(word and " " not in word and "<" not in word for word in tokenize(text))
