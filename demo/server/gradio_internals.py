"""All that the app knows of Gradio beyond its documented interface. pyproject.toml pins the version that is tested."""

import datetime
import operator
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.context import LocalContext
from starlette.requests import Request

from captioner.support.errors import CaptionerError

UPLOAD_ROUTE = "/gradio_api/upload"
# They ship with Gradio, so the page asks no outside host for anything. static/base.css names them too.
FONTS = [f"static/fonts/IBMPlexSans/IBMPlexSans-{weight}.woff2" for weight in ("Regular", "Bold")]


def check(app: gr.Blocks) -> None:
    """Stop at the start, rather than fail a visitor or grow without end."""
    from gradio.state_holder import StateHolder

    try:
        operator.attrgetter("utils.get_upload_folder", "route_utils.get_root_url")(gr)
        operator.attrgetter("is_authenticated")(gr.routes.App)
        operator.attrgetter("validate_inputs")(type(app))
        operator.attrgetter("_queue.event_ids_to_events")(app)
        operator.attrgetter("lock", "session_data", "time_last_used")(StateHolder())
    except AttributeError as error:
        raise CaptionerError(
            f"The app does not work with Gradio {gr.__version__}: {error}. Install the version in pyproject.toml."
        ) from error


def upload_folder() -> Path:
    return Path(gr.utils.get_upload_folder()).resolve()


def public_address(request: Request) -> str:
    """The app's, as the visitor reaches it through any proxy, with no slash at its end."""
    return gr.route_utils.get_root_url(request, "/", request.app.root_path)  # type: ignore[arg-type]


async def is_logged_in(request: Request) -> bool:
    """True for everyone, unless the app was launched with `auth`."""
    return await request.app.is_authenticated(request)


def allow_fewer_arguments(app: gr.Blocks) -> None:
    """Those left out of a plain HTTP call become None. Gradio would fail with no message."""

    def pad(block_fn: Any, inputs: list[Any]) -> None:
        inputs += [None] * (len(block_fn.inputs) - len(inputs))

    app.validate_inputs = pad  # type: ignore[method-assign]


def stated_session(request: gr.Request) -> str | None:
    """On its other routes, Gradio makes up a session for each call."""
    return request.session_hash if request.url.path.endswith("/queue/join") else None


async def has_left(request: gr.Request) -> bool:
    """Within a call of the API. Gradio notes that its caller has gone, but lets the function run on."""
    app, event_id = LocalContext.blocks.get(None), LocalContext.event_id.get(None)
    if app is not None and (event := app._queue.event_ids_to_events.get(event_id or "")):
        return not event.alive
    return await request.is_disconnected()  # The direct route has no event, and keeps its connection open.


def forget_sessions(app: gr.Blocks, idle_seconds: float) -> None:
    """Gradio keeps a copy of the layout for 10,000 sessions, and each plain HTTP call is one. The app needs none."""
    holder, cutoff = app.state_holder, datetime.datetime.now() - datetime.timedelta(seconds=idle_seconds)
    with holder.lock:
        for name in [name for name in holder.session_data if holder.time_last_used.get(name, cutoff) < cutoff]:
            del holder.session_data[name], holder.time_last_used[name]
