"""What the page's routes and the API share, so that the same limits hold on every route."""

import asyncio
import collections
import contextlib
import secrets
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import regex
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from captioner.errors import PhotoError
from captioner.photo import MAX_BYTES, is_large, load_photo
from demo import limits
from demo.server.lanes import Lane, Line, Progress
from demo.server.uploads import GONE, Uploads, small_copy
from demo.server.visitors import Visitor


class Desk:
    def __init__(self) -> None:
        self.uploads, self.lanes = Uploads(), collections.defaultdict[str, Lane](Lane)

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
                paths = [await asyncio.to_thread(self.uploads.keep, visitor, one.file, _safe(one)) for one in files]
        except ClientDisconnect:
            return Response(status_code=400)
        return JSONResponse(list(map(str, paths)))

    async def with_photo(
        self, lane: str, visitor: Visitor, photo: Path, name: str, work: Callable[[Progress], Line]
    ) -> AsyncIterator[Line]:
        """As `Lane.run`. A large photo is first shrunk in a queue of its own, where it holds up no one's caption."""

        def shrink(progress: Progress) -> Line:
            try:
                partial = photo.with_name(".small.partial")
                load_photo(photo, name=f"“{name}”").save(partial, "PNG", compress_level=1)
                partial.replace(small_copy(photo))
            except (PhotoError, FileNotFoundError) as error:
                return {"error": str(error) if photo.exists() else GONE}
            return {}

        if not small_copy(photo).exists() and await asyncio.to_thread(is_large, photo):
            async for line in self.lanes["large photos"].run(visitor, shrink):
                if line:
                    yield line
            if line:
                return
        async for line in self.lanes[lane].run(visitor, work):
            yield line


def _safe(file: UploadFile) -> str:
    """Its name, for messages. Gradio would refuse one that begins with a dot."""
    return regex.sub(r"[^\p{L}\p{M}\p{N}._ -]", "", file.filename or "")[-60:].strip(". ") or "photo"
