"""The Compare page: one photo, two models. Its photo picker and beam slider stand above all tabs."""

import html
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from captioner import CaptionerError, load_photo
from captioner.photo import MAX_BYTES
from captioner.search.beam import MAX_BEAM_WIDTH
from demo.examples import EXAMPLES
from demo.panel import panel_value
from demo.server.errors import shown_to_visitor
from demo.server.uploads import uploaded_path
from demo.studio import Studio, data_url
from demo.widgets import announce_failure, packed, widget

_SIDES = {"left": "baseline", "right": "enhanced"}
_THUMBNAIL_SIDE = 160
_GUIDE = (
    "The bright part of each photo is where the model looked for the marked word. The bar under a word is its "
    "probability. The gate rises when the model leans on the photo, and falls when it goes by the words so far. "
    "Captions can be wrong or biased: these models often guess a person's gender, for one."
)


def build_compare_page(studio: Studio, more_tabs: Callable[[gr.State], None] = lambda photo: None) -> None:
    """`more_tabs` adds tabs after this one. It gets the visitor's photo."""

    def panels(photo: Path, left: str, right: str, beam_width: int, everyone: bool = False) -> list[Any]:
        results = [(name, studio.caption(photo, name, beam_width)) for name in (left, right)]
        values = [packed(panel_value(name, studio.models[name], result)) for name, result in results]
        listed = [[name, text(photo, name, beam_width)] for name in (studio.names if everyone else (left, right))]
        about = {name: model.checkpoint.config.description for name, model in list(studio.models.items())}
        return [{"captions": listed, "everyone": everyone, "about": about}, *values]

    def text(photo: Path, name: str, beam_width: int) -> str:
        try:
            return studio.caption(photo, name, beam_width).caption.text
        except CaptionerError as error:  # One model that cannot load is no reason to show none.
            return f"({error})"

    first_name, first = next(iter(EXAMPLES.items()))
    first_width = studio.models["enhanced"].checkpoint.config.search.beam_width
    first_glance, *first_panels = panels(first.path, _SIDES["left"], _SIDES["right"], first_width)
    examples = [
        {"name": name, "title": example.title, "thumbnail": data_url(load_photo(example.path), _THUMBNAIL_SIDE)}
        for name, example in EXAMPLES.items()
    ]

    photo = gr.State(first.path)  # the last good one
    with gr.Row(elem_id="inputs"):
        with gr.Column(scale=2, min_width=340):
            picker = widget("picker", {"example": first_name}, examples=examples, max_bytes=MAX_BYTES)
        with gr.Column(scale=1, min_width=260):
            beam = gr.Slider(
                1,
                MAX_BEAM_WIDTH,
                first_width,
                step=1,
                precision=0,
                label="Beam width",
                info="How many captions the search weighs at once",
                buttons=[],
                elem_id="beam",
            )
    # Gradio would fail the whole event, an upload too, on a number half typed into the slider's box.
    beam.preprocess = lambda payload: _nearest_width(payload, first_width)  # type: ignore[method-assign]
    with gr.Tabs(elem_id="tabs"):
        with gr.Tab("Compare"):
            everyone = gr.Checkbox(label="List every model's caption", container=False, elem_id="everyone")
            choices, views = [], [widget("glance", first_glance, elem_id="glance")]
            with gr.Row(elem_id="panels"):
                for (side, name), value in zip(_SIDES.items(), first_panels, strict=True):
                    with gr.Column(elem_id=f"{side}-panel", elem_classes="panel-card", min_width=320):
                        label = f"{side.capitalize()} model"
                        choices.append(widget("choice", name, choices=studio.names, spoken_name=label))
                        views.append(widget("player", value, uses=("overlay",), photo=studio.preview(first.path)))
            gr.HTML(f'<p class="guide">{_GUIDE}</p>', apply_default_css=False, js_on_load=None)
        more_tabs(photo)
    gr.HTML(_credits(), apply_default_css=False, js_on_load=None)

    def choose(last: Path, left: str, right: str, beam_width: int, everyone: bool, event: gr.EventData) -> list[Any]:
        example = getattr(event, "example", None)
        try:
            known = isinstance(example, str) and example in EXAMPLES
            path = EXAMPLES[str(example)].path if known else uploaded_path(getattr(event, "upload", None))
            glance, *values = panels(path, left, right, beam_width, everyone)
            players = (gr.update(value=value, photo=studio.preview(path)) for value in values)
            return [path, _status(example=example), glance, *players]
        except CaptionerError as error:
            return [last, _status(error=str(error)), *(gr.skip() for _ in views)]

    def redo(path: Path, left: str, right: str, beam_width: int, everyone: bool) -> list[Any]:
        with shown_to_visitor():
            return panels(path, left, right, beam_width, everyone)

    # One queue for both, so that an answer for the old photo cannot arrive after one for the new.
    shared: dict[str, Any] = {
        "concurrency_id": "models",
        "trigger_mode": "always_last",
        "show_progress": "hidden",
        "api_visibility": "private",
    }
    announce_failure(
        picker.select(choose, [photo, *choices, beam, everyone], [photo, picker, *views], **shared), "picker"
    )
    redone = gr.on(
        [beam.change, everyone.change, *(choice.input for choice in choices)],
        redo,
        [photo, *choices, beam, everyone],
        views,
        **shared,
    )
    announce_failure(redone, "panels")


def _nearest_width(typed: object, default: int) -> int:
    return round(min(MAX_BEAM_WIDTH, max(1, typed))) if isinstance(typed, int | float) else default


def _status(**fields: object) -> dict[str, object]:
    return {"id": uuid.uuid4().hex, **fields}


def _credits() -> str:
    items = "".join(
        f"<li>{html.escape(f'{e.title}: {e.author}, {e.licence}, from {e.source}')}</li>" for e in EXAMPLES.values()
    )
    return f'<details class="credits"><summary>Example photo credits</summary><ul>{items}</ul></details>'
