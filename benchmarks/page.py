"""How soon after its load the page has drawn an example, and how many frames a second its outlines glide at."""

import os
import shutil
import statistics

from playwright.sync_api import Browser, sync_playwright

from benchmarks.server import serving
from demo.examples import EXAMPLES

# Resolves at the frame that shows both captions, with the time since the load event and since the request.
_WATCH = """window.drawn = new Promise((done) => {
  const look = () => {
    if (document.querySelectorAll(".panels [data-phase=fresh]").length < 2) return requestAnimationFrame(look);
    const now = performance.now();
    done([now - performance.getEntriesByType("navigation")[0].loadEventEnd, now]);
  };
  look();
});"""
_FRAMES = """(seconds) => new Promise((done) => {
  const times = [];
  const note = (time) => {
    times.push(time);
    if (time - times[0] < 1000 * seconds) requestAnimationFrame(note);
    else done(times.slice(1).map((time, at) => time - times[at]));
  };
  requestAnimationFrame(note);
})"""
_SCREENS = {"1280×800": (1280, 800), "390×844": (390, 844)}
_LATE_MS = 25  # A frame at 60 a second has 16.7.


def first_view(browser: Browser, address: str) -> list[float]:
    """In a browser with nothing cached."""
    with browser.new_page() as page:
        page.add_init_script(_WATCH)
        page.goto(address)
        return page.evaluate("drawn")


def main() -> None:
    with serving("app.py", "--no-judge") as app, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))
        links = [f"{app.address}/?photo={name}" for name, example in EXAMPLES.items() if example.listed]
        for title in ("Each example's first visitor", "Its second"):
            loaded, asked = zip(*(first_view(browser, link) for link in links), strict=True)
            print(
                f"{title}: drawn {statistics.median(loaded):.0f} ms after the load, and {max(loaded):.0f} at most. "
                f"That is {statistics.median(asked):.0f} ms after the request."
            )
        for title, (width, height) in _SCREENS.items():
            with browser.new_page(viewport={"width": width, "height": height}) as page:
                page.goto(app.address)
                page.wait_for_selector("#right-panel .word")
                gaps = page.evaluate(_FRAMES, 10)
            late = sum(gap > _LATE_MS for gap in gaps)
            print(f"At {title}: {1000 / statistics.mean(gaps):.1f} frames a second, and {late} of {len(gaps)} late.")


if __name__ == "__main__":
    main()
