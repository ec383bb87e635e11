"""Fixtures for the running app, and for Chromium."""

import contextlib
import os
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from demo.app import build_app, launch
from demo.examples import EXAMPLES
from demo.studio import Studio, load_models
from tests.made_up import encoded

expect.set_options(timeout=30_000)
FAKE_WEBCAM = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
COFFEE = EXAMPLES["coffee"].path
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@contextlib.contextmanager
def serving(studio, examples=EXAMPLES, pair=None, **options):
    app = build_app(studio, examples, pair)
    launch(app, prevent_thread_lock=True, quiet=True, server_name="127.0.0.1", **options)
    try:
        yield app
    finally:
        app.close(verbose=False)


@contextlib.contextmanager
def held(monkeypatch, owner, name):
    """Calls of that function wait until the block ends. It gives an event that the first one sets."""
    entered, released, original = threading.Event(), threading.Event(), getattr(owner, name)

    def waiting(*arguments, **options):
        entered.set()
        released.wait(60)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, waiting)
    try:
        yield entered
    finally:
        released.set()


@pytest.fixture(scope="session")
def studio(tiny_run, tiny_runs, tiny_captioner):
    runs = [tiny_run, *map(tiny_runs, ("nic", "hard", "m2", "lstnet"))]
    models = load_models("baseline", "enhanced", list(map(str, runs)))
    return Studio(models | {"smolvlm": tiny_captioner("idefics3")[1]}, judge=False)


@pytest.fixture(scope="session")
def address(studio):
    with serving(studio) as app:
        yield app.local_url


@pytest.fixture(scope="module")
def browser():
    # The headless shell opens a page in two thirds of the time.
    names = [os.environ.get("CHROMIUM", "chromium-headless-shell"), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on PATH. Install it, or set CHROMIUM to its program.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FAKE_WEBCAM)


@pytest.fixture
def visit(browser, address):
    """Open the page. Afterwards, check that no script failed and that no other host was asked for anything."""
    pages, faults = [], []

    def visit(link="photo=cat", at=address, **options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}, "reduced_motion": "reduce"} | options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith((at, "data:", "blob:")) or faults.append(r.url))
        page.goto(f"{at}?{link}")
        expect(page.locator("[data-phase=fresh], [role=tabpanel]#album").filter(visible=True).first).to_be_visible()
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def view(page, name):
    return page.locator(f"[data-view='{name}']")


def words(page, name):
    """A view's caption, once it is that of the present state."""
    return page.locator(f"[data-view='{name}'][data-phase=fresh]").get_by_role("toolbar")


def part(page, name):
    return page.locator(f"[data-part={name}]").filter(visible=True)


def open_tab(page, title):
    page.get_by_role("tab", name=title).click()


def pick(page, model, label="Model"):
    page.get_by_role("combobox", name=label, exact=True).select_option(model)


def enter(page, field, text):
    part(page, field).fill(text)
    part(page, field).press("Enter")


def click(page, *titles):
    for title in titles:
        page.get_by_role("button", name=title, exact=True).click()


def width_slider(page):
    return page.get_by_role("slider", name="Beam width")


def set_width(page, width):
    width_slider(page).fill(str(width))


def swipe(page, target, across, down):
    """A finger on its middle, for ten steps of that many pixels."""
    target.evaluate("node => node.scrollIntoView({block: 'center'})")
    box, touch = target.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for step in range(12):
        kind = "touchStart" if step == 0 else "touchEnd" if step == 11 else "touchMove"
        points = [{"x": x + across * step, "y": y + down * step}] * (step < 11)
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def as_file(name, content):
    return {"name": name, "mimeType": "", "buffer": content if isinstance(content, bytes) else encoded(content, "PNG")}


def upload(page, content, name="mine.png"):
    page.locator(".picker input[type=file]").set_input_files(as_file(name, content))


def choose(page, content):
    upload(page, content)
    expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)


def expect_captions(page, studio, photo, beam_width=None):
    for side, name in (("left", "baseline"), ("right", "enhanced")):
        expect(words(page, side)).to_have_text(studio.models[name].caption(photo, beam_width).text)


def save(page, kind, nth=0):
    page.get_by_role("button", name="Save", exact=True).nth(nth).click()
    with page.expect_download() as download:
        page.get_by_role("button", name=kind).click()
    return download.value
