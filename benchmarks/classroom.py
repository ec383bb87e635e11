"""Thirty clients at once, the Compare page beside a slow view, and 1,000 uploads."""

import os
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import sync_playwright

from benchmarks.server import Server, serving
from benchmarks.timing import jpegs, report
from demo.limits import SWEEP_SECONDS


def thirty(server: Server) -> None:
    def visit(photo: bytes) -> list[str]:
        file = server.upload(photo)
        return [server.call("caption", file, name, None)["caption"] for name in ("baseline", "enhanced")]

    photos, start = list(jpegs(60)), time.perf_counter()
    alone, middle = list(map(visit, photos)), time.perf_counter()
    with ThreadPoolExecutor(30) as pool:  # A byte after its end makes a JPEG new to the server.
        together = list(pool.map(visit, [photo + b"\0" for photo in photos]))
    report({"60 photos, one client": middle - start, "60 photos, thirty clients at once": time.perf_counter() - middle})
    same = sum(text == other for text, other in zip(alone, together, strict=True))
    print(f"{same} of 60 got the captions that they get alone.")


def beside_a_slow_view(server: Server) -> None:
    photos = jpegs(20, seed=1)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))
        compare, *others = pages = [browser.new_page(reduced_motion="reduce") for _ in range(4)]
        for page in pages:
            page.goto(server.address)
            page.wait_for_selector("#right-panel .word")

        def new_photo() -> float:
            file, start = {"name": "photo.jpg", "mimeType": "", "buffer": next(photos)}, time.perf_counter()
            compare.locator(".picker input[type=file]").set_input_files(file)  # type: ignore[arg-type]
            compare.wait_for_function("!document.querySelector('.picker.busy, .panels [data-phase=outdated]')")
            return time.perf_counter() - start

        idle = statistics.median(new_photo() for _ in range(7))
        for page, example in zip(others, ("cat", "coffee", "rocket"), strict=True):
            page.goto(f"{server.address}/?tab=why&photo={example}")
        others[0].wait_for_selector("[data-view=why][data-phase=fresh]")
        busy = statistics.median(new_photo() for _ in range(7))
        assert any(page.locator("#why [aria-busy=true]").count() for page in others), "The slow work ended too soon."
    report({"A new photo on the Compare page": idle, "The same, while three visitors run attribution": busy})


def thousand_uploads(server: Server) -> None:
    for done in range(250, 1001, 250):
        with ThreadPoolExecutor(8) as pool:
            list(
                pool.map(
                    lambda photo: server.call("caption", server.upload(photo), "baseline", 1), jpegs(250, seed=done)
                )
            )
        time.sleep(SWEEP_SECONDS + 1)
        files = [file.stat().st_size for file in server.uploads.rglob("[!.]*") if file.is_file()]
        print(
            f"After {done:,} uploads: {server.megabytes():,.0f} MB of memory, and {len(files)} files of "
            f"{sum(files) / 1e6:.0f} MB."
        )


if __name__ == "__main__":
    for trial in (thirty, beside_a_slow_view, thousand_uploads):
        with serving("app.py", "--no-judge") as running:
            trial(running)
