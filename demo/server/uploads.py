"""Visitors' files. One goes an hour after its last use, or sooner if its owner holds the most when room is short."""

import atexit
import contextlib
import dataclasses
import hashlib
import os
import secrets
import shutil
import threading
import time
from pathlib import Path
from typing import IO

from filelock import FileLock

from captioner.support.errors import PhotoError
from demo import limits
from demo.server.gradio_internals import upload_folder
from demo.server.visitors import Visitor, first_of_greediest

GONE = "That photo is no longer on the server. Please choose it again."
_PREFIX, _LOCK, _PAGE_PHOTO = "captioner-", ".lock", "photo"


@dataclasses.dataclass(frozen=True)
class _Kept:
    visitor: Visitor
    path: Path
    size: int


class Uploads:
    """A folder of this server's own, which it holds locked. One that nobody holds was left by a crash."""

    def __init__(self) -> None:
        self.folder = upload_folder() / f"{_PREFIX}{secrets.token_hex(8)}"
        self._lock = FileLock(self.folder / _LOCK, thread_local=False)
        self._changing, self._kept = threading.RLock(), dict[Path, _Kept]()

    def open(self) -> None:
        for lock in upload_folder().glob(f"{_PREFIX}*/{_LOCK}"):
            with contextlib.suppress(OSError):  # It is in use, or another user's.
                FileLock(lock).acquire(blocking=False).lock.release()
                shutil.rmtree(lock.parent)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock.acquire()
        atexit.register(self.close)  # After Ctrl+C, an open connection keeps the server from ending in order.

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._changing:
            self._lock.release()
            self._kept.clear()
            shutil.rmtree(self.folder, ignore_errors=True)

    def keep(self, visitor: Visitor, content: IO[bytes], name: str = _PAGE_PHOTO) -> Path:
        """Its folder is named after its content, so a path always means the same photo."""
        content.seek(0)
        digest = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
        content.seek(0)
        with self._changing:
            if not (path := self.folder / digest / name).exists():
                path.parent.mkdir(exist_ok=True)
                with (partial := self.folder / ".partial").open("wb") as file:
                    shutil.copyfileobj(content, file)
                partial.replace(path)
            mark_used(path)
            self._add(visitor, path)
        return path

    def page_photo(self, digest: str) -> Path:
        """Where the photo with this hash lies, if the server has it."""
        return self.folder / digest / _PAGE_PHOTO

    def download(self, name: str) -> Path:
        return self.folder / name / "download"

    def new_download(self, visitor: Visitor) -> Path:
        """A file for a visitor to fetch once, by its folder's name. If nobody does, it goes as an upload would."""
        (path := self.download(secrets.token_hex(16))).parent.mkdir()
        path.touch()
        self._add(visitor, path)
        return path

    def weigh(self, path: Path) -> None:
        """Count a download as what it has become."""
        with self._changing:
            if path in self._kept:
                self._kept[path] = dataclasses.replace(self._kept[path], size=path.stat().st_size)
                self._make_room()

    def delete(self, path: Path) -> None:
        with self._changing, contextlib.suppress(OSError):
            self._kept.pop(path, None)
            for file in (path, small_copy(path)):
                file.unlink(missing_ok=True)
            path.parent.rmdir()  # It stays if the same photo lies there under another name.

    def sweep(self) -> None:
        with self._changing:
            used = {}
            for path, kept in list(self._kept.items()):
                stats = [file.stat() for file in (path, small_copy(path)) if file.exists()]
                if not stats or time.time() - stats[0].st_mtime > limits.UPLOAD_SECONDS:
                    self.delete(path)
                else:
                    used[dataclasses.replace(kept, size=sum(stat.st_size for stat in stats))] = stats[0].st_mtime
            self._kept = {kept.path: kept for kept in sorted(used, key=used.__getitem__)}
            self._make_room()

    def _add(self, visitor: Visitor, path: Path) -> None:
        """A file stays its first sender's, or anyone could take it over and have it deleted."""
        with self._changing:
            self._kept[path] = self._kept.pop(path, _Kept(visitor, path, path.stat().st_size))
            self._make_room()

    def _make_room(self) -> None:
        def weight(kept: _Kept) -> int:
            return max(kept.size, limits.UPLOADS_BYTES // limits.UPLOADS_KEPT)

        while sum(map(weight, self._kept.values())) > limits.UPLOADS_BYTES:
            self.delete(first_of_greediest(list(self._kept.values()), weight).path)


def uploaded_path(claim: object) -> Path:
    """The path that a visitor names, if it lies among the uploads."""
    with contextlib.suppress(ValueError, OSError):
        if isinstance(claim, str) and (path := Path(claim).resolve()).is_relative_to(upload_folder()):
            return path
    raise PhotoError("No photo was uploaded.")


def content_hash(content: bytes) -> str:
    """What the page calls a photo."""
    return hashlib.sha256(content).hexdigest()


def small_copy(path: Path) -> Path:
    """Where a large upload lies once more, as `load_photo` gives it."""
    return path.with_name(".small.png")


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError, PhotoError):  # It is gone, or an example.
        os.utime(uploaded_path(str(path)))
