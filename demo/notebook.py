"""`demo.show`: the app on models in memory, inside a notebook if there is one."""

import dataclasses
import os
from collections.abc import Sequence

import gradio as gr

from captioner import Model, OptionError, load
from captioner.checkpoint.folders import Source
from captioner.checkpoint.shipped import PAIR
from demo.app import build_app, launch
from demo.studio import Studio, picker_name, unused_name

_HEIGHT = 860  # of the frame in a notebook, in pixels


@dataclasses.dataclass(frozen=True)
class RunningApp:
    url: str
    _app: gr.Blocks = dataclasses.field(repr=False)

    def close(self) -> None:
        self._app.close(verbose=False)

    def _ipython_display_(self) -> None:
        """`show` has drawn the app in the cell already."""


_running: list[RunningApp] = []


def show(*models: Model | Source, share: bool = False) -> RunningApp:
    """Open the app with the first two models side by side. Each is a `Model`, or what `captioner.load` takes.

    It runs until the next call, its `close` or Python's end. Only this computer reaches it, unless `share` asks for
    a public link.
    """
    named = _by_name(models)  # If one fails to load, the earlier app stays.
    left, right, *_ = dict.fromkeys([*named, *PAIR])
    app = build_app(Studio(named, opening=(left, right)))
    while _running:
        _running.pop().close()
    # Gradio's own defaults follow the environment, and on Colab they make a public link.
    launch(app, server_name="127.0.0.1", share=bool(share), prevent_thread_lock=True, quiet=True, height=_HEIGHT)
    _running.append(running := RunningApp(str(app.share_url or app.local_url), app))
    print(f"The app is at {running.url}")
    return running


def _by_name(models: Sequence[Model | Source]) -> dict[str, Model]:
    """A name that was asked for means that model, even if one in memory is called the same."""
    named, asked = dict[str, Model](), [model for model in models if isinstance(model, str)]
    for model in models:
        if isinstance(model, Model):
            named[unused_name(model.about.name, [*named, *asked])] = model
        elif isinstance(model, str | os.PathLike):
            named[unused_name(picker_name(str(model)), named)] = load(model)
        else:
            raise OptionError(f"show takes models, as lab.train and captioner.load return them, not {model!r:.60}.")
    return named
