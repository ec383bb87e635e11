"""What the tabs behind the Compare page share. Each is one widget that asks questions, and functions that answer them.

static/view.js is the other end. Quick questions and slow ones wait in queues of their own, so neither holds up the
Compare page. A slow one reports its progress, and stops when its visitor has moved on.
"""

import concurrent.futures
import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
import pydantic
from numpy.typing import ArrayLike

from captioner import Caption, CaptionerError, Features, Model
from captioner.errors import describe_invalid
from demo.studio import Studio
from demo.widgets import announce_failure, packed, widget

Answer = dict[str, Any]
Questions = Mapping[str, Callable[..., Answer]]  # Each takes a `Scene`, and then arguments that are checked by type.
_REPORT_EVERY = 0.3  # seconds


class _Request(pydantic.BaseModel):
    id: int
    question: str
    arguments: dict[str, Any]
    model: str
    beam: int | None
    has_photo: str | None = None  # the key of the preview that the widget already holds


class _Abandoned(Exception):
    pass


@dataclasses.dataclass
class Scene:
    """What a question is about."""

    studio: Studio
    path: Path
    name: str
    beam_width: int | None
    memory: dict[str, Any]  # this visitor's own, for this tab
    progress: Callable[[float], None] = lambda share: None

    @property
    def model(self) -> Model:
        return self.studio.model(self.name)

    @property
    def features(self) -> Features:
        return self.studio.features(self.path, self.name)

    @property
    def caption(self) -> Caption:
        return self.studio.caption(self.path, self.name, self.beam_width).caption


@dataclasses.dataclass(frozen=True)
class Tab:
    name: str  # of its files in static/
    title: str
    guide: str  # one line on how to read it
    quick: Questions
    slow: Questions = dataclasses.field(default_factory=dict)
    shows_photo: bool = True


def build_view(tab: Tab, studio: Studio, photo: gr.State) -> None:
    view = widget(
        tab.name, {}, uses=("overlay", "view", "stage"), elem_id=tab.name, models=studio.names, guide=tab.guide, slow={}
    )
    memory = gr.State({})

    def respond(questions: Questions, path: Path, own: dict, event: gr.EventData, progress: Callable) -> Answer:
        head = {"id": _field(event, "id"), "serial": uuid.uuid4().hex}
        try:
            request = _Request.model_validate(event._data)
            if request.question not in questions:
                raise CaptionerError("This tab has no such question.")
            scene = Scene(studio, path, request.model, request.beam, own, progress)
            answer = head | {"answer": packed(_checked(questions[request.question])(scene, **request.arguments))}
            if tab.shows_photo and (key := studio.preview_key(path)) != request.has_photo:
                answer["photo"] = {"key": key, "url": studio.preview(path)}
            return answer
        except pydantic.ValidationError as error:
            return head | {"error": f"The request is wrong {describe_invalid(error)}"}
        except CaptionerError as error:
            return head | {"error": str(error)}

    def ask(path: Path, own: dict, event: gr.EventData) -> Answer:
        return respond(tab.quick, path, own, event, lambda share: None)

    def toil(path: Path, own: dict, event: gr.EventData) -> Iterator[dict]:
        number, state = _field(event, "id"), {"share": 0.0, "gone": False}

        def progress(share: float) -> None:
            state["share"] = share
            if state["gone"] or number <= own.get("abandoned", -1):
                raise _Abandoned

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            work = pool.submit(respond, tab.slow, path, own, event, progress)
            try:
                yield gr.update(slow={"id": number, "share": 0})
                while not concurrent.futures.wait([work], _REPORT_EVERY).done:
                    yield gr.update(slow={"id": number, "share": state["share"]})
                yield gr.update(slow=work.result())
            except _Abandoned:
                yield gr.skip()
            finally:
                state["gone"] = True

    def abandon(own: dict, event: gr.EventData) -> None:
        own["abandoned"] = _field(event, "id")

    shared: dict[str, Any] = {"trigger_mode": "multiple", "show_progress": "hidden", "api_visibility": "private"}
    events = {
        "quick": view.ask(ask, [photo, memory], view, concurrency_id="views", **shared),
        "slow": view.toil(toil, [photo, memory], view, concurrency_id="slow", **shared),
    }
    view.abandon(abandon, memory, queue=False, **shared)
    for lane, event in events.items():
        announce_failure(event, f"{tab.name} {lane}")


def caption_value(caption: Caption) -> Answer:
    """What static/stage.js and static/player.js draw."""
    return {
        "caption": caption.text,
        "words": caption.words,
        "log_prob": caption.log_prob,
        "cut_off": caption.cut_off,
        "probabilities": rounded(caption.probabilities),
        "gates": rounded(caption.gates),
        "attention": rounded(caption.attention),
        "outlines": caption.outlines(),
    }


def rounded(array: ArrayLike | None) -> Any:
    """Plain lists, short enough to send."""
    return None if array is None else np.asarray(array, float).round(5).tolist()


@functools.cache
def _checked(function: Callable[..., Answer]) -> Callable[..., Answer]:
    return pydantic.validate_call(config={"allow_inf_nan": False, "arbitrary_types_allowed": True})(function)


def _field(event: gr.EventData, name: str) -> int:
    value = event._data.get(name) if isinstance(event._data, dict) else None
    return value if isinstance(value, int) else 0
