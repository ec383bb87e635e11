"""The app's public routes. Gradio enforces none of their type hints, so the library checks every argument."""

import asyncio
import base64
import binascii
import contextlib
import functools
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from captioner import Caption, CaptionerError, Features, Model, OptionError, PhotoError
from captioner.checkpoint.labels import reported_scores
from demo.limits import TEXT_LENGTH, check_tokens
from demo.server.desk import Desk
from demo.server.errors import shown_to_visitor
from demo.server.gradio_internals import has_left, stated_session
from demo.server.guard import REFUSED
from demo.server.lanes import BUSY, Line, Progress
from demo.server.uploads import uploaded_path
from demo.server.visitors import Visitor
from demo.studio import Studio


def add_api(studio: Studio, desk: Desk) -> None:
    async def answer(
        request: gr.Request,
        image: object,
        name: str | None,
        texts: dict[str, Any],
        check: Callable[[Model], object],
        work: Callable[[Model, Features], Caption],
    ) -> dict[str, Any]:
        """`check` refuses a bad argument before the encoder runs."""
        visitor, name = Visitor.of(request, stated_session(request)), "enhanced" if name is None else name

        def run(progress: Progress) -> dict[str, Any]:
            check_tokens(model := studio.model(name), texts)
            check(model)
            return work(model, studio.features(photo, name)).to_dict()

        photo, last = await asyncio.to_thread(_photo, image, desk, visitor), Line(later="")
        while last.get("later", BUSY) != BUSY:  # Its model is still loading.
            lines = desk.serve(
                visitor, studio.lane("api", name), run, [lambda: studio.loading(name)], (photo, photo.name)
            )
            async with contextlib.aclosing(lines):
                async for last in lines:
                    if "answer" not in last and await has_left(request):
                        raise CaptionerError("The caller has left.")
        if "answer" not in last:
            raise CaptionerError(last.get("error", "Queue is full. Try again when your other calls have ended."))
        return last["answer"]

    async def caption(
        request: gr.Request,
        image: gr.FileData,
        model: str = "enhanced",
        beam_width: int | None = None,
        prompt: str | None = None,
    ) -> dict[str, Any]:
        """Caption a photo. The answer has the caption, its words, and an attention map for each word."""
        return await steer(request, image, model, beam_width, prompt=prompt)

    async def steer(
        request: gr.Request,
        image: gr.FileData,
        model: str = "enhanced",
        beam_width: int | None = None,
        prefix: str | None = None,
        require: list[str] | None = None,
        ban: list[str] | None = None,
        prompt: str | None = None,
    ) -> dict[str, Any]:
        """As /caption, with a given beginning, up to three required words or phrases, and banned ones."""
        if isinstance(beam_width, float) and beam_width.is_integer():
            beam_width = int(beam_width)
        options = dict[str, Any](beam_width=beam_width, prefix=prefix, require=require, ban=ban, prompt=prompt)
        with shown_to_visitor():
            _check_length(prefix, require, ban, prompt)
            return await answer(
                request,
                image,
                model,
                options,
                lambda chosen: chosen.check(**options),
                lambda chosen, features: chosen.caption(features, **options),
            )

    async def score(
        request: gr.Request, image: gr.FileData, sentence: str, model: str = "enhanced", prompt: str | None = None
    ) -> dict[str, Any]:
        """How the model reads your own sentence, in the same form as /caption."""
        with shown_to_visitor():
            _check_length(sentence, prompt)
            return await answer(
                request,
                image,
                model,
                {"sentence": sentence, "prompt": prompt},
                lambda chosen: (chosen.read_sentence(sentence), chosen.check(prompt=prompt)),
                lambda chosen, features: chosen.score(features, sentence, prompt=prompt),
            )

    about = functools.cache(lambda name: _about(studio, name))

    def models() -> list[dict[str, Any]]:
        """The models that this app offers."""
        return list(map(about, studio.names))

    for route in (caption, steer, score, models):
        gr.api(route, api_name=route.__name__, concurrency_limit=None)


def _photo(image: object, desk: Desk, visitor: Visitor) -> Path:
    file = image if isinstance(image, dict) else {}
    if REFUSED in file:
        raise PhotoError("This server fetches no web address. Download the photo, and upload it.")
    if not file.get("path") and str(url := file.get("url", image)).startswith("data:"):
        return desk.uploads.keep(visitor, io.BytesIO(_decoded(str(url))))
    return uploaded_path(file.get("path"))


def _about(studio: Studio, name: str) -> dict[str, Any]:
    about = studio.about(name)
    split, scores = reported_scores(about)
    return {
        "name": name,
        "description": about.description,
        "encoder": about.encoder,
        "trained_on": about.source,
        "scores": {} if scores is None else {split: scores.metrics},
    }


def _check_length(*texts: object) -> None:
    lists = (text if isinstance(text, list) else [text] for text in texts)
    if any(sum(max(len(str(text)), 1) for text in own) > TEXT_LENGTH for own in lists):
        raise OptionError(f"A text, or a list of them, can have at most {TEXT_LENGTH:,} characters.")


def _decoded(url: str) -> bytes:
    try:
        return base64.b64decode(url.partition(";base64,")[2], validate=True)
    except (binascii.Error, ValueError) as error:
        raise PhotoError("The data: URL does not hold a photo in base64.") from error
