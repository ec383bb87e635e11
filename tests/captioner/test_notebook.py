import html
from xml.etree import ElementTree

import numpy as np
import pytest
from bs4 import BeautifulSoup

import captioner
from captioner import explain
from captioner.language.vocabulary import Vocabulary
from captioner.output import fonts
from tests.made_up import TRAP, shape_photo

PHOTO = shape_photo("red", "ring")


@pytest.fixture
def trapped(tiny_model, monkeypatch):
    """The model, which says markup in place of "ring"."""
    words = [TRAP if word == "ring" else word for word in tiny_model.vocabulary.words]
    monkeypatch.setattr(tiny_model, "vocabulary", Vocabulary(words))
    return tiny_model


def shown(result, said):
    page = BeautifulSoup(result._repr_html_(), "html.parser")
    assert TRAP in said and all(word in page.text for word in said)
    return page


@pytest.mark.parametrize(
    ("make", "pictures"),
    [
        (lambda model: explain.search_tree(model, PHOTO), lambda words: 0),
        (lambda model: explain.integrated_gradients(model, PHOTO, model.caption(PHOTO), 2), len),
        (lambda model: explain.occlusion(model, PHOTO, model.caption(PHOTO)), len),
    ],
)
def test_a_result_shows_the_figure_that_it_saves_and_its_words_as_text(make, pictures, trapped):
    result, said = make(trapped), trapped.caption(PHOTO).words
    page, saved = shown(result, said), ElementTree.fromstring(result.export("svg"))
    assert [node.text for node in page.svg("text")] == [node.text for node in saved.findall(".//{*}text")]
    assert [image["xlink:href"][:14] for image in page("image")] == ["data:image/png"] * pictures(said)
    assert not page("img")


def test_an_album_shows_its_photos_and_its_words_as_text(trapped):
    (album := captioner.Album(trapped)).add(PHOTO, "<i>.png")
    page = shown(album, trapped.caption(PHOTO).words)
    assert [image["src"][:15] for image in page("img")] == ["data:image/jpeg"]


def test_without_a_font_a_figure_gives_way_to_its_words_and_the_reason(monkeypatch):
    dejavu = fonts._files()[0]
    monkeypatch.setattr(fonts, "_files", lambda: [dejavu])
    words = [f"狗{TRAP}"]
    page = explain.Attribution(words, np.ones((1, 2, 2), np.float32))._repr_html_()
    assert "Noto Sans CJK" in page and html.escape(words[0]) in page and "<img" not in page
