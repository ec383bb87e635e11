"""The running app, used through Chromium and through its API."""

import base64
import io
import re
import threading

import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from playwright.sync_api import expect

from captioner.encoders import Encoder
from tests.made_up import CAT, encoded, shape_photo

COFFEE = CAT.with_name("coffee.jpg")


def caption(page, side="right"):
    return page.locator(f"#{side}-panel .player-caption")


def current_word(page):
    return caption(page).locator("[aria-current=true]")


def canvas(page):
    url = page.locator("#right-panel canvas").evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"), float)


def upload(page, name, data):
    page.locator(".picker input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})


def expect_captions(page, studio, photo, beam_width=None):
    for side, name in (("left", "baseline"), ("right", "enhanced")):
        expect(caption(page, side)).to_have_text(studio.models[name].caption(photo, beam_width).text)


def test_an_upload_gives_two_captions_and_the_canvas_changes_from_word_to_word(visit, studio):
    page, photo = visit(), encoded(Image.open(COFFEE), "HEIF")
    upload(page, "IMG_0001.HEIC", photo)
    expect_captions(page, studio, photo)
    frames = set()
    for index in (1, 2, 3):  # It plays unasked.
        page.wait_for_function(
            "index => document.querySelectorAll('#right-panel .player-word')[index].ariaCurrent === 'true'", arg=index
        )
        frames.add(canvas(page).tobytes())
    assert len(frames) == 3


def test_the_player_works_with_the_network_cut(visit, studio):
    page, result = visit(reduced_motion="reduce"), studio.models["enhanced"].caption(CAT)
    panel, index = page.locator("#right-panel"), result.words.index("cat")
    page.context.set_offline(True)
    expect(panel.get_by_role("button", name="Play", exact=True)).to_be_visible()  # reduced motion: it waits

    first = canvas(page)
    caption(page).get_by_role("button").nth(index).hover()
    figures = f"probability {100 * result.probabilities[index]:.0f}%gate {result.gates[index]:.2f}"
    expect(panel.locator(".player-readout")).to_have_text(f"cat{figures}")
    assert (canvas(page) != first).any()

    panel.get_by_role("button", name="Heat").click()
    expect(current_word(page)).to_have_text(result.words[0])
    assert (canvas(page) != first).any()

    panel.get_by_label("Word", exact=True).fill("3")
    expect(current_word(page)).to_have_text(result.words[2])
    panel.get_by_label("Speed").select_option("2")
    panel.get_by_role("button", name="Play", exact=True).click()
    expect(current_word(page)).not_to_have_text(result.words[2])
    panel.get_by_role("button", name="Pause").click()
    expect(panel.get_by_role("button", name="Play", exact=True)).to_be_visible()


def test_the_keyboard_walks_through_the_words(visit, studio):
    page, words = visit(), studio.models["enhanced"].caption(CAT).words
    caption(page).get_by_role("button").first.focus()
    for key, index in (("ArrowRight", 1), ("End", -1), ("ArrowLeft", -2)):
        page.keyboard.press(key)
        expect(current_word(page)).to_have_text(words[index])
    page.keyboard.press("Tab")
    expect(page.locator("#right-panel").get_by_role("button", name="Play", exact=True)).to_be_focused()


@pytest.mark.parametrize("size", [(900, 150), (200, 600)])
def test_on_a_phone_the_overlay_lines_up_at_any_shape(visit, studio, size):
    page = visit(viewport={"width": 390, "height": 844}, has_touch=True, reduced_motion="reduce", color_scheme="dark")
    photo = Image.open(COFFEE).resize(size)
    upload(page, "photo.png", encoded(photo, "PNG"))
    expect_captions(page, studio, photo)
    expect(page.locator(".glance dd").last).to_have_text(studio.models["enhanced"].caption(photo).text)
    expect(page.locator(".glance")).to_be_in_viewport(ratio=1)
    box = page.locator("#right-panel canvas").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(size[0] / size[1], rel=0.02)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.locator("#right-panel").get_by_label("Word", exact=True).fill("0")
    bare = canvas(page)
    caption(page).get_by_role("button").nth(1).tap()
    # How much of the photo shows through, cell by cell, follows the attention.
    lit, whole = (
        np.asarray(Image.fromarray(frame.mean(2)).resize((7, 7), Image.BOX)) for frame in (canvas(page), bare)
    )
    attention = studio.models["enhanced"].caption(photo).attention[1]
    assert np.corrcoef((lit / whole).ravel(), attention.ravel())[0, 1] > 0.6


def test_the_slider_decodes_again_without_the_encoder(visit, studio, monkeypatch):
    page = visit()
    page.get_by_role("button", name="Coffee cup").click()
    expect_captions(page, studio, COFFEE)
    features = {name: studio.models[name].encode(COFFEE) for name in ("baseline", "enhanced")}
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("The encoder ran."))
    seen = set()
    for width in (1, 20):
        page.locator("#beam input[type=range]").fill(str(width))
        texts = tuple(studio.models[name].caption(grid, width).text for name, grid in features.items())
        expect(page.locator(".player-caption")).to_have_text(list(texts))
        seen.add(texts)
    assert len(seen) == 2
    expect(page.locator("#right-panel")).to_contain_text("(reused)")


@pytest.mark.parametrize(("typed", "width"), [("99", 20), ("", None)])
def test_a_bad_number_in_the_beam_box_does_not_block_an_upload(visit, studio, typed, width):
    page = visit()
    page.locator("#beam input[type=number]").fill(typed)
    upload(page, "coffee.jpg", COFFEE.read_bytes())
    expect_captions(page, studio, COFFEE, width)


def test_each_panel_has_a_picker_and_a_true_label(visit, studio):
    page = visit()
    left, cider = page.locator("#left-panel"), studio.models["baseline"].checkpoint.scores["test"].metrics["cider"]
    for fact in ("ResNet-18 stands in for VGG-19", "10,646 photos", f"CIDEr {cider:.1f}", "make real-pair"):
        expect(left).to_contain_text(fact)
    page.get_by_label("Left model").select_option("free-running")
    expect(left).to_contain_text("Deliberately weak")
    expect(caption(page, "left")).to_contain_text("a a a")
    page.get_by_label("Left model").select_option("shapes-model")
    expect(left).to_contain_text("240 photos")
    upload(page, "ring.png", encoded(shape_photo("red", "ring"), "PNG"))
    expect(caption(page, "left")).to_contain_text("a red ring")


def test_a_bad_file_gets_its_cause_and_the_last_photo_stays(visit, studio, tmp_path):
    page = visit()
    for name, data, message in [
        ("empty.jpg", b"", "“empty.jpg” is empty"),
        ("notes.txt", b"not a photo", "“notes.txt” is not an image"),
        ("half.jpg", CAT.read_bytes()[:9000], "“half.jpg” is cut off"),
        ("huge.jpg", bytes(50_000_001), "over the size limit of 50 MB"),
        ("vast.png", encoded(Image.new("1", (14_000, 14_000)), "PNG"), "120 megapixels"),
    ]:
        (tmp_path / name).write_bytes(data)
        page.locator(".picker input[type=file]").set_input_files(tmp_path / name)
        expect(page.locator(".picker-error")).to_contain_text(message)
    page.locator("#beam input[type=range]").fill("1")
    expect_captions(page, studio, CAT, 1)
    page.get_by_role("button", name="Coffee cup").click()
    expect(page.locator(".picker-error")).to_be_empty()


@pytest.mark.parametrize("way", ["drop", "keys", "button"])
def test_dropping_and_pasting(visit, studio, way):
    page, data = visit(permissions=["clipboard-read", "clipboard-write"]), encoded(Image.open(COFFEE), "PNG")
    file = page.evaluate_handle(
        "text => new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], 'cup.png', {type: 'image/png'})",
        base64.b64encode(data).decode(),
    )
    if way == "drop":
        transfer = file.evaluate_handle("file => { const t = new DataTransfer(); t.items.add(file); return t; }")
        page.dispatch_event("#left-panel", "drop", {"dataTransfer": transfer})
    else:
        file.evaluate("file => navigator.clipboard.write([new ClipboardItem({'image/png': file})])")
        page.keyboard.press("ControlOrMeta+V") if way == "keys" else page.get_by_role("button", name="Paste").click()
    expect_captions(page, studio, data)


def test_the_webcam_takes_a_photo_and_turns_off(visit):
    page = visit(permissions=["camera"])
    page.get_by_role("button", name="Webcam").click()
    page.wait_for_function("document.querySelector('video').videoWidth > 0")
    page.get_by_role("button", name="Take the photo").click()
    expect(page.locator(".picker-examples [aria-pressed=true]")).to_have_count(0)
    expect(caption(page)).not_to_have_text(re.compile(r"\bcat\b"))
    assert not page.evaluate("document.querySelector('video').srcObject.active")


def test_the_api_answers_as_the_library_does(address, studio):
    client = Client(address, verbose=False, analytics_enabled=False)
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/caption", "/steer", "/score", "/models"]
    answer = client.predict(handle_file(COFFEE), "baseline", 5, api_name="/caption")
    assert answer == studio.models["baseline"].caption(COFFEE, 5).to_dict()
    assert (
        client.predict(handle_file(COFFEE), api_name="/caption")["caption"]
        == studio.models["enhanced"].caption(COFFEE).text
    )
    for arguments, message in [
        ((handle_file(COFFEE), "owner/repo", 3), "has no model"),
        ((handle_file(COFFEE), "enhanced", 21), "from 1 to 20"),
        ((handle_file(__file__), "enhanced", 3), "not an image"),
        ((str(COFFEE), "enhanced", 3), "No photo was uploaded"),
    ]:
        with pytest.raises(AppError, match=message):
            client.predict(*arguments, api_name="/caption")


def test_every_models_caption_can_be_listed(visit, studio):
    page = visit()
    page.get_by_label("List every model's caption").check()
    expect(page.locator(".glance dt")).to_have_text(studio.names)
    expect(page.locator(".glance dd").last).to_be_visible()
    upload(page, "coffee.jpg", COFFEE.read_bytes())
    expect(page.locator(".glance dd")).to_have_text(
        [studio.models[name].caption(COFFEE, 3).text for name in studio.names]
    )


def test_the_page_says_that_it_waits_for_a_model(visit, studio, monkeypatch):
    page, may_answer, answer = visit(), threading.Event(), studio.caption
    monkeypatch.setattr(studio, "caption", lambda *arguments: may_answer.wait(30) and answer(*arguments))
    page.get_by_label("Right model").select_option("tiny-nic")
    page.get_by_label("List every model's caption").check()
    expect(page.locator("#right-panel")).to_contain_text("Asking tiny-nic…")
    expect(page.get_by_text("asking the other models")).to_be_visible()
    may_answer.set()
    expect(page.locator(".glance dt")).to_have_text(studio.names)
    expect(page.locator("#right-panel")).not_to_contain_text("Asking")


def test_a_model_without_attention_says_so(visit):
    page = visit()
    page.get_by_label("Right model").select_option("tiny-nic")
    expect(page.locator("#right-panel").get_by_text("No attention to show")).to_be_visible()
    expect(page.locator("#right-panel").get_by_role("button", name="Heat")).to_be_hidden()


def test_hard_attention_lights_the_one_cell_that_it_read(visit, studio):
    page, photo = visit(reduced_motion="reduce"), encoded(Image.new("RGB", (300, 300), "white"), "PNG")
    page.get_by_label("Right model").select_option("tiny-hard")
    upload(page, "white.png", photo)
    expect(page.locator("#right-panel")).to_contain_text("hard attention")
    expect(caption(page, "left")).to_have_text(studio.models["baseline"].caption(photo).text)
    page.wait_for_function("document.querySelector('#right-panel canvas').height === 1100")
    centres = canvas(page)[78::157, 78::157].mean(-1)
    assert ((centres > 200) == studio.models["tiny-hard"].caption(photo, 3).attention[0]).all()
