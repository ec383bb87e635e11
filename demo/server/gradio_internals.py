"""All that the app knows of Gradio beyond its documented interface. pyproject.toml pins the version that is tested."""

import datetime
import operator
from pathlib import Path

import gradio as gr

from captioner.errors import CaptionerError

UPLOAD_ROUTE = "/gradio_api/upload"
# Gradio's frame has margins for a form, and marks its dark theme by a class. static/ goes by `color-scheme`.
FRAME_CSS = """
.gradio-container .main.app { max-width: 1280px; margin: 0 auto; padding: 10px clamp(8px, 2vw, 24px); }
.gradio-container, .gradio-container .block { overflow: visible !important; }
#app { color-scheme: light; }
.dark #app { color-scheme: dark; }
"""


def check(app: gr.Blocks) -> None:
    """Stop at the start, rather than keep visitors' photos for ever or grow without end."""
    from gradio.state_holder import StateHolder

    try:
        operator.attrgetter("utils.get_upload_folder")(gr)
        operator.attrgetter("upload_file_set")(app)
        operator.attrgetter("lock", "session_data", "time_last_used")(StateHolder())
    except AttributeError as error:
        raise CaptionerError(
            f"The app does not work with Gradio {gr.__version__}: {error}. Install the version in pyproject.toml."
        ) from error


def upload_folder() -> Path:
    return Path(gr.utils.get_upload_folder()).resolve()


def known_uploads(app: gr.Blocks) -> set[str]:
    """Gradio adds each upload's path, and deletes these files when it stops."""
    return app.upload_file_set


def forget_sessions(app: gr.Blocks, idle_seconds: float) -> None:
    """Gradio keeps a copy of the layout for 10,000 sessions, and each plain HTTP call is one. The app needs none."""
    holder, cutoff = app.state_holder, datetime.datetime.now() - datetime.timedelta(seconds=idle_seconds)
    with holder.lock:
        for name in [name for name in holder.session_data if holder.time_last_used.get(name, cutoff) < cutoff]:
            del holder.session_data[name], holder.time_last_used[name]
