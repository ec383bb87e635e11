"""A long text on the page. A tiny model is made to say it."""

import json
import threading

import pytest
import torch
from playwright.sync_api import expect

import captioner
from captioner.models.hub.decoder import HubDecoder
from demo.studio import Studio
from tests.running_app import click, open_tab, part, save, serving, view, words

TEXT = "A cat on the red bus. " * 6 + "\n\n1. 猫和狗 🐱\n2. " + "The dog and a fish on a mat. " * 6 + "catfish"
LINK = "photo=cat&right=smolvlm&prompt=Say+it+all&block_repeats=false"


@pytest.fixture
def scripted(tiny_captioner, tiny_model, monkeypatch):
    """The app's address, and an event without which the model stops halfway."""
    model, going_on, step = captioner.load(tiny_captioner("idefics3")[0]), threading.Event(), HubDecoder.step
    script, prompt = [*model.vocabulary.encode(TEXT), model.vocabulary.end], model.decoder.prompt_tokens("Say it all")

    def by_the_script(decoder, state, tokens):
        result, state = step(decoder, state, tokens)
        if (done := state.length - len(prompt)) == len(script) - 20:
            while not going_on.wait(0.05):
                captioner.support.progress.before_pass.get()()
        result.log_probs[..., script[min(done, len(script) - 1)]] = torch.tensor(0.0)
        return result, state

    monkeypatch.setattr(HubDecoder, "step", by_the_script)
    with serving(Studio({"baseline": tiny_model, "enhanced": tiny_model, "smolvlm": model}, judge=False)) as app:
        yield app.local_url, going_on
        going_on.set()


def test_words_show_as_they_are_written_and_stop_keeps_them_with_their_maps(visit, scripted):
    address, going_on = scripted
    page = visit(LINK, address)
    expect(part(page, "draft")).to_contain_text("1. 猫和狗 🐱 2. The dog and a fish on a mat. The dog")
    expect(view(page, "right").get_by_role("img", name="The photo", exact=True)).to_be_visible()
    click(page, "Stop")
    expect(words(page, "right")).to_contain_text("… stopped")
    kept = json.loads(save(page, "Numbers").path().read_text())[1]
    assert TEXT.startswith(kept["caption"]) and 50 < len(kept["words"]) == len(kept["attention"]) and kept["cut_off"]
    page.reload()
    open_tab(page, "Why")
    expect(words(page, "why").locator(".word")).to_have_text(kept["words"])
    going_on.set()
    click(page, "Let it finish")
    expect(words(page, "why").locator(".word").last).to_have_text("catfish")
    assert words(page, "why").text_content() == TEXT
    page.close()


def test_the_photo_stays_in_view_and_the_other_views_show_a_window(visit, scripted):
    address, going_on = scripted
    going_on.set()
    page = visit(f"{LINK}&tab=why&ask=else&word=70", address, viewport={"width": 1280, "height": 700})
    said = words(page, "why").locator(".word").all_inner_texts()
    for shown in (words(page, "why").locator("[aria-current=true]"), part(page, "stage").locator("canvas")):
        expect(shown).to_be_in_viewport()
    expect(part(page, "rivals").locator(".chosen .bar-label")).to_have_text(said[70].rstrip("."))
    expect(part(page, "finalists").locator("td.sentence")).to_have_text(f"… {' '.join(said[60:80])} …")
    expect(part(page, "tree").locator(".textpoint").first).to_be_attached()
    assert part(page, "tree").locator(".plot").evaluate("plot => plot.layout.xaxis.range") == [59.6, 80.6]
    expect(view(page, "samples")).to_have_attribute("data-phase", "fresh")
    assert "words 61 to 80" in save(page, "SVG").path().read_text()
    words(page, "why").get_by_role("button", name="猫").click()
    expect(part(page, "rivals").locator(".chosen .bar-label")).to_have_text("猫")
    expect(part(page, "tree")).to_contain_text("🐱")
    for name in ("why", "inside", "layers", "tree"):
        expect(view(page, name)).not_to_contain_text("\ufffd")
    open_tab(page, "Steer")
    words(page, "steer").get_by_role("button", name="catfish").click()
    expect(view(page, "steered rivals")).to_contain_text("In place of “catfish”")
    page.close()
