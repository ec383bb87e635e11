"""From a move of the beam slider, or a steering word, to the new caption on screen, against a trivial Gradio event."""

import os
import shutil
import time

from playwright.sync_api import Page, sync_playwright

import captioner
from benchmarks.server import serving
from benchmarks.timing import ROOT, report, side_by_side

_TRIVIAL = """
import gradio as gr
with gr.Blocks() as app:
    slider, text = gr.Slider(1, 20, step=1, elem_classes="beam"), gr.HTML(elem_id="echo")
    slider.change(str, slider, text, show_progress="hidden")
app.launch(ssr_mode=False)
"""
# Sets an input as a user would, and waits until the watched element has changed, with nothing outdated left in it.
_ACT = """([input, value, watched]) => new Promise((done) => {
  const host = document.querySelector(watched);
  const observer = new MutationObserver(() => {
    if (host.querySelector("[data-phase=outdated]")) return;
    observer.disconnect();
    requestAnimationFrame(done);
  });
  observer.observe(host, { childList: true, characterData: true, subtree: true });
  const element = Object.assign(document.querySelector(input), { value });
  element.dispatchEvent(new Event("input", { bubbles: true }));
  element.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
})"""
_SLIDER, _WIDTHS, _BEGINNINGS = ".beam input[type=range]", (5, 4), ("two", "the")


def main() -> None:
    pair = [captioner.load(name) for name in ("baseline", "enhanced")]
    features = [model.encode(ROOT / "assets/examples/cat.jpg") for model in pair]
    with serving("-c", _TRIVIAL) as trivial, serving("app.py", "--no-judge") as app, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))

        def opened(address: str) -> Page:
            page = browser.new_page(reduced_motion="reduce")
            page.goto(f"{address}/?photo=cat")
            page.wait_for_selector(_SLIDER)
            return page

        echo, compare, steer = map(opened, (trivial.address, app.address, app.address))
        steer.get_by_role("tab", name="Steer").click()
        steer.wait_for_selector("[data-view=sentence][data-phase=fresh]")
        time.sleep(2)
        seconds = side_by_side(
            {
                "trivial": lambda at: echo.evaluate(_ACT, [_SLIDER, _WIDTHS[at % 2], "#echo .html-container"]),
                "slider": lambda at: compare.evaluate(_ACT, [_SLIDER, _WIDTHS[at % 2], ".panels"]),
                "both": lambda at: [
                    model.caption(encoded, _WIDTHS[at % 2]) for model, encoded in zip(pair, features, strict=True)
                ],
                "steer": lambda at: steer.evaluate(
                    _ACT, ["#steer [data-part=prefix]", _BEGINNINGS[at % 2], "#steer .result-first"]
                ),
                "one": lambda at: pair[1].caption(features[1], prefix=_BEGINNINGS[at % 2]),
            },
            30,
        )
    print(f"A trivial event takes {1000 * seconds['trivial']:.0f} ms.")
    for title, ours, decode in (("The beam slider", "slider", "both"), ("Steering", "steer", "one")):
        report({"Two trivial events and the decoding": 2 * seconds["trivial"] + seconds[decode], title: seconds[ours]})


if __name__ == "__main__":
    main()
