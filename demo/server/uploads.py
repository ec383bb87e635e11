"""Visitors' files. One goes an hour after its last use, or sooner, the longest unused first, when room is short."""

import asyncio
import contextlib
import hashlib
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import gradio as gr

from captioner.errors import PhotoError
from captioner.files import write_atomically
from demo import limits
from demo.server.gradio_internals import forget_sessions, known_uploads, upload_folder

GONE = "That photo is no longer on the server. Please choose it again."


def uploaded_path(claim: object) -> Path:
    """The path that a visitor names, if it lies among the uploads."""
    with contextlib.suppress(ValueError, OSError):
        if isinstance(claim, str) and (path := Path(claim).resolve()).is_relative_to(upload_folder()):
            return path
    raise PhotoError("No photo was uploaded.")


def content_hash(content: bytes) -> str:
    """What the page calls a photo."""
    return hashlib.sha256(content).hexdigest()


def page_photo(digest: str) -> Path:
    """Where the photo with this hash lies, if the server has it."""
    return upload_folder() / f"page-{digest}" / "photo"


def keep_page_photo(app: gr.Blocks, content: bytes) -> tuple[str, Path]:
    path = page_photo(digest := content_hash(content))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    known_uploads(app).add(str(path))
    return digest, path


def download_path(name: str) -> Path:
    return upload_folder() / name / "download"


def new_download(app: gr.Blocks) -> Path:
    """A file for a visitor to fetch once, by its folder's name. If nobody does, it goes as an upload would."""
    path = download_path(secrets.token_hex(16))
    path.parent.mkdir(parents=True)
    path.touch()
    known_uploads(app).add(str(path))
    return path


def delete(path: Path) -> None:
    with contextlib.suppress(OSError):  # The folder stays if the same photo lies there under another name.
        path.unlink()
        path.parent.rmdir()


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError, PhotoError):  # It is gone, or an example.
        os.utime(uploaded_path(str(path)))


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
            delete(Path(name))


@contextlib.asynccontextmanager
async def sweeping(app: gr.Blocks, *more: Callable[[], None]) -> AsyncIterator[None]:
    """`more` clear away what else is kept of visitors' photos."""

    async def keep_sweeping() -> None:
        while True:
            await asyncio.sleep(limits.SWEEP_SECONDS)
            forget_sessions(app, limits.SWEEP_SECONDS)
            for clear in more:
                clear()
            await asyncio.to_thread(sweep, known_uploads(app))

    task = asyncio.create_task(keep_sweeping())
    try:
        yield
    finally:
        task.cancel()
