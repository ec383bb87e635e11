"""Gradio's part: the public API, and the server, which carries the page in static/ too."""

import contextlib
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any

import gradio as gr
from starlette.middleware import Middleware
from starlette.routing import Route

from captioner.photo import MAX_BYTES
from demo import limits
from demo.api import add_api
from demo.examples import EXAMPLES, ExamplePhoto
from demo.index import Index
from demo.pair.job import PairJob
from demo.routes import STATIC, PageRoutes
from demo.server import gradio_internals
from demo.server.dispatcher import Dispatcher
from demo.server.guard import Guard
from demo.server.zero_gpu import add_gpu_handler
from demo.studio import Studio
from demo.tabs import album
from training.disk import real_pair_folder

_CALLS = 4 * limits.QUEUE_LENGTH  # Gradio must pass them on at once, so that they wait in the dispatcher's fair queues.
_pages = weakref.WeakKeyDictionary[gr.Blocks, tuple[Dispatcher, Studio, Mapping[str, ExamplePhoto], PairJob]]()


def build_app(
    studio: Studio, examples: Mapping[str, ExamplePhoto] = EXAMPLES, pair: PairJob | None = None
) -> gr.Blocks:
    dispatcher = Dispatcher()
    with gr.Blocks(title="Captioner", analytics_enabled=False) as app:
        gr.Markdown("“Use via API” below has each route, with code to copy. [Back to the app](./)")
        add_api(studio, dispatcher)
        add_gpu_handler()
    _pages[app] = dispatcher, studio, examples, pair or PairJob(studio, real_pair_folder())
    return app.queue(max_size=_CALLS)


def launch(app: gr.Blocks, **options: Any) -> None:
    gradio_internals.check(app)
    gradio_internals.allow_fewer_arguments(app)
    dispatcher, *_, pair = _pages[app]
    sweeps = album.forget_unused, lambda: gradio_internals.forget_sessions(app, limits.SWEEP_SECONDS)
    options.setdefault("max_threads", _CALLS)

    @contextlib.asynccontextmanager
    async def serving(server: object) -> AsyncIterator[None]:
        async with dispatcher.serving(*sweeps):
            pair.resume()
            try:
                yield
            finally:
                pair.pause()

    app.launch(
        favicon_path=STATIC / "icon.svg",
        footer_links=["api"],
        max_file_size=MAX_BYTES,
        run_history=False,
        ssr_mode=False,
        app_kwargs={
            "routes": [
                PageRoutes(*_pages[app]).mount(),
                Route(gradio_internals.UPLOAD_ROUTE, dispatcher.upload, methods=["POST"]),
            ],
            "middleware": [Middleware(Guard), Middleware(Index)],
            "lifespan": serving,
        },
        **options,
    )
