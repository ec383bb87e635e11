"""Keep the server's memory flat."""

import ctypes
import datetime
import itertools
import sys

import gradio as gr

from demo import limits

_EVERY = 10  # calls; the next encoder pass is slower, since it must ask for its pages again
_calls = itertools.count()
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_now_and_then() -> None:
    """glibc keeps an encoder's freed buffers while small objects live between them: 8 MB for each recent photo."""
    if _trim is not None and next(_calls) % _EVERY == 0:
        _trim(0)


def forget_empty_sessions(app: gr.Blocks) -> None:
    """Gradio keeps a copy of the page's layout for 10,000 sessions, and each plain HTTP call is one.

    Call it on the event loop. Every event of the page reads a `gr.State`, so one that is under way is never empty.
    """
    holder, cutoff = app.state_holder, datetime.datetime.now() - datetime.timedelta(seconds=limits.SWEEP_SECONDS)
    with holder.lock:
        for name, session in list(holder.session_data.items()):
            if not session.state_data and holder.time_last_used.get(name, cutoff) < cutoff:
                del holder.session_data[name], holder.time_last_used[name]
