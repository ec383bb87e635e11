"""The page's own routes, under /page. static/core/transport.js is the other end. They are no public API.

A request says all that it is about, and names a photo by the hash of its content. The answer is lines of JSON: some of
`progress`, perhaps with a `draft`, and a last one that repeats what was `asked`, says `by` which model, and has
one of these:

    answer    what the view draws
    error     a message for the visitor, and perhaps the `field` that caused it
    missing   hashes of photos that the server lacks. The page sends them, and asks again.
    later     why there is no answer yet. The page asks again.
"""

import asyncio
import functools
import logging
import mimetypes
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

import plotly
import pydantic
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from captioner import PhotoError, load_photo
from captioner.photo import small_jpeg
from demo.examples import ExamplePhoto
from demo.limits import check_tokens
from demo.page import page_setup
from demo.pair.job import PairJob
from demo.pair.routes import pair_route
from demo.questions import Asked, Context
from demo.server.dispatcher import NOT_UNDERSTOOD, Dispatcher
from demo.server.loader import Loading
from demo.server.queues import Line, Progress
from demo.server.visitors import Visitor
from demo.studio import PREVIEW_SIDE, Studio
from demo.tabs import QUESTIONS

STATIC = Path(__file__).with_name("static")
log = logging.getLogger(__name__)
_JSON = pydantic.TypeAdapter[object](Any)  # It writes NaN as null, which a browser can read.
_KEEP = {"Cache-Control": "max-age=86400"}
_THUMBNAIL_SIDE = 160
mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and a browser then refuses the modules.


class _Revalidated(StaticFiles):
    """After an upgrade, a browser must not mix old modules with new."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


class PageRoutes:
    def __init__(
        self, dispatcher: Dispatcher, studio: Studio, examples: Mapping[str, ExamplePhoto], pair: PairJob
    ) -> None:
        self._dispatcher, self._studio, self._pair = dispatcher, studio, pair
        self._examples = {example.digest: example.path for example in examples.values()}
        self._setup = functools.lru_cache(1)(lambda *key: _JSON.dump_json(page_setup(studio, examples)))

    def mount(self) -> Mount:
        script = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"  # It matches the figures' package.
        routes = [
            Route("/ask", self._ask, methods=["POST"]),
            Route("/photo", self._photo, methods=["POST"]),
            Route("/example/{digest}", self._example),
            Route("/file/{name}", self._download),
            Route("/setup", self._send_setup),
            pair_route(self._pair),
            Route("/plotly.js", lambda request: FileResponse(script, headers=_KEEP)),
            Mount("/static", _Revalidated(directory=STATIC)),
        ]
        return Mount("/page", routes=routes)

    def _send_setup(self, request: Request) -> Response:
        return Response(self._setup(self._studio.edition, *self._studio.names), media_type="application/json")

    def _example(self, request: Request) -> Response:
        if (path := self._examples.get(request.path_params["digest"])) is None:
            raise HTTPException(404)
        side = _THUMBNAIL_SIDE if "small" in request.query_params else PREVIEW_SIDE
        return Response(_example_jpeg(path, side), headers=_KEEP, media_type="image/jpeg")

    def _download(self, request: Request) -> Response:
        name, uploads = request.path_params["name"], self._dispatcher.uploads
        if not re.fullmatch("[0-9a-f]{32}", name) or not (path := uploads.download(name)).is_file():
            raise HTTPException(404)
        return FileResponse(path, filename="download", background=BackgroundTask(uploads.delete, path))

    async def _photo(self, request: Request) -> Response:
        """The body is the file. The answer is its hash, and a copy that any browser can show."""
        visitor, name = Visitor.of(request), request.query_params.get("name", "photo")[:200]
        with tempfile.TemporaryFile(dir=self._dispatcher.uploads.folder) as content:
            try:
                async for block in request.stream():
                    content.write(block)
            except ClientDisconnect:
                return Response(status_code=400)
            path = await asyncio.to_thread(self._dispatcher.uploads.keep, visitor, content)

        def preview(progress: Progress) -> dict[str, str]:
            try:
                return {"hash": path.parent.name, "preview": self._studio.preview(path)}
            except PhotoError:
                if path.exists():
                    load_photo(path, name=f"“{name}”")  # for the same error under the visitor's name for the file
                raise

        async def lines() -> AsyncIterator[Line]:
            async for line in self._dispatcher.serve(visitor, "photos", preview, photo=(path, name)):
                if "error" in line:
                    self._dispatcher.uploads.delete(path)
                yield line

        return _streamed(lines(), name)

    async def _ask(self, request: Request) -> Response:
        try:
            sent = await request.json()
        except (ValueError, RecursionError):
            sent = None
        return _streamed(self._answer(Visitor.of(request), sent), sent.get("asked") if isinstance(sent, dict) else None)

    async def _answer(self, visitor: Visitor, sent: Any) -> AsyncIterator[Line]:
        try:
            asked = Asked.model_validate(sent["asked"])
            question = QUESTIONS[asked.question]
            arguments = {**(asked.model_extra or {}), **sent.get("attached", {})}
        except (pydantic.ValidationError, KeyError, TypeError):
            yield {"error": NOT_UNDERSTOOD}
            return
        needs: list[Callable[[], Loading | None]] = []
        needs += [lambda: self._studio.loading(asked.model)] if asked.model else []
        if question.queue == "judge":  # In this order, the model tells how far SigLIP's download is.
            needs += [lambda: self._studio.loading(self._studio.judge_model), self._studio.loading_judge]

        def work(progress: Progress) -> object:
            context = Context(self._studio, self._examples, asked, progress, self._dispatcher.uploads, visitor)
            if asked.model:
                check_tokens(context.model, arguments | context.request.given())
            return question.answer(context, **arguments)

        async for line in self._dispatcher.serve(visitor, self._studio.queue(question.queue, asked.model), work, needs):
            yield line | {"by": self._studio.identity(asked.model)} if line.keys() & {"answer", "error"} else line


def _streamed(lines: AsyncIterator[Line], asked: object) -> Response:
    async def encoded() -> AsyncIterator[bytes]:
        try:
            async for line in lines:
                yield _JSON.dump_json(line if "progress" in line else {"asked": asked} | line) + b"\n"
        except Exception:  # A stream that just broke off would look like a lost connection, and be asked for ever.
            log.exception("A request of the page failed.")
            yield b'{"error": "Something went wrong on the server. Its log has the details."}\n'

    return StreamingResponse(encoded(), headers={"X-Accel-Buffering": "no"}, media_type="application/x-ndjson")


@functools.cache
def _example_jpeg(path: Path, side: int) -> bytes:
    return small_jpeg(load_photo(path), side)
