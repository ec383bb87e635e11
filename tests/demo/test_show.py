"""The app on models in memory."""

import dataclasses

import httpx
import psutil
import pytest
import torch
from playwright.sync_api import expect

import captioner
import demo
from captioner import CaptionerError
from captioner.decoders.custom import CustomDecoder
from captioner.models.building import from_checkpoint
from tests.made_up import CAT
from tests.own_decoders import Mine
from tests.running_app import open_tab, words


@pytest.fixture(scope="module")
def mine():
    """An untrained decoder of a student's, with the baseline's encoder and words."""
    baseline = captioner.load("baseline")
    torch.manual_seed(0)
    decoder = CustomDecoder(Mine, baseline.encoder.feature_size, len(baseline.vocabulary))
    config = dataclasses.replace(baseline.checkpoint.config, name="Mine")
    return from_checkpoint(dataclasses.replace(baseline.checkpoint, config=config, decoder=decoder), baseline.encoder)


@pytest.fixture(scope="module")
def address(mine):
    app = demo.show(mine, "baseline")
    yield app.url
    app.close()


def listening():
    return {link.laddr for link in psutil.Process().net_connections() if link.status == psutil.CONN_LISTEN}


def pair_of(app):
    setup = httpx.get(f"{app.url}page/setup", timeout=120).json()
    return setup["left"], setup["right"]


def test_the_page_opens_on_the_two_models_and_says_what_a_plain_module_cannot_show(visit, mine):
    page = visit()
    expect(words(page, "left")).to_contain_text(mine.caption(CAT).text)
    expect(words(page, "right")).to_have_text(captioner.load("baseline").caption(CAT).text)
    page = visit("photo=cat&model=Mine&tab=learn&step=looking")
    expect(page.get_by_text("Mine returns its attention, but not the scores")).to_be_visible()
    open_tab(page, "Why")
    expect(page.get_by_text("Mine returns one map for each word")).to_be_visible()


def test_it_stays_on_loopback_and_each_call_replaces_the_last(mine, monkeypatch):
    monkeypatch.setenv("GRADIO_SHARE", "true")
    monkeypatch.setattr("gradio.http_server.LOCALHOST_NAME", "127.0.0.2")  # as GRADIO_SERVER_NAME sets it
    monkeypatch.setattr("gradio.utils.is_hosted_notebook", lambda: True)
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **options: pytest.fail("It made a public link."))
    first = demo.show(mine)
    assert pair_of(first) == ("Mine", "baseline") and first.url.startswith("http://127.0.0.1:")
    before = listening()

    for wrong, message in ((Mine, "show takes models"), ("no-such-model", "is no folder")):
        with pytest.raises(CaptionerError, match=message):
            demo.show(wrong)
    assert pair_of(first) == ("Mine", "baseline")

    second = demo.show(mine, mine)
    assert pair_of(second) == ("Mine", "Mine (2)") and len(listening()) == len(before)
    second.close()
    assert len(listening()) == len(before) - 1
