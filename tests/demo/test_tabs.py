"""Why, Steer and the scores."""

import json
import re
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from captioner import explain
from captioner.encoders import Encoder
from captioner.language.vocabulary import Vocabulary
from demo.tabs import honest
from demo.tabs.words import _atlas
from tests.made_up import CAT, TRAP, shape_photo
from tests.running_app import (
    COFFEE,
    PHONE,
    choose,
    click,
    enter,
    open_tab,
    part,
    pick,
    save,
    set_width,
    view,
    words,
)


def test_why_shows_rivals_and_lights_the_words_that_looked_at_a_place(visit, studio):
    page, found = visit("photo=cat&tab=why&ask=else"), explain.look_inside(studio.models["enhanced"], CAT)
    expect(words(page, "why").locator("[aria-current=true]")).to_have_text("cat")
    words(page, "why").get_by_role("button").nth(2).click()
    rivals = [word.replace("<unk>", "(a rare word)").replace("<end>", "(end)") for word, _ in found.rivals[2]]
    expect(part(page, "rivals").locator(".bar-label")).to_have_text(rivals)
    expect(part(page, "rivals").locator(".chosen")).to_contain_text(found.caption.words[2])
    click(page, "Where did it look?")
    expect(part(page, "along").locator(".ytitle")).to_have_text(["Gate", "Entropy of attention, bits"])
    expect(page.locator("#why")).to_contain_text("Only a Transformer")

    box = (canvas := part(page, "stage").locator("canvas")).bounding_box()
    canvas.hover(position={"x": box["width"] * 1.5 / 7, "y": box["height"] * 5.5 / 7})
    lit = (
        words(page, "why")
        .locator("button")
        .evaluate_all("all => all.map((one) => +one.style.getPropertyValue('--lit'))")
    )
    assert np.argmax(lit) == found.caption.attention[:, 5, 1].argmax() and max(lit) == 1
    page.get_by_role("button", name="What else might it have said?").click()
    expect(part(page, "neighbours")).to_contain_text(f"Nearest to “{found.caption.words[2]}”")


def test_why_opens_up_transformers_and_says_what_others_lack(visit):
    page = visit("tab=why&ask=where&model=tiny-m2")
    expect(part(page, "heads").locator("canvas")).to_have_count(8)
    expect(part(page, "mesh")).to_be_hidden()
    for title in ("Mesh gates", "Memory share"):
        page.get_by_text(title).click()
    expect(part(page, "mesh").locator(".yaxislayer-above .ytick text")).to_have_count(6)
    expect(part(page, "memory").locator("figcaption")).to_have_count(3)
    pick(page, "tiny-lstnet")
    page.get_by_text("Locality").click()
    expect(part(page, "locality").locator("canvas")).to_have_count(3)
    expect(part(page, "mesh")).to_be_hidden()
    pick(page, "tiny-nic")
    expect(part(page, "stage")).to_contain_text("This model has no attention")


def test_why_lists_neighbours_and_says_which_the_map_lacks(visit, studio):
    page, model = visit("tab=why&ask=else"), studio.models["enhanced"]
    page.get_by_text("A map of the vocabulary").click()
    enter(page, "lookup", "pizza")
    near = [word for word, _ in explain.neighbours(model, "pizza", 12)]
    expect(part(page, "neighbours").locator(".bar-label")).to_have_text(near)
    expect(part(page, "map").locator(".own")).to_have_text("pizza", timeout=90_000)
    rare = [word for word in near if word not in model.vocabulary.words[:600]]
    expect(view(page, "atlas")).to_contain_text(f"Too rare to be on it: {', '.join(rare)}.")
    page.get_by_role("button", name="Show all").click()
    assert 40 < part(page, "map").locator("button:not(.dot)").count() < 250
    part(page, "neighbours").get_by_role("button").first.click()
    expect(part(page, "neighbours").locator(".bar-label").first).to_have_text(explain.neighbours(model, near[0])[0][0])


def test_why_gives_two_more_maps_and_their_agreement(visit, studio):
    page, photo, model = (
        visit("tab=why&ask=cause&model=shapes-model"),
        shape_photo("green", "square"),
        studio.models["shapes-model"],
    )
    choose(page, photo)
    caption, rows = model.caption(photo, 3), part(page, "agreement").locator("tbody tr")
    mean = explain.agreement(caption.attention, explain.occlusion(model, photo, caption).maps).mean()
    expect(rows.nth(1).locator("td").last).to_have_text(f"{mean:.2f}".replace("-", "−"))
    words(page, "why").get_by_role("button", name="green").click()
    expect(view(page, "honest")).to_contain_text("makes “green”")
    pick(page, "tiny-nic")
    expect(rows).to_have_text([re.compile("Integrated Gradients and occlusion")])


def test_slow_work_shows_progress_starves_nothing_and_stops_when_left(visit, studio, monkeypatch):
    stopped = threading.Event()

    def endless(model, photo, caption, progress, window):
        try:
            while not threading.Event().wait(0.05):
                progress(0.5)
        finally:
            stopped.set()

    monkeypatch.setattr(honest, "integrated_gradients", endless)
    page = visit("tab=why&ask=cause&model=shapes-model&beam=11")
    expect(view(page, "honest").get_by_role("status")).to_contain_text(": 10%")
    other = visit("photo=coffee")
    expect(words(other, "right")).to_have_text(studio.models["enhanced"].caption(COFFEE).text)
    open_tab(other, "Steer")
    expect(words(other, "steer")).to_have_text(studio.models["enhanced"].caption(COFFEE).text)
    open_tab(page, "Compare")
    assert stopped.wait(30)
    monkeypatch.undo()
    open_tab(page, "Why")
    expect(part(page, "agreement").locator("tbody tr")).to_have_count(3)


def test_steering_by_words_needs_no_encoder_and_saves_what_it_made(visit, studio, monkeypatch):
    page, model = visit("photo=cat&tab=steer"), studio.models["enhanced"]
    features = model.encode(CAT)
    words(page, "steer").get_by_role("button").first.click()
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("The encoder ran."))
    word = (rival := part(page, "rivals").get_by_role("button").first).inner_text().split()[0]
    rival.click()
    expect(words(page, "steer")).to_have_text(model.caption(features, prefix=word).text)
    expect(part(page, "before")).to_have_text(model.caption(features).text)
    page.get_by_role("button", name="Start over").click()
    part(page, "ban").fill("cat, kitten")
    enter(page, "require", "frisbee, red dog")
    steered = model.caption(features, require=["frisbee", "red dog"], ban=["cat", "kitten", "cats", "kittens"]).text
    expect(words(page, "steer")).to_have_text(steered)
    expect(part(page, "before").locator("del").filter(has_text="cat")).not_to_have_count(0)
    numbers = save(page, "Numbers")
    assert numbers.suggested_filename == "cat-steered-enhanced-beam3.json"
    assert json.loads(numbers.path().read_text())["caption"] == steered
    enter(page, "require", "frisbeee")
    expect(page.locator("#require-error")).to_contain_text("The nearest that it knows: frisbee")


def test_the_detectors_objects_become_required(visit, studio, monkeypatch):
    monkeypatch.setattr(studio.models["enhanced"], "objects", lambda photo: ["cup", "spoon"])
    page = visit("photo=coffee&tab=steer")
    page.get_by_role("button", name="Require what a detector sees").click()
    expect(part(page, "require-read")).to_have_text("Read as “cup”, “spoon”.")


def test_your_sentence_shows_surprise_and_scores(visit, studio):
    page, sentence, truth = visit("photo=cat&tab=steer"), f"a giraffe {TRAP}", "a tall giraffe\na cat looks at us"
    part(page, "references").fill(truth)
    enter(page, "sentence", sentence)
    scored = studio.models["enhanced"].score(CAT, sentence)
    expect(part(page, "surprise").locator(".xtick")).to_have_text(scored.words)
    expect(part(page, "summary")).to_contain_text(re.compile(f"{scored.surprise.mean():.1f} bits.*“onerror”"))
    figures = [f"{score:.1f}" for score in explain.score_against(sentence, truth).values()]
    expect(part(page, "scores").locator("tbody tr").first.locator("td")).to_have_text(["Yours", sentence, *figures])


def test_the_search_tree_follows_the_width_the_penalty_and_the_seed(visit, studio):
    page, model = visit("photo=cat&tab=why&ask=else"), studio.models["enhanced"]
    features = model.encode(CAT)
    expect(part(page, "tree").locator(".legendtext")).to_have_text(["kept", "finished", "pruned"])
    expect(part(page, "by-width").locator("td.sentence").last).to_have_text(model.caption(features, 20).text)
    set_width(page, 6)
    page.get_by_label("Length penalty").fill("2")
    finalists = explain.search_tree(model, features, 6, length_penalty=2).n_best
    expect(part(page, "finalists").locator("td.sentence")).to_have_text(
        [one.caption.text + " new" * one.novel for one in finalists]
    )
    expect(part(page, "tree").locator(".textpoint").filter(has_text="(end)")).not_to_have_count(0)
    assert Image.open(save(page, "The tree", 1).path()).width >= 1920
    page.get_by_role("button", name="Draw again").click()
    drawn = model.sample(features, 6, temperature=0.8, top_p=0.9, seed=1)
    expect(part(page, "samples").locator("td.sentence")).to_have_text([one.text for one in drawn])


def test_a_strangers_vocabulary_stays_text(visit, studio, monkeypatch):
    model, link = studio.models["tiny-lstnet"], "<a href='x'>w</a>"
    monkeypatch.setattr(
        model, "vocabulary", Vocabulary([link if word == "a" else TRAP + word for word in model.vocabulary.words])
    )
    _atlas.cache_clear()
    page = visit("tab=why&ask=where&model=tiny-lstnet")
    choose(page, shape_photo("blue", "ring", 33, 44))
    expect(part(page, "along").locator(".xtick").first).to_have_text(link)
    page.get_by_role("button", name="What else might it have said?").click()
    page.get_by_text("A map of the vocabulary").click()
    expect(part(page, "map").locator("button").first).to_contain_text("<")
    expect(part(page, "tree").locator(".textpoint").nth(1)).to_contain_text(link)
    assert page.locator("#app img[src=x], #app .plot a").count() == 0


def test_results_lead_with_the_best_and_keep_other_data_apart(visit, studio):
    page = visit("tab=results", color_scheme="light")
    expect(part(page, "scores")).to_be_visible()
    names = part(page, "scores").locator("td.name").all_inner_texts()
    ciders = [studio.checkpoint(name).scores["test"].metrics["cider"] for name in names]
    assert len(names) == 7 and ciders == sorted(ciders, reverse=True)
    expect(view(page, "results").get_by_role("heading").first).to_contain_text(f"{names[0]} has the highest CIDEr")
    expect(part(page, "other-scores").first).to_contain_text("shapes-model")
    gender = [studio.about(name).scores["test"].text("women_as_men") for name in names]
    expect(part(page, "gender").locator("td:nth-child(2)")).to_have_text(gender)
    assert "–" not in gender
    expect(part(page, "published")).to_contain_text("131.2")
    curves = part(page, "curves").locator(".plot").last
    expect(curves.locator(".trace")).to_have_count(7)
    history = studio.models["enhanced"].checkpoint.history
    assert [epoch["bleu_4"] for epoch in history] in curves.evaluate("plot => plot.data.map((trace) => trace.y)")
    part(page, "names").get_by_role("button", name="baseline").click()
    expect(curves.locator(".trace")).to_have_count(6)

    light = (label := part(page, "ablation").get_by_text("No teacher forcing")).evaluate("text => text.style.fill")
    page.emulate_media(color_scheme="dark")
    expect(label).not_to_have_css("fill", light)


def test_on_a_phone_no_tab_is_too_wide_and_no_control_too_small(visit):
    page = visit("model=tiny-m2", **PHONE | {"viewport": {"width": 320, "height": 640}}, color_scheme="dark")
    assert page.get_by_label("Word", exact=True).first.bounding_box()["width"] >= 120
    titles = page.get_by_role("tab").all_inner_texts()
    assert titles == ["Compare", "Learn", "Why", "Steer", "Album"]
    for title in titles:
        open_tab(page, title)
        expect(page.locator(f"#{title.lower()} :is([data-phase=outdated], [data-phase=failed])")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        controls = page.locator("#app :is(button, select, summary, input:not([type=checkbox]))").filter(visible=True)
        assert min(controls.evaluate_all("all => all.map((one) => one.offsetHeight)")) >= 30
