"""The Compare tab."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import captioner
from captioner.encoders import Encoder
from captioner.explain import judging
from captioner.output.outline import outlined
from demo.examples import EXAMPLES
from demo.page import page_setup
from demo.server import loader
from demo.studio import Studio
from tests.made_up import CAT, encoded, shape_photo
from tests.running_app import (
    COFFEE,
    PHONE,
    choose,
    click,
    enter,
    expect_captions,
    held,
    open_tab,
    part,
    pick,
    save,
    serving,
    set_width,
    upload,
    view,
    words,
)

TEAL, AMBER = (94, 234, 212), (252, 211, 77)


def current_word(page, side="right"):
    return words(page, side).locator("[aria-current=true]")


def canvas(page, within="#right-panel"):
    url = page.locator(f"{within} canvas").evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"), float)


def counted_words(page):
    """Those that are on the screen, numbers too."""
    return page.evaluate("""() => {
      const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), texts = [];
      while (walker.nextNode()) {
        const { parentElement: parent, data } = walker.currentNode;
        if (parent.checkVisibility() && !parent.closest("option, .unseen")) texts.push(data);
      }
      const badges = document.querySelectorAll(".lesson:not([hidden])");
      return texts.join(" ").split(/\\s+/).filter(Boolean).length + badges.length;
    }""")


def has_colour(pixels, colour):
    return (np.abs(pixels - colour).max(-1) < 12).sum() > 300


@pytest.mark.parametrize("size", [(1280, 800), (1366, 768)])
def test_the_first_screen_is_short_and_needs_no_scrolling(visit, studio, size):
    page, first = visit("", viewport={"width": size[0], "height": size[1]}), next(iter(EXAMPLES.values()))
    expect_captions(page, studio, first.path)
    assert counted_words(page) <= 75
    assert page.evaluate("document.documentElement.scrollHeight") <= size[1]
    left, right = (studio.models[name].caption(first.path).words for name in ("baseline", "enhanced"))
    expect(words(page, "right").locator(".differs")).to_have_text([word for word in right if word not in left])
    for side, encoder, colour in (("left", "ResNet-18", TEAL), ("right", "ResNet-50", AMBER)):
        expect(current_word(page, side)).to_have_text("bird")
        expect(page.locator(f"#{side}-panel .model-label span")).to_have_text(f"sees with {encoder}")
        assert has_colour(canvas(page, f"#{side}-panel"), colour)


def test_on_a_phone_one_wide_photo_has_both_outlines(visit, studio):
    page = visit("", **PHONE)
    expect_captions(page, studio, next(iter(EXAMPLES.values())).path)
    photo = page.locator(".panels canvas").filter(visible=True)
    assert photo.bounding_box()["width"] >= 340
    assert has_colour(canvas(page, ".shared"), TEAL) and has_colour(canvas(page, ".shared"), AMBER)
    bottom = page.get_by_role("tablist").bounding_box()["y"]
    for shown in (*page.locator(".panels .strip").all(), page.locator(".attention-key"), page.locator(".transport")):
        assert shown.bounding_box()["y"] + shown.bounding_box()["height"] <= bottom
    click(page, "Options", "Heat")  # Two such maps cannot share a photo.
    expect(photo).to_have_count(2)
    assert all(one.bounding_box()["width"] >= 340 for one in photo.all())
    assert canvas(page).std() > 20


def test_the_screens_outline_is_the_librarys(visit, studio):
    page, caption = visit(), studio.models["enhanced"].caption(CAT)
    expect(current_word(page)).to_have_text("cat")
    drawn = canvas(page)
    photo = Image.open(CAT).convert("RGB").resize(drawn.shape[1::-1])
    same, other = (np.asarray(outlined(photo, caption.attention[at])) for at in (caption.words.index("cat"), -1))
    assert np.abs(drawn - same).mean() < 3 < np.abs(drawn - other).mean()


def test_the_captions_play_in_step(visit, studio):
    page, photo = visit("photo=kingfisher"), EXAMPLES["kingfisher"].path
    expect_captions(page, studio, photo)
    scrub, marked = page.get_by_label("Word", exact=True), []
    for step in range(1, int(scrub.get_attribute("max")) + 1):
        scrub.fill(str(step))
        marked.append(tuple(page.locator(".panels [aria-current=true]").all_inner_texts()))
    shared = [(word, word) for word in ("is", "perched", "on", "a", "branch")]
    assert marked == [("a", "a"), ("a", "colorful"), ("bird", "bird"), ("that", "bird"), *shared]


def test_pointing_at_a_place_lights_the_words_of_both_captions(visit, studio):
    page = visit("photo=coffee")
    expect_captions(page, studio, COFFEE)
    box = (photo := page.locator("#left-panel canvas")).bounding_box()
    photo.hover(position={"x": box["width"] * 0.18, "y": box["height"] * 0.75})
    for side, name in (("left", "baseline"), ("right", "enhanced")):
        maps = studio.models[name].caption(COFFEE).attention
        weights = maps[:, int(0.75 * maps.shape[1]), int(0.18 * maps.shape[2])]
        buttons = words(page, side).get_by_role("button")
        expect(buttons.nth(int(weights.argmax()))).to_have_attribute("aria-current", "true")
        lit = buttons.evaluate_all("all => all.map((one) => +one.style.getPropertyValue('--lit'))")
        np.testing.assert_allclose(lit, (weights / weights.max()) ** 2, atol=0.02)
    page.mouse.move(0, 0)
    expect(page.locator(".pointed")).to_have_count(0)


def test_an_upload_gives_two_captions_and_the_canvas_changes_from_word_to_word(visit, studio):
    page, photo = visit(reduced_motion="no-preference"), encoded(Image.open(COFFEE), "HEIF")
    upload(page, photo, "IMG_0001.HEIC")
    expect_captions(page, studio, photo)
    frames = set()
    for index in (2, 3, 4):  # It plays unasked.
        page.wait_for_function(
            "index => document.querySelectorAll('#right-panel .word')[index].ariaCurrent === 'true'", arg=index
        )
        frames.add(canvas(page).tobytes())
    assert len(frames) == 3


def test_the_player_works_with_the_network_cut(visit, studio):
    page, result = visit(), studio.models["enhanced"].caption(CAT)
    panel = page.locator("#right-panel")
    expect(current_word(page)).to_have_text("cat")
    page.context.set_offline(True)
    click(page, "Options")
    page.get_by_label("Show each word's probability").check()
    first = canvas(page)
    words(page, "right").get_by_role("button").first.hover()
    figures = f"probability {100 * result.probabilities[0]:.0f}%gate {result.gates[0]:.2f}"
    expect(panel.locator(".readout")).to_have_text(f"{result.words[0]}{figures}")
    assert (canvas(page) != first).any()

    page.get_by_role("button", name="Heat").click()
    expect(current_word(page)).to_have_text("cat")
    assert (canvas(page) != first).any()

    page.get_by_label("Word", exact=True).fill("1")
    expect(current_word(page)).to_have_text(result.words[0])
    page.get_by_label("Speed").select_option("2")
    click(page, "Play")
    expect(current_word(page)).not_to_have_text(result.words[0])
    click(page, "Pause")
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()


def test_the_keyboard_walks_through_the_words_and_the_other_panel_leaves_them_alone(visit, studio):
    page, said = visit(), studio.models["enhanced"].caption(CAT).words
    words(page, "right").get_by_role("button").first.focus()
    for key, index in (("ArrowRight", 1), ("End", -1), ("ArrowLeft", -2)):
        page.keyboard.press(key)
        expect(current_word(page)).to_have_text(said[index])
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_focused()
    pick(page, "shapes-model", "Left model")
    expect(words(page, "left")).to_contain_text("on white")
    expect(words(page, "right").get_by_role("button").nth(len(said) - 2)).to_have_attribute("aria-current", "true")


@pytest.mark.parametrize("size", [(900, 150), (200, 600)])
def test_on_a_phone_the_overlay_lines_up_at_any_shape(visit, studio, size):
    page, photo = visit(**PHONE, color_scheme="dark"), Image.open(COFFEE).resize(size)
    choose(page, photo)
    expect_captions(page, studio, photo)
    box = page.locator(".shared canvas").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(size[0] / size[1], rel=0.03)
    click(page, "Options", "Spotlight")
    box = page.locator("#right-panel canvas").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(size[0] / size[1], rel=0.03)

    page.get_by_label("Word", exact=True).fill("0")
    bare = canvas(page)
    words(page, "right").get_by_role("button").nth(1).tap()
    # How much of the photo shows through, cell by cell, follows the attention.
    lit, pooled = (
        np.asarray(Image.fromarray(frame.mean(2)).resize((7, 7), Image.BOX)) for frame in (canvas(page), bare)
    )
    attention = studio.models["enhanced"].caption(photo).attention[1]
    assert np.corrcoef((lit / pooled).ravel(), attention.ravel())[0, 1] > 0.6


def test_the_slider_decodes_again_without_the_encoder(visit, studio, monkeypatch):
    page = visit("photo=coffee")
    expect_captions(page, studio, COFFEE)
    features = {name: studio.models[name].encode(COFFEE) for name in ("baseline", "enhanced")}
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("The encoder ran."))
    seen = set()
    for width in (1, 20):
        set_width(page, width)
        seen.add(texts := tuple(studio.models[name].caption(grid, width).text for name, grid in features.items()))
        expect(page.locator(".panels [data-phase=fresh] .strip")).to_have_text(list(texts))
    assert len(seen) == 2
    click(page, "Options")
    expect(part(page, "facts").last).to_contain_text("(reused)")


def test_each_panel_has_a_picker_and_a_true_label(visit, studio):
    click(page := visit(), "Options")
    facts, cider = part(page, "facts").first, studio.models["baseline"].checkpoint.scores["test"].metrics["cider"]
    expect(page.get_by_label("Left model").locator("option[value=baseline]")).to_have_text(
        f"baseline · Show, Attend and Tell, 2015 · ResNet-18 · CIDEr {cider:.0f}"
    )
    for fact in ("ResNet-18 stands in for VGG-19", "10,646 photos", f"CIDEr {cider:.1f}"):
        expect(facts).to_contain_text(fact)
    pick(page, "free-running", "Left model")
    expect(words(page, "left")).to_contain_text("a a a")
    expect(facts).to_contain_text("Deliberately weak")
    pick(page, "shapes-model", "Left model")
    choose(page, shape_photo("red", "ring"))
    expect(words(page, "left")).to_contain_text("a red ring")
    expect(facts).to_contain_text("240 photos")


def test_pickers_go_by_history_and_only_the_shipped_pair_is_called_stand_ins(studio, tiny_model):
    own = page_setup(Studio({"enhanced": tiny_model}), EXAMPLES)
    names = [model["name"] for model in own["models"]]
    assert names[:7] == ["nic", "baseline", "hard", "m2", "lstnet", "free-running", "enhanced"]
    assert names[7:] == ["smolvlm", "smolvlm-tuned", "smolvlm2", "m2-open"]
    assert not {"m2-open", "smolvlm-tuned"} & {*studio.names} and page_setup(studio, EXAMPLES)["best"] is None
    assert page_setup(studio, EXAMPLES)["standIns"]["names"] == ["baseline", "enhanced"]
    assert own["standIns"]["names"] == []


def test_every_models_caption_can_be_listed(visit, tiny_model, monkeypatch):
    monkeypatch.setattr("demo.studio.shipped_names", lambda: ["hard"])
    with serving(studio := Studio({"baseline": tiny_model, "enhanced": tiny_model}, judge=False)) as app:
        page = visit("photo=coffee", app.local_url)
        click(page, "A decade of models")
        page.get_by_label("List every model's caption").check()
        for name in studio.names:
            expect(view(page, f"line {name}")).to_have_text(studio.model(name).caption(COFFEE, 3).text)


def test_a_model_without_attention_says_so_and_hard_attention_lights_one_cell(visit, studio):
    page, photo = visit("left=tiny-nic&right=tiny-hard"), Image.new("RGB", (300, 300), "white")
    choose(page, photo)
    expect(page.locator("#left-panel").get_by_text("No attention to show")).to_be_visible()
    words(page, "right").get_by_role("button").first.click()
    centres = canvas(page)[45::90, 45::90].mean(-1)
    assert ((centres > 200) == studio.models["tiny-hard"].caption(photo, 3).attention[0]).all()


def test_save_gives_both_models_as_on_screen_under_their_names(visit, studio):
    page = visit("photo=coffee&beam=5")
    numbers = save(page, "Numbers")
    assert numbers.suggested_filename == "coffee-baseline-enhanced-beam5.json"
    expected = {name: studio.models[name].caption(COFFEE, 5) for name in ("baseline", "enhanced")}
    for found, (name, caption) in zip(json.loads(numbers.path().read_text()), expected.items(), strict=True):
        assert (found["model"], found["beam_width"], found["caption"]) == (name, 5, caption.text)
        np.testing.assert_allclose(found["attention"], caption.attention, atol=1e-4)
    outline = np.asarray(Image.open(save(page, "This picture").path()).convert("RGB"), float)
    assert has_colour(outline[:700, :960], TEAL) and has_colour(outline[:700, 960:], AMBER)
    click(page, "Options", "Heat")
    heat = np.asarray(Image.open(save(page, "This picture").path()).convert("RGB"))
    assert outline.shape[:2] == (1080, 1920) and (heat != outline).any()
    assert Image.open(save(page, "Every word").path()).width == 1920
    animation = Image.open(save(page, "Animation").path())
    steps = int(page.get_by_label("Word", exact=True).get_attribute("max"))
    assert animation.width >= 960 and animation.n_frames == 1 + 3 * steps  # Two frames glide to each.


def test_the_judge_comes_after_the_panels_with_its_downloads_progress(visit, studio, monkeypatch):
    def fetch(config, progress):
        progress(0.4)
        loader.downloading()

    monkeypatch.setattr("captioner.models.loading.fetch_encoder", fetch)
    monkeypatch.setattr(loader, "downloading", lambda: None, raising=False)
    photo = EXAMPLES["astronaut"].path
    with serving(Studio({name: studio.models[name] for name in ("baseline", "enhanced")})) as app:
        with held(monkeypatch, loader, "downloading"):
            click(page := visit("photo=coffee", app.local_url), "Judge captions")
            expect(view(page, "judge")).to_contain_text("Downloading SigLIP-B/16 for m2-open: 40%")
            upload(page, photo.read_bytes())
            expect_captions(page, studio, photo)
        expect(view(page, "named").locator(".named")).to_have_text("astronaut", timeout=120_000)
        verdicts = captioner.judge(photo, [studio.models[name].caption(photo) for name in ("baseline", "enhanced")])
        expect(part(page, "verdict").locator("small")).to_have_text(
            [f"fit {one.score:.1f}".replace("-", "−") for one in verdicts]
        )
        doubted = " ".join(noun for one in verdicts for noun in one.doubted).split()
        assert doubted and part(page, "verdict").locator("mark").all_inner_texts() == doubted
        pick(page, "m2-open", "Right model")
        expect(part(page, "verdict")).to_contain_text(
            re.compile("m2-open's caption fits better.*so the judge favours it")
        )
        open_tab(page, "Why")
        page.get_by_role("button", name="What else might it have said?").click()
        expect(part(page, "runners-up").locator(".bar")).to_have_count(6)
        expect(part(page, "second-beam")).to_contain_text("“astronaut”. So it keeps two beams")
        open_tab(page, "Steer")
        enter(page, "sentence", "a woman with a harpsichord")
        expect(part(page, "summary")).to_contain_text("It can write “harpsichord”")
        expect(part(page, "your-verdict").locator("mark").first).to_have_text("harpsichord")
    judging.load_judge.cache_clear()


def test_without_siglip_the_page_says_so_once_and_the_rest_works(visit, studio, monkeypatch):
    def refuse(config, progress):
        raise captioner.ModelError(f"Cannot fetch “{config.name}”.")

    monkeypatch.setattr("captioner.models.loading.fetch_encoder", refuse)
    with serving(Studio({name: studio.models[name] for name in ("baseline", "enhanced")})) as app:
        click(page := visit(at=app.local_url), "Judge captions")
        expect(view(page, "judge")).to_contain_text("Cannot fetch")
        set_width(page, 2)
        expect_captions(page, studio, CAT, 2)
        expect(page.get_by_text("Cannot fetch")).to_have_count(1)
