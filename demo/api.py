"""The app's public routes. Gradio enforces none of their type hints, so the library checks every argument."""

import base64
import binascii
from typing import Any

import gradio as gr

from captioner import Features, OptionError, PhotoError
from captioner.checkpoint.labels import data_label, encoder_label, reported_scores
from demo.limits import TEXT_LENGTH
from demo.server.errors import shown_to_visitor
from demo.server.guard import REFUSED
from demo.server.uploads import uploaded_path
from demo.studio import Studio


def add_api(studio: Studio) -> None:
    def features(image: object, model: str) -> Features:
        file = image if isinstance(image, dict) else {}
        if REFUSED in file:
            raise PhotoError("This server fetches no web address. Download the photo, and upload it.")
        if not file.get("path") and str(url := file.get("url", image)).startswith("data:"):
            return studio.model(model).encode(_decoded(str(url)))
        return studio.features(uploaded_path(file.get("path")), model)

    def caption(image: gr.FileData, model: str = "enhanced", beam_width: int | None = None) -> dict[str, Any]:
        """Caption a photo. The answer has the caption, its words, and an attention map for each word."""
        return steer(image, model, beam_width)

    def steer(
        image: gr.FileData,
        model: str = "enhanced",
        beam_width: int | None = None,
        prefix: str | None = None,
        require: list[str] | None = None,
        ban: list[str] | None = None,
    ) -> dict[str, Any]:
        """As /caption, with a given beginning, up to three required words or phrases, and banned ones."""
        if isinstance(beam_width, float) and beam_width.is_integer():
            beam_width = int(beam_width)
        with shown_to_visitor():
            _check_length(prefix, require, ban)
            chosen, options = studio.model(model), dict[str, Any](prefix=prefix, require=require, ban=ban)
            chosen.caption_many([], beam_width, **options)  # A bad option is refused before the encoder runs.
            return chosen.caption(features(image, model), beam_width, **options).to_dict()

    def score(image: gr.FileData, sentence: str, model: str = "enhanced") -> dict[str, Any]:
        """How the model reads your own sentence, in the same form as /caption."""
        with shown_to_visitor():
            _check_length(sentence)
            studio.model(model).read_sentence(sentence)
            return studio.model(model).score(features(image, model), sentence).to_dict()

    def models() -> list[dict[str, Any]]:
        """The models that this app offers."""
        return [_about(studio, name) for name in studio.names]

    for route in (caption, steer, score, models):
        gr.api(route, api_name=route.__name__, concurrency_id="models")


def _about(studio: Studio, name: str) -> dict[str, Any]:
    checkpoint = studio.checkpoint(name)
    split, scores = reported_scores(checkpoint)
    return {
        "name": name,
        "description": checkpoint.config.description,
        "encoder": encoder_label(checkpoint),
        "trained_on": data_label(checkpoint),
        "scores": {} if scores is None else {split: scores.metrics},
    }


def _check_length(*texts: object) -> None:
    if any(len(str(text)) > TEXT_LENGTH for text in texts):
        raise OptionError(f"A text, or a list of them, can have at most {TEXT_LENGTH:,} characters.")


def _decoded(url: str) -> bytes:
    try:
        return base64.b64decode(url.partition(";base64,")[2], validate=True)
    except (binascii.Error, ValueError) as error:
        raise PhotoError("The data: URL does not hold a photo in base64.") from error
