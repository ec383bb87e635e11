"""Record the README's animation and the pictures of docs/app.md from the real app: python assets/record_demo.py"""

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

_SHOWN = ("dog", "astronaut")
_FRAME_MS = 125
_TOUR = Path(__file__).parents[1] / "docs/tour"
# Each picture's link, the element at its top, and its height in pixels.
_PICTURES = {
    "compare": ("photo=astronaut", ".panels", 1040),
    "why": ("tab=why&model=m2", "[data-view=why]", 1100),
    "honest": ("tab=why&model=m2&ask=cause", ".questions", 1050),
    "steer": ("tab=steer&model=m2&require=truck", "#steer", 900),
    "search": ("tab=why&model=m2&ask=else", "[data-view=tree]", 640),
    "album": ("tab=album", "#album", 860),
}
_SETTLED = "![...document.querySelectorAll('[data-phase=outdated], progress')].some((one) => one.checkVisibility())"


def settle(page: Page) -> None:
    for _ in range(2):  # One answer leads to the next question.
        page.wait_for_timeout(1000)
        page.wait_for_function(_SETTLED, timeout=300_000)


def film(page: Page, example: str) -> list[Image.Image]:
    """One pass through the captions. The page's clock is stepped by hand, so that every frame is on time."""
    page.get_by_role("button", name=EXAMPLES[example].title).click()
    while not page.evaluate(_SETTLED):
        page.clock.run_for(20)
    words = max(page.locator(f"#{side}-panel .word").count() for side in ("left", "right"))
    frames: list[Image.Image] = []
    for _ in range((words + 1) * 850 // _FRAME_MS):
        page.clock.run_for(_FRAME_MS)
        frame = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
        frames.append(frame.resize((900, 660), Image.Resampling.LANCZOS))
    return frames


def photograph(page: Page, name: str, top: str, height: int) -> None:
    if name == "compare":
        page.get_by_text("How the marked word is made").click()
    if name == "album":
        page.locator("#album input[type=file]").set_input_files([example.path for example in EXAMPLES.values()])
        page.get_by_label("Sort", exact=True).select_option("trust")
        page.get_by_text("doubted, fit").nth(len(EXAMPLES) - 1).wait_for(timeout=300_000)
    settle(page)
    box = page.locator(top).bounding_box()
    assert box is not None
    box["height"] = height
    Image.open(io.BytesIO(page.screenshot(clip=box, full_page=True))).save(_TOUR / f"{name}.webp", quality=80)


def main() -> None:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium")) or sys.exit("Chromium is not on PATH.")
    app = build_app(Studio(load_models("baseline", "enhanced", [])))
    launch(app, prevent_thread_lock=True, quiet=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1200, "height": 860}, reduced_motion="reduce")
        for name, (link, top, height) in _PICTURES.items():
            page.goto(f"{app.local_url}?{link}")
            photograph(page, name, top, height)
        page = browser.new_page(viewport={"width": 1200, "height": 880})
        page.clock.install(time=0)
        page.goto(f"{app.local_url}?photo=coffee")
        page.add_style_tag(content="#app { --stage: 340px !important; }")  # which leaves room for the judge
        page.wait_for_selector("#right-panel .word")
        page.clock.pause_at(600)
        first, *rest = [frame for example in _SHOWN for frame in film(page, example)]
    first.save(Path(__file__).with_name("demo.webp"), save_all=True, append_images=rest, duration=_FRAME_MS, quality=65)
    app.close()


if __name__ == "__main__":
    main()
