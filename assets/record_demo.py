"""Record the README's animation, a link's preview and the tour of docs/app.md: python assets/record_demo.py"""

import io
import os
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from demo.app import build_app, launch
from demo.examples import EXAMPLES
from demo.routes import STATIC
from demo.studio import Studio, load_models

_SHOWN = ("kingfisher", "kitten")
_FRAME_MS = 85
_TOUR = Path(__file__).parents[1] / "docs/tour"
# Each picture's link, the element at its top, and its height in pixels.
_PICTURES = {
    "compare": ("photo=kitten", "#compare", 650),
    "learn": ("tab=learn&step=looking", "#learn", 660),
    "why": (
        "photo=dog&tab=why&model=smolvlm&prompt=Describe this image in detail.&max_length=90&word=11",
        "[data-view=why]",
        900,
    ),
    "honest": ("photo=dog&tab=why&model=m2&ask=cause", ".questions", 1050),
    "steer": ("photo=dog&tab=steer&model=m2&require=truck", "#steer", 720),
    "search": ("photo=dog&tab=why&model=m2&ask=else", "[data-view=tree]", 640),
    "album": ("tab=album", "#album", 700),
}
_SETTLED = "![...document.querySelectorAll('[data-phase=outdated], progress')].some((one) => one.checkVisibility())"


def settle(page: Page) -> None:
    for _ in range(3):  # One answer leads to the next question.
        page.wait_for_timeout(1000)
        page.wait_for_function(_SETTLED, timeout=300_000)


def film(page: Page, example: str) -> list[Image.Image]:
    """One pass through the captions. The page's clock is stepped by hand, so that every frame is on time."""
    page.get_by_role("button", name=EXAMPLES[example].title).click()
    while not page.evaluate(_SETTLED):
        page.clock.run_for(20)
    steps = int(page.get_by_label("Word", exact=True).get_attribute("max") or 0)
    frames: list[Image.Image] = []
    for _ in range((steps + 1) * 850 // _FRAME_MS):
        page.clock.run_for(_FRAME_MS)
        frame = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
        frames.append(frame.resize((960, 600), Image.Resampling.LANCZOS))
    return frames


def photograph(page: Page, name: str, top: str, height: int) -> None:
    if name == "album":
        page.get_by_role("button", name="Try it with these").click()
        page.get_by_label("Sort", exact=True).select_option("trust")
        page.get_by_text("doubted, fit").nth(5).wait_for(timeout=300_000)
    settle(page)
    box = page.locator(top).bounding_box()
    assert box is not None
    box.update({"x": 0, "y": box["y"] - 8, "width": 1280, "height": height + 8})
    Image.open(io.BytesIO(page.screenshot(clip=box, full_page=True))).save(_TOUR / f"{name}.webp", quality=80)


def preview(page: Page) -> None:
    """The two panels under the app's name."""
    page.set_viewport_size({"width": 1200, "height": 630})
    hidden = ".picker, header > :not(h1), .attention-key ~ *, .attention-key .link"
    page.add_style_tag(content=f"#app :is({hidden}) {{ display: none !important; }} #app .panels {{ --stage: 400px; }}")
    settle(page)
    page.screenshot(path=STATIC / "preview.jpg", quality=85)


def main() -> None:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium")) or sys.exit("Chromium is not on PATH.")
    app = build_app(Studio(load_models("baseline", "enhanced", [])))
    launch(app, prevent_thread_lock=True, quiet=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        for name, (link, top, height) in _PICTURES.items():
            page.goto(f"{app.local_url}?{link}")
            photograph(page, name, top, height)
        page.goto(str(app.local_url))
        preview(page)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.clock.install(time=0)
        page.goto(f"{app.local_url}?photo=coffee")
        page.wait_for_selector("#right-panel .word")
        page.clock.pause_at(600)
        first, *rest = [frame for example in _SHOWN for frame in film(page, example)]
    first.save(Path(__file__).with_name("demo.webp"), save_all=True, append_images=rest, duration=_FRAME_MS, quality=50)
    app.close()


if __name__ == "__main__":
    main()
