"""The page and the API with a Hub captioner. A tiny one stands under SmolVLM's name."""

import json
import threading

import httpx
import pytest
from gradio_client import Client, handle_file
from playwright.sync_api import expect

import captioner
from captioner import explain
from captioner.models.hub.decoder import HubDecoder
from demo.examples import EXAMPLES
from demo.studio import Studio
from demo.tabs import why
from tests.made_up import CAT, TRAP
from tests.running_app import click, enter, held, open_tab, part, pick, serving, view, width_slider, words


@pytest.fixture
def model(studio):
    return studio.models["smolvlm"]


def ask(address, question, **more):
    asked = {"question": question, "photo": EXAMPLES["cat"].digest, **more}
    return json.loads(httpx.post(f"{address}page/ask", json={"asked": asked}, timeout=60).text.splitlines()[-1])


def test_a_prompt_is_offered_where_it_applies_and_goes_into_links(visit, model):
    page = visit()
    expect(part(page, "prompt")).to_have_count(0)
    pick(page, "smolvlm", "Right model")
    expect(part(page, "prompt")).to_have_attribute("placeholder", model.about.prompt)
    enter(page, "prompt", TRAP)
    expected = model.caption(CAT, prompt=TRAP)
    expect(words(page, "right").locator(".word")).to_have_text(expected.words)
    expect(width_slider(page)).to_have_value("1")
    assert expected.words != model.caption(CAT).words
    expect(words(visit(page.url.partition("?")[2]), "right").locator(".word")).to_have_text(expected.words)

    drawn = "document.querySelector('#right-panel canvas').toDataURL()"
    corrected = page.evaluate(drawn)
    page.get_by_label("Raw attention").check()
    assert page.evaluate(drawn) != corrected
    enter(page, "prompt", "<image>")
    expect(page.locator("#prompt-error")).to_contain_text("one of the model's own marks")
    expect(words(page, "left")).to_be_visible()


def test_compare_offers_the_best_model_with_its_cost(visit, studio, model):
    with serving(Studio(studio.models | {"smolvlm-tuned": model}, judge=False)) as app:
        page = visit(at=app.local_url)
        click(page, "Options")
        expect(part(page, "best")).to_contain_text("best captions, by how often they are true. It downloads 513 MB")
        page.get_by_role("button", name="Show the best").click()
        expect(words(page, "right").locator(".word")).to_have_text(model.caption(CAT).words)
        expect(part(page, "best")).to_have_count(0)
        page.go_back()
        expect(part(page, "best")).to_be_visible()
        page.close()


def test_many_heads_are_a_table_and_slow_views_wait_to_be_started(visit, model, monkeypatch):
    monkeypatch.setattr(why, "_MOST_PICTURES", 4)
    page = visit("photo=cat&tab=why&ask=where&model=smolvlm")
    expect(part(page, "head-table").locator("i")).to_have_count(8)
    part(page, "head-table").locator("i").nth(6).click()
    expect(view(page, "head")).to_contain_text("Layer 2, head 3 gives the photo")
    page.get_by_role("button", name="What made it say that?").click()
    expect(view(page, "honest cost")).to_contain_text("it takes about")
    with held(monkeypatch, explain.attribution, "word_log_probs") as entered:
        view(page, "honest cost").get_by_role("button", name="Work it out").click()
        page.get_by_role("button", name="Stop").wait_for()
        expect(view(page, "honest")).to_contain_text("Testing each place")
        assert entered.wait(30)
        page.get_by_role("button", name="Stop").click()
        expect(view(page, "honest")).to_have_attribute("data-phase", "empty")
    open_tab(page, "Steer")
    enter(page, "prefix", "The catfish ,")
    expect(words(page, "steer").locator(".word").nth(1)).to_contain_text("catfish,")
    expect(view(page, "sentence")).to_have_attribute("data-phase", "fresh")
    open_tab(page, "Why")
    page.get_by_role("button", name="What else might it have said?").click()
    for name in ("tree", "samples"):
        expect(view(page, name)).to_have_attribute("data-phase", "fresh")


def test_the_api_takes_a_prompt(address, model):
    answer = Client(address, verbose=False).predict(handle_file(CAT), "smolvlm", prompt="Why?", api_name="/caption")
    assert answer == model.caption(CAT, prompt="Why?").to_dict()


def test_a_large_model_holds_up_no_small_one_and_stops_when_its_asker_has_gone(address, monkeypatch):
    steps, gone, step = [], threading.Event(), HubDecoder.step

    def waiting(*arguments):
        steps.append(gone.wait(60))
        return step(*arguments)

    monkeypatch.setattr(HubDecoder, "step", waiting)
    asked = {"question": "caption", "photo": EXAMPLES["cat"].digest, "model": "smolvlm", "beam": 20}
    with httpx.stream("POST", f"{address}page/ask", json={"asked": asked}, timeout=60) as response:
        lines = response.iter_lines()
        assert "progress" in next(lines) and "answer" in ask(address, "caption", model="enhanced")
    assert "answer" in ask(address, "caption", model="baseline", beam=7)  # By now the server has seen it go.
    gone.set()
    assert "error" in ask(address, "read", model="smolvlm", prompt="<image>", sentence="")  # It waits in that queue.
    assert len(steps) <= 1


def test_a_request_is_checked_whole(open_run, tiny_model):
    with serving(Studio({"baseline": tiny_model, "enhanced": captioner.load(open_run)}, judge=False)) as app:
        steering = {"model": "enhanced", "ban": "", "paint": "", "use": "focus", "prefix": "a labrador on"}
        assert "labrador" in ask(app.local_url, "steer", require="labrador", **steering)["answer"]["caption"]["words"]
        assert ask(app.local_url, "steer", require="", **steering)["field"] == "prefix"


def test_a_prompt_shapes_no_caption_where_it_is_out_of_sight(visit, studio, model, tiny_model):
    with serving(Studio({"baseline": tiny_model, "enhanced": tiny_model, "smolvlm": model}, judge=False)) as app:
        page, plain = visit("photo=cat&right=smolvlm", app.local_url), model.caption(CAT)
        enter(page, "prompt", "<image>")
        expect(page.locator("#prompt-error")).to_be_visible()
        pick(page, "enhanced", "Right model")
        click(page, "A decade of models")
        page.get_by_label("List every model").check()
        expect(view(page, "line smolvlm").locator(".sentence > span:not(.cut)")).to_have_text(plain.words)
        assert plain.cut_off
        expect(view(page, "line smolvlm")).to_contain_text("cut off at the length limit")

        open_tab(page, "Compare")
        pick(page, "smolvlm", "Right model")
        open_tab(page, "Album")
        page.locator("#album input[type=file]").set_input_files(CAT)
        expect(part(page, "gallery")).to_contain_text("cut off at the length limit")
        page.get_by_role("button", name="in Compare").click()
        expect(words(page, "right").locator(".word")).to_have_text(plain.words)
        expect(part(page, "prompt")).to_have_value("")
        page.close()


@pytest.mark.parametrize(
    ("typed", "banned"),
    [
        ("eye", ["eye", "eyes"]),
        ("red feet", ["red feet", "red foot"]),
        ("glass", ["glass", "glasses"]),
        ("as, a", ["as", "a"]),
    ],
)
def test_steer_bans_any_noun_in_both_numbers(address, typed, banned):
    steering = {"prefix": "", "require": "", "paint": "", "use": "focus"}
    assert ask(address, "steer", model="smolvlm", beam=1, ban=typed, **steering)["answer"]["read"]["ban"] == banned
