"""Gradio's part: a frame for the page in static/, the public API, and the server."""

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
from demo.pair.job import PairJob
from demo.routes import STATIC, PageRoutes
from demo.server import gradio_internals
from demo.server.dispatcher import Dispatcher
from demo.server.guard import Guard
from demo.server.preview import TITLE, LinkPreview
from demo.server.zero_gpu import add_gpu_handler
from demo.studio import Studio
from demo.tabs import album
from training.disk import real_pair_folder

_START = """
import(new URL("page/static/main.js", location.href))
  .then((main) => main.start(element.querySelector("#app")))
  .catch((error) => {
    element.querySelector("#app").textContent = "The page could not be loaded. Please reload it.";
    throw error;
  });
"""
_CALLS = 4 * limits.QUEUE_LENGTH  # Gradio must pass them on at once, so that they wait in the dispatcher's fair queues.
_pages = weakref.WeakKeyDictionary[gr.Blocks, tuple[Dispatcher, Studio, Mapping[str, ExamplePhoto], PairJob]]()


def build_app(
    studio: Studio, examples: Mapping[str, ExamplePhoto] = EXAMPLES, pair: PairJob | None = None
) -> gr.Blocks:
    """The page has no Gradio event and no Gradio state, so Gradio never reloads it or forgets a part of it."""
    dispatcher = Dispatcher()
    with gr.Blocks(title=TITLE, analytics_enabled=False) as app:
        gr.HTML(html_template='<div id="app"></div>', js_on_load=_START, apply_default_css=False, padding=False)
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
        theme=_theme(),
        css=gradio_internals.FRAME_CSS,
        head=_head(),
        favicon_path=STATIC / "icon.svg",
        footer_links=["api", "settings"],
        max_file_size=MAX_BYTES,
        run_history=False,
        ssr_mode=False,
        app_kwargs={
            "routes": [
                PageRoutes(*_pages[app]).mount(),
                Route(gradio_internals.UPLOAD_ROUTE, dispatcher.upload, methods=["POST"]),
            ],
            "middleware": [Middleware(Guard), Middleware(LinkPreview)],
            "lifespan": serving,
        },
        **options,
    )


def _head() -> str:
    """Naming every module lets the browser fetch them all at once."""
    relations = {".css": "stylesheet", ".js": "modulepreload"}
    files = sorted(file.relative_to(STATIC) for file in STATIC.rglob("*") if file.suffix in relations)
    return "".join(f'<link rel="{relations[file.suffix]}" href="page/static/{file.as_posix()}">' for file in files)


def _theme() -> gr.themes.Base:
    """Its fonts ship with Gradio, so the page asks no outside host for anything."""
    return gr.themes.Base(
        primary_hue="amber",
        neutral_hue="stone",
        radius_size="lg",
        # Gradio's semi-bold Plex lacks most letters.
        font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],
        font_mono=[gr.themes.LocalFont("IBM Plex Mono", (400, 700)), "ui-monospace", "monospace"],
    ).set(
        body_background_fill="#fafaf9",
        body_background_fill_dark="*neutral_950",
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_400",
        block_background_fill="white",
        block_background_fill_dark="*neutral_900",
        border_color_primary_dark="*neutral_800",
    )
