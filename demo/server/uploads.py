"""Visitors' files. One goes an hour after its last use, or sooner, the longest unused first, when room is short."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder

from captioner.errors import PhotoError
from captioner.photo import MAX_BYTES
from demo import limits
from demo.server.memory import forget_empty_sessions

GONE = "That photo is no longer on the server. Please choose it again."


def uploaded_path(claim: object) -> Path:
    """The path that a visitor names, if it lies among the uploads."""
    with contextlib.suppress(ValueError, OSError):
        if isinstance(claim, str) and (path := Path(claim).resolve()).is_relative_to(
            Path(get_upload_folder()).resolve()
        ):
            return path
    raise PhotoError("No photo was uploaded.")


def mark_used(path: Path, seconds_ago: float = 0) -> None:
    with contextlib.suppress(OSError, PhotoError):  # It is gone, or an example.
        os.utime(uploaded_path(str(path)), (time.time() - seconds_ago,) * 2)


def take_upload(claim: object) -> bytes:
    """For a file that is read once. It goes before those in use, but not now, since it may be someone's photo too."""
    try:
        with (path := uploaded_path(claim)).open("rb") as file:
            mark_used(path, limits.UPLOAD_SECONDS / 2)
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PhotoError(GONE) from error


def sweep(uploads: set[str]) -> None:
    """Gradio's own sweep knows no size limit, and leaves each upload's folder behind."""
    found = {}
    for name in list(uploads):
        try:
            found[name] = Path(name).stat()
        except OSError:
            uploads.discard(name)
    size = 0
    for name, stat in sorted(found.items(), key=lambda pair: -pair[1].st_mtime):
        size += max(stat.st_size, limits.UPLOADS_BYTES // limits.UPLOADS_KEPT)
        if size > limits.UPLOADS_BYTES or time.time() - stat.st_mtime > limits.UPLOAD_SECONDS:
            uploads.discard(name)
            with contextlib.suppress(OSError):  # The folder stays if the same photo lies there under another name.
                Path(name).unlink()
                Path(name).parent.rmdir()


@contextlib.asynccontextmanager
async def sweeping(app: gr.Blocks) -> AsyncIterator[None]:
    async def keep_sweeping() -> None:
        while True:
            await asyncio.sleep(limits.SWEEP_SECONDS)
            forget_empty_sessions(app)
            await asyncio.to_thread(sweep, app.upload_file_set)

    task = asyncio.create_task(keep_sweeping())
    try:
        yield
    finally:
        task.cancel()
