"""Each tab behind the Compare page, used through Chromium."""

import csv
import json
import re
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from captioner import explain
from captioner.encoders import Encoder
from captioner.vocabulary import Vocabulary
from demo.tabs import TABS, album, honest
from tests.made_up import CAT, encoded, shape_photo

COFFEE = CAT.with_name("coffee.jpg")
TITLES = {tab.name: tab.title for tab in TABS}
TRAP = "<img src=x onerror=alert(1)>"


class View:
    def __init__(self, page, name, model=None):
        self.page, self.root = page, page.locator(f"#{name}")
        if (tab := page.get_by_role("tab", name=TITLES[name], exact=True)).is_visible():
            tab.click()
        else:
            page.locator(".overflow-menu > button").click()
            page.locator(".overflow-dropdown").get_by_text(TITLES[name], exact=True).click()
        self.error, self.words = self.root.get_by_role("alert"), self.root.get_by_role("toolbar")
        if model:
            self.pick(model)

    def __getitem__(self, part):
        return self.root.locator(f"[data-part={part}]")

    def pick(self, model):
        self.root.get_by_label("Model", exact=True).select_option(model)

    def type(self, part, text):
        self[part].fill(text)
        self[part].press("Enter")


def as_file(name, content):
    return {"name": name, "mimeType": "", "buffer": content if isinstance(content, bytes) else encoded(content, "PNG")}


def choose(page, photo):
    page.locator(".picker input[type=file]").set_input_files(as_file("photo.png", photo))
    expect(page.locator(".picker-examples [aria-pressed=true]")).to_have_count(0)


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()


def test_why_shows_rivals_and_lights_the_words_that_looked_at_a_place(visit, studio):
    view, found = View(visit(), "why"), explain.look_inside(studio.models["enhanced"], CAT)
    view.words.get_by_role("button").nth(2).click()
    expect(view["rivals"].locator(".bar-label")).to_have_text([word for word, _ in found.rivals[2]])
    expect(view["rivals"].locator(".chosen")).to_contain_text(found.caption.words[2])
    expect(view["along"].locator(".ytitle")).to_have_text(["Gate", "Entropy of attention, bits"])
    expect(view["lacking"]).to_contain_text("Only a Transformer")

    canvas = view["stage"].locator("canvas")
    box = canvas.bounding_box()
    canvas.hover(position={"x": box["width"] * 1.5 / 7, "y": box["height"] * 5.5 / 7})
    lit = view.words.get_by_role("button").evaluate_all("all => all.map((one) => +one.style.getPropertyValue('--lit'))")
    assert np.argmax(lit) == found.caption.attention[:, 5, 1].argmax() and max(lit) == 1


def test_why_opens_up_transformers_and_says_what_others_lack(visit):
    view = View(visit(), "why", "tiny-m2")
    expect(view["heads"].locator("canvas")).to_have_count(8)
    expect(view["mesh"].locator(".yaxislayer-above .ytick text")).to_have_count(6)
    expect(view["memory"].locator("figcaption")).to_have_count(3)
    view.pick("tiny-lstnet")
    expect(view["locality"].locator("canvas")).to_have_count(3)
    expect(view["mesh"]).to_be_hidden()
    view.pick("tiny-nic")
    expect(view["stage"]).to_contain_text("This model has no attention")


def test_the_photo_and_the_model_carry_over_and_another_visitor_sees_neither(visit, studio):
    page, other, photo = visit(), visit(), shape_photo("green", "ring")
    view = View(page, "why", "shapes-model")
    choose(page, photo)
    expect(view.words).to_contain_text("a green ring")
    expect(View(page, "sentence").words).to_contain_text("a green ring")
    expect(View(other, "sentence").words).to_have_text(studio.models["enhanced"].caption(CAT).text)


def test_beam_search_follows_the_width_the_penalty_and_the_seed(visit, studio):
    page, model = visit(), studio.models["enhanced"]
    view, features = View(page, "beams"), model.encode(CAT)
    expect(view["tree"].locator(".legendtext")).to_have_text(["kept", "finished", "pruned"])
    expect(view["by-width"].locator("td.sentence").last).to_have_text(model.caption(features, 20).text)
    page.locator("#beam input[type=range]").fill("6")
    view["penalty"].fill("2")
    finalists = explain.search_tree(model, features, 6, length_penalty=2).n_best
    expect(view["finalists"].locator("td.sentence")).to_have_text(
        [one.caption.text + " new" * one.novel for one in finalists]
    )
    expect(view["tree"].locator(".textpoint").filter(has_text="<end>")).not_to_have_count(0)
    view["again"].click()
    drawn = model.sample(features, 6, temperature=0.8, top_p=0.9, seed=1)
    expect(view["samples"].locator("td.sentence")).to_have_text([one.text for one in drawn])


def test_steering_by_words_needs_no_encoder(visit, studio, monkeypatch):
    view, model = View(visit(), "steer"), studio.models["enhanced"]
    features = model.encode(CAT)
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("The encoder ran."))
    view.words.get_by_role("button").first.click()
    rival = view["rivals"].get_by_role("button").first
    word = rival.inner_text().split()[0]
    rival.click()
    expect(view.words).to_have_text(model.caption(features, prefix=word).text)
    expect(view["before"]).to_have_text(model.caption(features).text)
    view["reset"].click()
    view["ban"].fill("cat, kitten")
    view.type("require", "frisbee, red dog")
    expect(view.words).to_have_text(model.caption(features, require=["frisbee", "red dog"], ban=["cat", "kitten"]).text)
    expect(view["before"].locator("del").filter(has_text="cat")).not_to_have_count(0)
    view.type("require", "frisbeee")
    expect(view.error).to_contain_text("The nearest that it knows: frisbee")


def test_a_model_picked_in_a_panel_carries_over_and_its_forerunner_fades(visit):
    page = visit()
    page.get_by_label("Left model").select_option("hard")
    view = View(page, "steer")
    expect(view.root.get_by_label("Model", exact=True)).to_have_value("hard")
    expect(view["before"]).to_contain_text("cat")
    view.type("require", "zorp")
    expect(view.error).to_contain_text("zorp")
    expect(view["before"]).not_to_have_class(re.compile("outdated"))
    view.pick("enhanced")
    expect(view["before"]).to_have_class(re.compile("outdated"))
    view["reset"].click()
    expect(view["before"]).not_to_have_class(re.compile("outdated"))


def test_steering_by_paint(visit):
    page, photo = visit(), shape_photo("red", "square", 5, 70, 80)
    photo.paste(shape_photo("blue", "square", 140, 70, 80).crop((112, 0, 224, 224)), (112, 0))
    choose(page, photo)
    view = View(page, "steer", "shapes-model")
    expect(view.words).to_contain_text("on white")
    view["easel"].scroll_into_view_if_needed()
    box = view["easel"].locator("canvas").bounding_box()
    for across in (0.06, 0.19, 0.32):
        page.mouse.move(box["x"] + across * box["width"], box["y"] + 0.2 * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + across * box["width"], box["y"] + 0.8 * box["height"])
        page.mouse.up()
    expect(view.words).to_contain_text("red")
    view["use"].select_option("hide")
    expect(view.words).to_contain_text("blue")
    view["use"].select_option("erase")
    expect(view["use-note"]).to_contain_text("turn grey")
    expect(view.words).not_to_contain_text("red")


def test_your_sentence_shows_surprise_and_scores(visit, studio):
    view, sentence, truth = View(visit(), "sentence"), f"a giraffe {TRAP}", "a tall giraffe\na cat looks at us"
    view["references"].fill(truth)
    view.type("sentence", sentence)
    scored = studio.models["enhanced"].score(CAT, sentence)
    expect(view["surprise"].locator(".xtick")).to_have_text(scored.words)
    expect(view["summary"]).to_contain_text(f"{scored.surprise.mean():.1f} bits")
    expect(view["unknown"]).to_contain_text("“onerror”")
    figures = [f"{score:.1f}" for score in explain.score_against(sentence, truth).values()]
    expect(view["scores"].locator("tbody tr").first.locator("td")).to_have_text(["Yours", sentence, *figures])
    view.type("sentence", "cat " * 100)
    expect(view.error).to_contain_text("1 to 99 words")


def test_honest_gives_two_more_maps_and_their_agreement(visit, studio):
    page, photo, model = visit(), shape_photo("green", "square"), studio.models["shapes-model"]
    choose(page, photo)
    page.evaluate("window.exploredModel = 'shapes-model'")
    view, caption = View(page, "honest"), model.caption(photo, 3)
    expect(view["agreement"].locator("tbody tr")).to_have_count(3)
    mean = explain.agreement(caption.attention, explain.occlusion(model, photo, caption).maps).mean()
    expect(view["agreement"].locator("tbody tr").nth(1).locator("td").last).to_have_text(
        f"{mean:.2f}".replace("-", "−")
    )
    expect(view["gradients-note"]).to_contain_text("makes “green”")
    view.pick("tiny-nic")
    expect(view["attention-note"]).to_have_text("This model has no attention.")
    expect(view["agreement"].locator("tbody tr")).to_have_text([re.compile("Integrated Gradients and occlusion")])


def test_slow_work_shows_progress_starves_nothing_and_stops_when_left(visit, studio, monkeypatch):
    stopped = threading.Event()

    def endless(model, photo, caption, progress):
        try:
            while not threading.Event().wait(0.05):
                progress(0.4)
        finally:
            stopped.set()

    monkeypatch.setattr(honest, "integrated_gradients", endless)
    page, other = visit(), visit()
    view = View(page, "honest")
    expect(view.root.get_by_role("status")).to_have_text("Integrating gradients: 40%")
    other.get_by_role("button", name="Coffee cup").click()
    expect(other.locator("#right-panel .player-caption")).to_have_text(studio.models["enhanced"].caption(COFFEE).text)
    expect(View(other, "why").words).to_have_text(studio.models["enhanced"].caption(COFFEE).text)
    page.get_by_role("tab", name="Compare").click()
    assert stopped.wait(30)
    monkeypatch.undo()
    expect(View(page, "honest", "shapes-model")["agreement"].locator("tbody tr")).to_have_count(3)


def test_an_album_captions_searches_and_downloads_past_a_bad_file(visit):
    page, other = visit(), visit()
    view, names = View(page, "album", "shapes-model"), ["=1+1.png", f"{TRAP}.png", "c.png"]
    photos = [
        as_file(name, shape_photo(colour, "ring")) for name, colour in zip(names, ("red", "green", "blue"), strict=True)
    ]
    view["files"].set_input_files([photos[0], as_file("notes.txt", b"no photo"), *photos[1:]])
    expect(view["gallery"].locator("small")).to_have_text(names)
    expect(view["faults"]).to_contain_text("notes.txt: The photo is not an image")
    view.type("query", "a blue ring")
    expect(view["gallery"].locator("figure").first).to_contain_text(re.compile(r"%a blue ring.*c\.png"))
    rows = list(csv.DictReader(saved(page, view["csv"]).read_text("utf-8-sig").splitlines()))
    assert [row["image"] for row in rows] == ["'=1+1.png", *names[1:]] and "green" in rows[1]["caption"]
    assert [entry["image_id"] for entry in json.loads(saved(page, view["coco"]).read_text())] == names

    second = View(other, "album", "shapes-model")
    second["files"].set_input_files(photos[2:])
    expect(second["count"]).to_have_text("1 photo.")
    assert len(json.loads(saved(other, second["coco"]).read_text())) == 1


def test_an_album_can_be_cancelled_and_has_a_limit_on_the_server(visit, monkeypatch):
    gate, original = threading.Event(), album.load_photo
    monkeypatch.setattr(album, "load_photo", lambda photo: gate.wait(30) and original(photo))
    monkeypatch.setattr(album, "ALBUM_PHOTOS", 2)
    view, photos = (
        View(visit(), "album", "shapes-model"),
        [as_file(f"{at}.png", shape_photo("red", "ring")) for at in range(5)],
    )
    expect(view.root.locator(".view")).to_have_attribute("aria-busy", "false")
    view["files"].set_input_files(photos)
    expect(view["progress"]).to_be_visible()
    view["cancel"].click()
    gate.set()
    expect(view["count"]).to_have_text("1 photo.")
    view["files"].set_input_files(photos[:2])
    expect(view["faults"]).to_contain_text("1.png: An album holds at most 2 photos")
    monkeypatch.setattr(album, "ALBUMS", 1)
    other = View(visit(), "album", "shapes-model")
    other["files"].set_input_files(photos[:1])
    expect(other["count"]).to_have_text("1 photo.")
    view["csv"].click()
    expect(view.error).to_contain_text("no longer holds this album")


def test_words_lists_neighbours_and_draws_the_map(visit, studio):
    view, model = View(visit(), "words"), studio.models["enhanced"]
    view.type("word", "pizza")
    near = [word for word, _ in explain.neighbours(model, "pizza", 12)]
    expect(view["neighbours"].locator(".bar-label")).to_have_text(near)
    expect(view["map"].locator(".textpoint").get_by_text("pizza", exact=True)).to_have_css("font-weight", "700")
    view["neighbours"].get_by_role("button").first.click()
    expect(view["neighbours"].locator(".bar-label").first).to_have_text(explain.neighbours(model, near[0])[0][0])


def test_a_strangers_vocabulary_stays_text(visit, studio, monkeypatch):
    model = studio.models["tiny-lstnet"]
    link = "<a href='x'>w</a>"
    monkeypatch.setattr(
        model, "vocabulary", Vocabulary([link if word == "a" else TRAP + word for word in model.vocabulary.words])
    )
    page = visit()
    choose(page, shape_photo("blue", "ring", 33, 44))
    expect(View(page, "why", "tiny-lstnet")["along"].locator(".xtick").first).to_have_text(link)
    expect(View(page, "beams")["tree"].locator(".textpoint").nth(1)).to_contain_text(link)
    expect(View(page, "words")["map"].locator(".textpoint").first).to_contain_text("<")
    assert page.locator(".view img[src=x], .view .plot a").count() == 0


def test_results_are_drawn_from_the_files(visit, studio):
    view = View(visit(), "results")
    row = view["scores"].locator("tr").filter(has=view.page.locator("td.name", has_text="enhanced"))
    expect(row).to_contain_text(studio.models["enhanced"].checkpoint.scores["test"].text("cider"))
    expect(view["published"]).to_contain_text("131.2")
    expect(view["ablation"]).to_contain_text("No teacher forcing")
    curves = view["curves"].locator(".plot").last
    expect(curves.locator(".trace")).to_have_count(len(studio.names))
    drawn = curves.evaluate("plot => plot.data[1].y")
    assert drawn == [epoch["bleu_4"] for epoch in studio.models["enhanced"].checkpoint.history]
    view["names"].get_by_role("button", name="baseline").click()
    expect(curves.locator(".trace")).to_have_count(len(studio.names) - 1)


def test_a_figures_text_follows_a_change_of_theme(visit):
    page = visit(color_scheme="light")
    label = View(page, "results")["ablation"].get_by_text("No teacher forcing")
    light = label.evaluate("text => text.style.fill")
    page.emulate_media(color_scheme="dark")
    expect(label).not_to_have_css("fill", light)


def test_take_it_away_saves_three_files(visit, studio):
    page, expected = visit(), studio.models["enhanced"].caption(CAT)
    view = View(page, "keep")
    expect(view["png-picture"]).to_have_attribute("alt", expected.text)
    assert json.loads(saved(page, view["json"]).read_text()) == expected.to_dict()
    assert Image.open(saved(page, view["gif"])).n_frames > len(expected.words)
    assert saved(page, view["png"]).read_bytes() == expected.export("png", CAT)


def test_no_tab_is_wider_than_a_phone(visit):
    page = visit(viewport={"width": 390, "height": 844}, color_scheme="dark")
    page.evaluate("window.exploredModel = 'tiny-m2'")
    for name in TITLES:
        view = View(page, name)
        expect(view.root.locator(".view-guide")).to_be_visible()
        expect(view.root.locator(".view")).to_have_attribute("aria-busy", "false")
        expect(view.error).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
