"""The app's own components. Each is a .html, a .js and a .css file in static/."""

from pathlib import Path
from typing import Any

import gradio as gr
import pydantic
from gradio.events import Dependency

STATIC = Path(__file__).parent / "static"
_ANYTHING = pydantic.TypeAdapter[object](Any)  # It writes NaN as null, which a browser can read.


def packaged(name: str, source: str) -> Path:
    """A folder that a wheel carries inside this package as `name`, and a checkout or a Space has at `source`."""
    inside = Path(__file__).parent / name
    return inside if inside.is_dir() else Path(__file__).parents[1] / source


def widget(name: str, value: Any, *, uses: tuple[str, ...] = (), **options: Any) -> gr.HTML:
    """The script, after those that it `uses`, runs once with Gradio's element, props, watch, trigger and upload.

    Templates hold no placeholders. Scripts write all values as text, and what they draw survives an update.
    """
    return gr.HTML(
        value,
        html_template=(STATIC / f"{name}.html").read_text(encoding="utf-8"),
        js_on_load="\n".join((STATIC / f"{script}.js").read_text(encoding="utf-8") for script in (*uses, name)),
        apply_default_css=False,
        **options,
    )


def packed(value: object) -> str:
    """JSON text, for a prop with many numbers. Gradio's page would otherwise wrap and copy each of them, many times."""
    return _ANYTHING.dump_json(value).decode()


def announce_failure(event: Dependency, name: str) -> None:
    """Tell the page's scripts when the queue is full or the server is gone, so that they stop waiting."""
    script = f"() => document.dispatchEvent(new CustomEvent('failed', {{detail: '{name}'}}))"
    event.failure(None, js=script, api_visibility="private")
