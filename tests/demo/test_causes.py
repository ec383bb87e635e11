"""Why's answers on where a word came from and what made the model say it, and its figures."""

import numpy as np
from playwright.sync_api import expect

from captioner import explain
from tests.made_up import CAT
from tests.running_app import PHONE, part, pick, save, view, words


def figures(page, name):
    texts = part(page, name).locator(".bar-figure").all_inner_texts()
    return [float(text.split()[0].replace("−", "-")) for text in texts]


def test_why_opens_on_where_the_word_came_from(visit, studio):
    page, model = visit("photo=cat&tab=why&model=tiny-m2&word=2"), studio.models["tiny-m2"]
    said = model.caption(CAT, 3)
    where, gains = explain.sources(model, CAT, said, 2), explain.photo_gain(model, CAT, said)
    expect(part(page, "origin")).to_have_text(f"“{said.words[2]}”: {where.summary}")
    np.testing.assert_allclose(figures(page, "sources"), [where.photo, *(bits for _, bits in where.earlier)], atol=0.06)
    colours = (
        words(page, "why")
        .locator(".word")
        .evaluate_all("all => all.map((one) => +one.style.getPropertyValue('--gain'))")
    )
    np.testing.assert_allclose(colours, (gains / 6).clip(0, 1), atol=1e-3)
    expect(page.locator(".arcs path")).to_have_count(sum(bits >= 0.5 for _, bits in where.earlier))
    expect(part(page, "lens").locator(".by-layer span")).to_have_count(2)
    heights = (
        part(page, "blindfold")
        .locator("i")
        .evaluate_all("all => all.map((one) => +one.style.getPropertyValue('--share'))")
    )
    blind = explain.blindfold(model, CAT, said, 2)
    np.testing.assert_allclose(heights, blind / blind.max(), atol=1e-3)
    expect(page.get_by_role("group", name="Questions").locator("[aria-pressed=true]")).to_have_count(0)

    part(page, "sources").get_by_role("button").first.click()
    expect(part(page, "origin")).to_contain_text(f"“{said.words[where.earlier[0][0]]}”:")
    pick(page, "tiny-nic")
    expect(page.locator(".origins")).to_contain_text("Only a Transformer")
    expect(part(page, "sources")).to_contain_text("The photo")
    pick(page, "smolvlm")
    sure = {word for _, _, word in explain.cell_words(studio.models["smolvlm"], CAT).sure()}
    expect(part(page, "cell-words").locator("span").first).to_be_visible()
    assert set(part(page, "cell-words").locator("span").all_inner_texts()) <= sure


def test_on_a_phone_the_answer_is_on_the_first_screen(visit):
    page = visit("photo=cat&tab=why&model=smolvlm&max_length=12", **PHONE)
    expect(part(page, "origin")).to_contain_text("photo")
    answer, tabs = part(page, "origin").bounding_box(), page.get_by_role("tablist").bounding_box()
    assert answer["y"] + answer["height"] < tabs["y"]


def test_a_click_switches_a_head_off_and_a_link_keeps_it_so(visit, studio):
    page, model = visit("photo=cat&tab=why&ask=where&model=tiny-m2"), studio.models["tiny-m2"]
    page.get_by_role("button", name="Switch off Layer 2, head 3").click()
    assert "off=2.3" in page.url
    page, old = visit(page.url.partition("?")[2]), model.caption(CAT, 3)
    new = model.caption(CAT, 3, without_heads=[(1, 2)])
    expect(part(page, "without").locator(".sentence")).to_have_text([old.text, new.text])
    expect(part(page, "moved").locator(".bar-label")).to_have_text(old.words)
    page.get_by_role("button", name="Switch all on again").click()
    expect(view(page, "without")).to_be_hidden()

    words(page, "why").get_by_role("button").nth(1).click()
    page.get_by_role("button", name="What made it say that?").click()
    expect(part(page, "effects").locator(".bar")).to_have_count(8)
    effects = explain.head_effects(model, CAT, old, 1).effects
    np.testing.assert_allclose(figures(page, "effects"), sorted(effects.ravel(), key=abs, reverse=True), atol=0.006)
    part(page, "effects").get_by_role("button").first.click()
    expect(view(page, "without")).to_have_attribute("data-phase", "fresh")


def test_a_rival_shows_the_places_for_each_word_and_figures_save_with_their_text(visit, studio):
    page, model = visit("photo=cat&tab=why&ask=else"), studio.models["enhanced"]
    said = model.caption(CAT)
    rival = (button := part(page, "rivals").get_by_role("button").first).locator(".bar-label").inner_text()
    button.click()
    page = visit(page.url.partition("?")[2])
    found = explain.contrast(model, CAT, said, said.words.index("cat"), rival) / np.log(2)
    expect(view(page, "contrast").locator("h4")).to_have_text(
        [
            f"For “cat”: {found.clip(0).sum():.1f} bits in all",
            f"For “{rival}”: {(-found).clip(0).sum():.1f} bits in all",
        ]
    )
    for nth in (0, 1):  # the caption's maps, and the tree
        assert ">cat " in save(page, "SVG", nth).path().read_text()
    assert save(page, "PDF", 1).path().read_bytes().startswith(b"%PDF")
