"""The Learn tab: every number in it is the model's."""

import json
import re

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from captioner import explain
from demo.examples import EXAMPLES
from demo.tabs.learn import MOMENTS
from tests.made_up import CAT, shape_photo
from tests.running_app import choose, click, open_tab, part, pick, view, words

BIRD = EXAMPLES["kingfisher"].path
STEPS = ["seeing", "looking", "choosing", "searching", "learning", "decade"]


def numbers(texts):
    return [float(text.replace("−", "-").rstrip("%")) for text in texts]


def bars(page, name):
    return numbers(part(page, name).locator("i").evaluate_all("all => all.map((one) => one.dataset.value)"))


def test_the_arrow_keys_turn_through_steps_that_are_short_and_can_be_linked_to(visit):
    open_tab(page := visit(), "Learn")
    for at, step in enumerate(STEPS):
        slide = page.locator(f"[data-step={step}]")
        expect(slide.locator(".figure [data-phase=fresh]").first).to_be_visible()
        assert len(re.findall(r"[.?!](?: |$)", slide.locator(".slide-text > p").first.inner_text())) <= 3
        expect(slide.locator(".attempt")).to_have_count(1)
        assert (f"step={step}" in page.url) == bool(at)
        page.keyboard.press("ArrowRight" if at % 2 else "PageDown")
    page.keyboard.press("ArrowLeft")
    page.reload()
    expect(page.locator("[data-step=learning]")).to_be_visible()


def test_seeing_lights_the_cells_that_are_like_the_one_pointed_at(visit, studio):
    page, cells = visit("photo=cat&tab=learn"), studio.models["enhanced"].encode(CAT).cells.flatten(0, 1)
    (grid := view(page, "seeing").locator(".cells i")).nth(9).hover()
    expect(grid.nth(9)).to_have_text("1.00")
    np.testing.assert_allclose(numbers(grid.all_inner_texts()), torch.cosine_similarity(cells, cells[9:10]), atol=0.006)
    expect(view(page, "seeing")).to_contain_text("7×7 cells of 2,048 numbers")
    page.keyboard.press("ArrowDown")
    expect(grid.nth(10)).to_have_text("1.00")


def test_looking_shows_the_models_own_arithmetic(visit, studio):
    page, inside = visit("photo=cat&tab=learn&step=looking"), explain.look_inside(studio.models["enhanced"], CAT)
    scores, weights = (part(page, name).locator(".cells i") for name in ("cell-scores", "cell-weights"))
    for at in (0, 3):
        words(page, "looking").get_by_role("button").nth(at).click()
        attention = inside.caption.attention[at].ravel()
        np.testing.assert_allclose(torch.tensor(numbers(scores.all_inner_texts())).softmax(0), attention, rtol=0.11)
        np.testing.assert_allclose(bars(page, "context"), inside.contexts[at, :12], atol=0.006)
        gated = np.multiply(bars(page, "sum"), bars(page, "gate"))
        np.testing.assert_allclose(gated, inside.contexts[at, :12], atol=0.025)

    scores.nth(cell := int(attention.argmax())).hover()
    expect(weights.nth(cell)).to_have_class("marked")
    expect(part(page, "arithmetic")).to_have_count(0)
    scores.nth(cell).click()
    expect(part(page, "arithmetic")).to_contain_text(
        re.compile(f"Cell {cell + 1}'s share.* ≈ {100 * attention[cell]:.1f}%")
    )
    part(page, "gate").locator("i").nth(4).click()
    expect(part(page, "sum").locator("i").nth(4)).to_have_class("marked")
    expect(part(page, "arithmetic")).to_contain_text(f"≈ {inside.contexts[3, 4]:.3f}".replace("-", "−"))


def test_every_kind_of_model_shows_the_parts_that_it_has(visit):
    page = visit("photo=cat&tab=learn&step=looking")
    for name, said, parts in [
        ("shapes-model", "first 12 of", 5),
        ("tiny-nic", "no attention", 1),
        ("tiny-hard", "single cells", 2),
        ("tiny-m2", "side by side", 2),
        ("smolvlm", "no single context", 1),
    ]:
        pick(page, name)
        expect(words(page, "looking")).to_have_accessible_name(f"Caption by {name}")
        expect(view(page, "looking")).to_contain_text(said)
        expect(page.locator(".diagram .stage").filter(visible=True)).to_have_count(parts)
        for step in ("1 Seeing", "3 Choosing", "4 Searching", "2 Looking"):
            click(page, step)
            expect(page.locator(".slide [data-phase=fresh]").filter(visible=True)).to_have_count(1)


def test_choosing_tempers_in_the_browser_and_goes_on_from_a_word(visit, studio):
    page, model = visit("photo=kingfisher&tab=learn&step=choosing"), studio.models["enhanced"]
    inside = explain.look_inside(model, BIRD)
    place = inside.caption.words.index("bird")
    (_, first), *others = inside.rivals[place]
    figures = part(page, "candidates").locator(".bar")
    shares = "all => all.map((one) => +one.style.getPropertyValue('--share'))"
    expected = np.array([first, *(chance for _, chance in others)])
    np.testing.assert_allclose(figures.evaluate_all(shares)[:8], expected, rtol=0.005)

    page.context.set_offline(True)
    page.get_by_label("Temperature").filter(visible=True).fill("2")
    warm = np.array(figures.evaluate_all(shares))
    np.testing.assert_allclose(warm[:8] / warm[0], (expected / first) ** 0.5, rtol=0.005)
    assert warm.sum() == pytest.approx(1)
    page.context.set_offline(False)

    part(page, "candidates").get_by_role("button", name="yellow").click()
    steered = model.caption(BIRD, prefix=" ".join([*inside.caption.words[:place], "yellow"])).words
    expect(part(page, "so-far").get_by_role("button")).to_have_text([*steered[: place + 1], "?", *steered[place + 2 :]])
    part(page, "so-far").get_by_role("button").first.click()
    expect(figures.first.locator(".bar-label")).to_have_text(inside.rivals[0][0][0])


def test_searching_grows_the_real_tree_on_a_case_where_the_widths_differ(visit, studio):
    page, model = visit("photo=kingfisher&tab=learn&step=searching"), studio.models["enhanced"]
    greedy, wide = (model.caption(BIRD, width) for width in (1, 3))
    assert greedy.text != wide.text
    expect(part(page, "widths").locator(".sentence")).to_have_text([greedy.text, wide.text])
    tree = part(page, "beam-tree")
    expect(tree.locator(".branch.won")).to_contain_text(["(start)", *wide.words, "(end)"])
    expect(tree.locator(".branch.greedy")).to_contain_text(["(start)", *greedy.words[:3]])
    click(page, "Begin again")
    expect(tree.locator(".branch")).to_have_count(1 + 6)
    page.keyboard.press("ArrowDown")
    expect(tree.locator(".branch")).to_have_count(1 + 2 * 6)

    pony = EXAMPLES["pony"]
    assert model.caption(pony.path, 1).text == model.caption(pony.path, 3).text
    page.get_by_role("button", name=pony.title).click()
    expect(view(page, "searching")).to_contain_text("This is an example")
    expect(part(page, "widths").locator(".sentence")).to_have_text([greedy.text, wide.text])


def test_learning_has_every_example_and_says_that_it_is_stored(visit):
    stored = json.loads(MOMENTS.read_bytes())
    assert stored["captions"].keys() == EXAMPLES.keys() and stored["seen"][0] == 0
    page = visit("photo=dog&tab=learn&step=learning")
    lines = part(page, "moments").locator(".sentence")
    expect(lines).to_contain_text([" ".join(moment["words"]) for moment in stored["captions"]["dog"]])
    expect(view(page, "learning")).to_contain_text(f"Stored from one training of {stored['model']}")
    before = view(page, "learning").locator("canvas").evaluate("canvas => canvas.toDataURL()")
    lines.last.click()
    assert view(page, "learning").locator("canvas").evaluate("canvas => canvas.toDataURL()") != before
    choose(page, shape_photo("red", "ring"))
    expect(view(page, "learning")).to_contain_text("Only the examples are stored")
    expect(lines.last).to_have_text(" ".join(stored["captions"]["kingfisher"][-1]["words"]))


def test_the_decade_has_each_models_news_score_and_caption(visit, studio):
    page = visit("photo=cat&tab=learn&step=decade")
    entries = page.locator(".decade li").filter(visible=True)
    expect(entries.locator(".year")).to_have_text(["2015", "2015", "2020", "2023"])
    for at, name in enumerate(["nic", "baseline", "m2", "lstnet"]):
        expect(view(page, f"line {name}")).to_have_text(studio.model(name).caption(CAT, 3).text)
        cider = studio.about(name).scores["test"].metrics["cider"]
        expect(entries.nth(at)).to_contain_text(f"CIDEr {cider:.0f}{studio.about(name).encoder}")
    expect(view(page, "results")).to_be_hidden()
