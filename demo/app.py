"""Put the pages together and serve them."""

from pathlib import Path
from typing import Any

import gradio as gr
import plotly
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Route

from captioner.photo import MAX_BYTES
from demo import limits
from demo.api import add_api
from demo.compare import build_compare_page
from demo.server.guard import Guard
from demo.server.uploads import sweeping
from demo.server.zero_gpu import add_gpu_handler
from demo.studio import Studio
from demo.tabs import TABS
from demo.views import build_view
from demo.widgets import STATIC

_TITLE = "Captioner"
_HEADER = f"""
<header class="masthead">
  <h1>{_TITLE}</h1>
  <p>Two models describe your photo. Watch where each one looks, word by word.</p>
</header>"""


def build_app(studio: Studio) -> gr.Blocks:
    def more_tabs(photo: gr.State) -> None:
        for tab in TABS:
            with gr.Tab(tab.title):
                build_view(tab, studio, photo)

    # With delete_cache, Gradio deletes what uploads are left when the server stops.
    with gr.Blocks(title=_TITLE, analytics_enabled=False, delete_cache=(limits.UPLOAD_SECONDS,) * 2) as app:
        gr.HTML(_HEADER, apply_default_css=False, js_on_load=None)
        build_compare_page(studio, more_tabs)
        add_api(studio)
        add_gpu_handler()
    return app.queue(max_size=limits.QUEUE_LENGTH)


def launch(app: gr.Blocks, **options: Any) -> None:
    app.launch(
        theme=_theme(),
        css_paths=sorted(STATIC.glob("*.css")),
        favicon_path=STATIC / "icon.svg",
        footer_links=["api", "settings"],
        max_file_size=MAX_BYTES,
        run_history=False,  # It would keep visitors' photos in their browser's storage.
        ssr_mode=False,
        app_kwargs={
            "routes": [Route("/plotly.js", _plotly)],
            "middleware": [Middleware(Guard)],
            "lifespan": lambda server: sweeping(app),
        },
        **options,
    )


def _plotly(request: Request) -> FileResponse:
    """The copy that matches the figures' Python package. A page fetches it when it first draws one."""
    script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
    return FileResponse(script, headers={"Cache-Control": "max-age=86400"})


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
        body_background_fill="#f7f5f1",
        body_background_fill_dark="*neutral_950",
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_400",
        block_background_fill="white",
        block_background_fill_dark="*neutral_900",
        block_title_text_color="*body_text_color",
        block_title_text_color_dark="*body_text_color",
        border_color_primary_dark="*neutral_800",
        input_background_fill_dark="*neutral_800",
        slider_color="*primary_600",
        slider_color_dark="*primary_400",
    )
