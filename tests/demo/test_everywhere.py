"""What holds on every tab: it is accessible, nothing jumps, and its link can be shared."""

import io
from pathlib import Path

import httpx
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from playwright.sync_api import expect

from tests.made_up import shape_photo
from tests.running_app import PHONE, choose, click, open_tab, part, set_width

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
STEPS = ["2 Looking", "3 Choosing", "4 Searching", "5 Learning", "6 A decade"]


def settle(page):
    expect(page.locator("[data-phase=outdated]").filter(visible=True)).to_have_count(0)


@pytest.mark.skipif(not AXE.exists(), reason="axe-core is not installed. `make lint` installs it.")
@pytest.mark.parametrize("screen", [{"color_scheme": "light"}, PHONE | {"color_scheme": "dark"}])
def test_axe_finds_no_serious_fault(visit, screen):
    page, faults = visit("model=shapes-model", **screen), []
    page.add_script_tag(path=AXE)
    for tab, buttons in {"Compare": ["Options"], "Learn": STEPS, "Why": [], "Steer": [], "Album": []}.items():
        open_tab(page, tab)
        for title in (None, *buttons):
            if title:
                click(page, title)
            settle(page)
            found = page.evaluate("axe.run({resultTypes: ['violations']}).then(({ violations }) => violations)")
            serious = [one for one in found if one["impact"] in ("serious", "critical")]
            faults += [(tab, title, one["id"], node["html"][:120]) for one in serious for node in one["nodes"][:2]]
    assert faults == []


@pytest.mark.parametrize("screen", [{}, PHONE])
def test_nothing_jumps_as_answers_arrive(visit, address, screen):
    page, shifts = visit(**screen), {}
    page.add_init_script("""window.shift = 0;
      new PerformanceObserver((list) => { for (const { value } of list.getEntries()) shift += value; })
        .observe({ type: "layout-shift" });""")
    for link in ("", "photo=dog", "tab=learn", "tab=learn&step=looking", "tab=why", "tab=steer"):
        page.goto(f"{address}?{link}")
        expect(page.locator("[data-phase=fresh]").first).to_be_attached()
        settle(page)
        shifts[link] = page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(shift))))"
        )
    assert max(shifts.values()) < 0.01, shifts


def test_share_copies_the_link_and_never_ones_own_photo(visit, address):
    page = visit("", permissions=["clipboard-read", "clipboard-write"])
    set_width(page, 5)
    click(page, "Share")
    expect(page.get_by_text("The link is copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == f"{address}?beam=5&photo=kingfisher"
    page.keyboard.press("Escape")
    choose(page, shape_photo("red", "ring"))
    click(page, "Share")
    expect(page.get_by_text("Your photo is not in it")).to_be_visible()


def test_a_links_preview_has_our_title_and_picture(address):
    answer = httpx.get(f"{address}?photo=dog&tab=learn")
    tags = {
        tag["property"]: tag["content"] for tag in BeautifulSoup(answer.text, "html.parser").select("meta[property]")
    }
    assert tags["og:title"].startswith("Captioner") and "gradio" not in answer.text.lower()
    assert Image.open(io.BytesIO(httpx.get(tags["og:image"]).content)).size == (1200, 630)


def test_an_empty_album_offers_the_examples(visit):
    page = visit("tab=album")
    page.get_by_label("Album's model").select_option("shapes-model")
    click(page, "Try it with these")
    expect(part(page, "count")).to_have_text("6 photos.")
    expect(part(page, "invitation")).to_have_count(0)
