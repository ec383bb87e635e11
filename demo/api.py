"""The app's public routes. Gradio enforces none of their type hints, so the library checks every argument."""

import asyncio
import base64
import binascii
import contextlib
import functools
import inspect
import io
from pathlib import Path
from typing import Any

import gradio as gr

from captioner import CaptionerError, OptionError, PhotoError
from captioner.checkpoint.labels import reported_scores
from captioner.models.setup import read_sentence
from captioner.request import OPTIONS, Request
from demo.limits import TEXT_LENGTH, check_tokens
from demo.server.dispatcher import Dispatcher
from demo.server.errors import shown_to_visitor
from demo.server.gradio_internals import has_left, stated_session
from demo.server.guard import REFUSED
from demo.server.queues import BUSY, Line, Progress
from demo.server.uploads import uploaded_path
from demo.server.visitors import Visitor
from demo.studio import Studio

_NO_SENTENCE = object()  # None would be a caller's mistake


def add_api(studio: Studio, dispatcher: Dispatcher) -> None:
    async def answer(
        call: gr.Request, image: object, name: str | None, options: dict[str, Any], sentence: object = _NO_SENTENCE
    ) -> dict[str, Any]:
        """The model's own caption, or else its reading of the sentence."""
        visitor, name = Visitor.of(call, stated_session(call)), "enhanced" if name is None else name
        texts = options | ({} if sentence is _NO_SENTENCE else {"sentence": sentence})
        _check_length(*texts.values())
        request = Request(**{key: _whole_number(value) for key, value in options.items()})

        def run(progress: Progress) -> dict[str, Any]:
            check_tokens(model := studio.model(name), texts)
            studio.check(model, request)
            if sentence is _NO_SENTENCE:
                return model.caption(studio.features(photo, name), request=request).to_dict()
            read_sentence(text := sentence if isinstance(sentence, str) else "", model.vocabulary)
            return model.score(studio.features(photo, name), text, request=request).to_dict()

        photo, last = await asyncio.to_thread(_photo, image, dispatcher, visitor), Line(later="")
        while last.get("later", BUSY) != BUSY:  # Its model is still loading.
            lines = dispatcher.serve(
                visitor, studio.queue("api", name), run, [lambda: studio.loading(name)], (photo, photo.name)
            )
            async with contextlib.aclosing(lines):
                async for last in lines:
                    if "answer" not in last and await has_left(call):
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
        return await steer(request, image, model, beam_width=beam_width, prompt=prompt)

    @_taking_every_option
    async def steer(
        request: gr.Request, image: gr.FileData, model: str = "enhanced", *values: Any, **options: Any
    ) -> dict[str, Any]:
        """As /caption, with a given beginning, required and banned words, and every other option of a caption."""
        with shown_to_visitor():
            return await answer(request, image, model, dict(zip(OPTIONS, values, strict=False)) | options)

    async def score(
        request: gr.Request, image: gr.FileData, sentence: str, model: str = "enhanced", prompt: str | None = None
    ) -> dict[str, Any]:
        """How the model reads your own sentence, in the same form as /caption."""
        with shown_to_visitor():
            return await answer(request, image, model, {"prompt": prompt}, sentence)

    about = functools.cache(lambda name, edition: _about(studio, name))

    def models() -> list[dict[str, Any]]:
        """The models that this app offers."""
        return [about(name, studio.edition) for name in studio.names]

    for route in (caption, steer, score, models):
        gr.api(route, api_name=route.__name__, concurrency_limit=None)


def _taking_every_option(route: Any) -> Any:
    """Gradio reads a route's arguments from its signature, so that gets one for each option of a `Request`."""
    signature, kind = inspect.signature(route), inspect.Parameter.POSITIONAL_OR_KEYWORD
    hints = {name: (list[str] if option.kind is tuple else option.kind) | None for name, option in OPTIONS.items()}
    named = [parameter for parameter in signature.parameters.values() if parameter.kind is kind]
    added = [inspect.Parameter(name, kind, default=None, annotation=hint) for name, hint in hints.items()]
    route.__signature__, route.__annotations__ = (
        signature.replace(parameters=named + added),
        route.__annotations__ | hints,
    )
    return route


def _whole_number(value: Any) -> Any:
    """JSON does not tell 3.0 from 3."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _photo(image: object, dispatcher: Dispatcher, visitor: Visitor) -> Path:
    file = image if isinstance(image, dict) else {}
    if REFUSED in file:
        raise PhotoError("This server fetches no web address. Download the photo, and upload it.")
    if not file.get("path") and str(url := file.get("url", image)).startswith("data:"):
        return dispatcher.uploads.keep(visitor, io.BytesIO(_decoded(str(url))))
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
    if any(sum(max(len(str(text)), 1) for text in group) > TEXT_LENGTH for group in lists):
        raise OptionError(f"A text, or a list of them, can have at most {TEXT_LENGTH:,} characters.")


def _decoded(url: str) -> bytes:
    try:
        return base64.b64decode(url.partition(";base64,")[2], validate=True)
    except (binascii.Error, ValueError) as error:
        raise PhotoError("The data: URL does not hold a photo in base64.") from error
