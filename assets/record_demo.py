"""Record the README's animation and the tour's pictures from the real app: python assets/record_demo.py"""

import io
import os
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from demo.app import build_app, launch
from demo.examples import EXAMPLES
from demo.studio import Studio, load_models
from demo.tabs import TABS

_SHOWN = ("cat", "coffee")
_FRAME_MS = 125
_TOUR = Path(__file__).parents[1] / "docs/tour"
_TOUR_HEIGHTS = {"why": 1300, "beams": 770, "steer": 800, "honest": 800, "album": 800}  # at most, in pixels


def film(page: Page, example: str) -> list[Image.Image]:
    """One pass through the captions. The page's clock is stepped by hand, so that every frame is on time."""
    page.get_by_title(EXAMPLES[example].title).click()
    while not page.locator(f".picker:not(.busy) [data-name={example}][aria-pressed=true]").count():
        page.clock.run_for(20)
    words = max(page.locator(f"#{side}-panel .player-word").count() for side in ("left", "right"))
    frames: list[Image.Image] = []
    for _ in range((words + 1) * 850 // _FRAME_MS):
        page.clock.run_for(_FRAME_MS)
        frame = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
        frames.append(frame.resize((900, 600), Image.Resampling.LANCZOS))
    return frames


def photograph_tabs(page: Page) -> None:
    page.evaluate("window.exploredModel = 'm2'")
    page.get_by_title(EXAMPLES["coffee"].title).click()
    page.wait_for_selector(".picker:not(.busy) [data-name=coffee][aria-pressed=true]")
    _TOUR.mkdir(exist_ok=True)
    for tab in (tab for tab in TABS if tab.name in _TOUR_HEIGHTS):
        page.get_by_role("tab", name=tab.title).click()
        view = page.locator(f"#{tab.name} .view")
        if tab.name == "steer":
            view.get_by_label("Require").fill("spoon")
        if tab.name == "album":
            view.locator("input[type=file]").set_input_files([example.path for example in EXAMPLES.values()])
            view.get_by_label("Search by sentence").fill("a cup of coffee on a table")
        for _ in range(3):  # One answer leads to the next question.
            page.wait_for_timeout(1000)
            page.wait_for_selector(f"#{tab.name} .view[aria-busy=false]", timeout=120_000)
        picture = Image.open(io.BytesIO(view.screenshot()))
        top = picture.crop((0, 0, picture.width, min(picture.height, _TOUR_HEIGHTS[tab.name])))
        top.save(_TOUR / f"{tab.name}.webp", quality=80)


def main() -> None:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium")) or sys.exit("Chromium is not on PATH.")
    app = build_app(Studio(load_models("baseline", "enhanced", [])))
    launch(app, prevent_thread_lock=True, quiet=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1200, "height": 1400}, reduced_motion="reduce")
        page.goto(str(app.local_url))
        photograph_tabs(page)
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.clock.install(time=0)
        page.goto(str(app.local_url))
        page.wait_for_selector("#right-panel .player-word")
        page.clock.pause_at(600)
        first, *rest = [frame for example in _SHOWN for frame in film(page, example)]
    first.save(Path(__file__).with_name("demo.webp"), save_all=True, append_images=rest, duration=_FRAME_MS, quality=65)
    app.close()


if __name__ == "__main__":
    main()
