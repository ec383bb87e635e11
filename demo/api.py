"""The app's public route."""

from typing import Any

import gradio as gr

from demo.errors import shown_to_visitor
from demo.studio import Studio, uploaded_path


def add_api(studio: Studio) -> None:
    def caption(image: gr.FileData, model: str = "enhanced", beam_width: int | None = None) -> dict[str, Any]:
        """Caption a photo. The answer has the caption, its words, and an attention map for each word."""
        # Gradio enforces none of the type hints, and hands a file over as a dict.
        claim = image.get("path") if isinstance(image, dict) else None
        if isinstance(beam_width, float) and beam_width.is_integer():
            beam_width = int(beam_width)
        with shown_to_visitor():
            return studio.caption(uploaded_path(claim), model, beam_width).caption.to_dict()

    gr.api(caption, api_name="caption", concurrency_id="models")
