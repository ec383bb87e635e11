"""Fixtures for the running app, and for Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from demo.app import build_app, launch
from demo.studio import Studio, load_models

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def studio(tiny_run, tiny_runs):
    runs = [tiny_run, *map(tiny_runs, ("nic", "hard", "m2", "lstnet"))]
    return Studio(load_models("baseline", "enhanced", list(map(str, runs))))


@pytest.fixture(scope="session")
def address(studio):
    app = build_app(studio)
    launch(app, prevent_thread_lock=True, quiet=True, server_name="127.0.0.1")
    yield app.local_url
    app.close()


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on PATH. Install it, or set CHROMIUM to its program.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--use-fake-device-for-media-stream"])


@pytest.fixture
def visit(browser, address):
    """Open the page. Afterwards, check that no script failed and that no other host was asked for anything."""
    pages, faults = [], []

    def visit(**options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}} | options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith((address, "data:", "blob:")) or faults.append(r.url))
        page.goto(address)
        for side in ("left", "right"):
            expect(page.locator(f"#{side}-panel .player-caption")).to_contain_text("cat")
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []
