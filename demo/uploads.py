"""Deleting uploads: after an hour, and sooner, the oldest first, when they take too much room."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path

import gradio as gr

from demo import limits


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
            await asyncio.to_thread(sweep, app.upload_file_set)

    task = asyncio.create_task(keep_sweeping())
    try:
        yield
    finally:
        task.cancel()
