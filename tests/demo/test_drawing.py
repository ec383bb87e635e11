"""The page's own geometry and alignment, called in the browser."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from captioner.output.outline import half_level


@pytest.fixture(scope="module")
def page(browser, address):
    with browser.new_page() as page:
        page.goto(f"{address}page/setup")
        yield page


def outline(page, weights):
    return page.evaluate(
        """async (map) => {
          const { bicubic, halfLevel } = await import("./static/parts/field.js");
          const { contours } = await import("./static/parts/contour.js");
          const field = bicubic(map);
          return [[...field], halfLevel(field), contours(field, halfLevel(field))];
        }""",
        weights.tolist(),
    )


@pytest.mark.parametrize("shape", [(7, 7), (14, 14), (3, 8)])
def test_the_outline_holds_half_of_the_bicubic_map(page, shape):
    for sharpness in (0.1, 0.5, 3):
        weights = np.random.default_rng(0).dirichlet(np.full(np.prod(shape), sharpness)).reshape(shape)
        field, level, lines = outline(page, weights)
        field = np.reshape(field, (112, 112))
        expected = np.asarray(Image.fromarray(weights.astype(np.float32)).resize((112, 112), Image.BICUBIC)).clip(0)
        np.testing.assert_allclose(field, expected, atol=1e-6)
        assert level == pytest.approx(half_level(expected), rel=1e-3)
        inside = np.zeros((1120, 1120), bool)
        for line in lines:  # A line within another is a hole.
            ImageDraw.Draw(drawn := Image.new("1", (1120, 1120))).polygon([(1120 * x, 1120 * y) for x, y in line], 1)
            inside ^= np.asarray(drawn)
        assert field[inside[5::10, 5::10]].sum() / field.sum() == pytest.approx(0.5, abs=0.03)


def test_flat_attention_outlines_the_whole_photo_and_none_outlines_nothing(page):
    (line,) = outline(page, np.full((7, 7), 1 / 49))[2]
    assert np.min(line) < 0.01 and np.max(line) > 0.99
    assert outline(page, np.zeros((7, 7)))[2] == []


@pytest.mark.parametrize(
    ("left", "right", "played"),
    [
        ("a dog on grass", "a big Dog, running", "a/a a/big dog/Dog, on/running grass/running"),
        ("a horse a a", "a a a horse", "a/a a/a a/a horse/horse a/horse a/horse"),
        ("two cats", "dogs", "two/dogs cats/dogs"),
    ],
)
def test_captions_in_step_say_each_word_in_order(page, left, right, played):
    captions = [left.split(), right.split()]
    steps = page.evaluate("async (words) => (await import('./static/parts/alignment.js')).inStep(words)", captions)
    assert steps[0] == [-1, -1]
    assert " ".join(f"{captions[0][i]}/{captions[1][j]}" for i, j in steps[1:]) == played
