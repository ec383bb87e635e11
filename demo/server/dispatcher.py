"""Takes uploads and hands work to the queues, for both the page and the API, so that the same limits hold on both."""

import asyncio
import collections
import contextlib
import functools
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from pathlib import Path

import pydantic
import regex
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from captioner.photo import MAX_BYTES, is_large, load_photo
from captioner.support.errors import CaptionerError, OptionError, PhotoError
from demo import limits
from demo.server.errors import MissingPhotos
from demo.server.loader import Loading
from demo.server.queues import Line, Progress, Queue
from demo.server.uploads import GONE, Uploads, small_copy
from demo.server.visitors import Visitor

NOT_UNDERSTOOD = "The server did not understand this page. It may be of another version, so please reload."


class Dispatcher:
    def __init__(self) -> None:
        self.uploads, self.queues = Uploads(), collections.defaultdict[str, Queue](Queue)

    @contextlib.asynccontextmanager
    async def serving(self, *sweeps: Callable[[], None]) -> AsyncIterator[None]:
        """`sweeps` clear away what else is kept of visitors."""

        async def keep_sweeping() -> None:
            while True:
                await asyncio.sleep(limits.SWEEP_SECONDS)
                for sweep in sweeps:
                    sweep()
                await asyncio.to_thread(self.uploads.sweep)

        self.uploads.open()
        task = asyncio.create_task(keep_sweeping())
        try:
            yield
        finally:
            task.cancel()
            self.uploads.close()

    async def upload(self, request: Request) -> Response:
        """In place of Gradio's route, which keeps what was cut off and knows no owner."""
        visitor = Visitor.of(request)._replace(call=secrets.token_hex(8))
        try:
            async with request.form(max_files=limits.UPLOADS_KEPT) as form:
                files = [file for file in form.getlist("files") if isinstance(file, UploadFile)]
                if any((file.size or 0) > MAX_BYTES for file in files):
                    raise HTTPException(413, f"An upload can have {MAX_BYTES // 10**6} MB.")
                paths = [await asyncio.to_thread(self.uploads.keep, visitor, file.file, _safe(file)) for file in files]
        except ClientDisconnect:
            return Response(status_code=400)
        return JSONResponse(list(map(str, paths)))

    async def serve(
        self,
        visitor: Visitor,
        queue: str,
        work: Callable[[Progress], object],
        needs: Sequence[Callable[[], Loading | None]] = (),
        photo: tuple[Path, str] | None = None,
    ) -> AsyncGenerator[Line, None]:
        """The one way of every request: lines of progress, and a last one as demo/routes.py describes it.

        Models that it `needs` load outside the queues, where a download would hold up everyone. A large `photo`, given
        with its name, is first shrunk in a queue of its own.
        """
        try:
            for loading in filter(None, (need() for need in needs)):
                if not await _is_done_soon(loading):
                    yield {"later": loading.note}
                    return
                loading.done.result()
        except CaptionerError as error:
            yield {"error": str(error)}
            return
        if photo and not small_copy(photo[0]).exists() and await asyncio.to_thread(is_large, photo[0]):
            shrink = functools.partial(_outcome, lambda progress: _shrink(*photo))
            async for line in self.queues["large photos"].run(visitor, shrink):
                if "answer" not in line:
                    yield line
            if "answer" not in line:
                return
        async for line in self.queues[queue].run(visitor, functools.partial(_outcome, work)):
            yield line


async def _is_done_soon(loading: Loading) -> bool:
    """A request must not wait for a download, since a browser has only six at a time."""
    for _ in range(25):
        if not loading.done.done():
            await asyncio.sleep(0.02)
    return loading.done.done()


def _outcome(work: Callable[[Progress], object], progress: Progress) -> Line:
    try:
        return {"answer": work(progress)}
    except MissingPhotos as error:
        return {"missing": error.digests}
    except CaptionerError as error:
        field = error.option if isinstance(error, OptionError) else None  # The page shows it beside that input.
        return {"error": str(error)} | ({"field": field} if field else {})
    except pydantic.ValidationError:
        return {"error": NOT_UNDERSTOOD}


def _shrink(photo: Path, name: str) -> None:
    try:
        load_photo(photo, name=f"“{name}”").save(partial := photo.with_name(".small.partial"), "PNG", compress_level=1)
        partial.replace(small_copy(photo))
    except (PhotoError, FileNotFoundError) as error:
        raise PhotoError(str(error) if photo.exists() else GONE) from error


def _safe(file: UploadFile) -> str:
    """Its name, for messages. Gradio would refuse one that begins with a dot."""
    return regex.sub(r"[^\p{L}\p{M}\p{N}._ -]", "", file.filename or "")[-60:].strip(". ") or "photo"
