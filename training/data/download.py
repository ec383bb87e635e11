"""Downloads that show progress, go on where they stopped and check their size, and safe unpacking."""

import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import httpx

from captioner.support.progress import Bar
from training.data.examples import DataError
from training.disk import check_room

_ATTEMPTS, _PAUSE_SECONDS, _CONNECTIONS = 4, 1.0, 8


class DownloadError(DataError):
    """The fault is the server's or the network's."""


class _Refused(DownloadError):
    """The server has no such file, or will not give it."""


def download(url: str, file: Path) -> None:
    """The file appears only when it is whole. Until then its bytes gather in a .part file."""
    with _client() as client, Bar(desc=file.name, unit="B", unit_scale=True) as progress:
        _fetch(client, url, file, progress)


def download_many(urls: Mapping[Path, str], title: str) -> list[DataError]:
    """Many small files. Those that the server refuses stay missing, and the refusals are returned."""

    def fetch(file: Path) -> DataError | None:
        try:
            _fetch(client, urls[file], file, None)
        except _Refused as error:
            return error
        return None

    with _client() as client, ThreadPoolExecutor(_CONNECTIONS) as pool:
        try:
            refusals = list(Bar(pool.map(fetch, urls), title, len(urls), unit="photo"))
        finally:
            pool.shutdown(cancel_futures=True)
    return list(filter(None, refusals))


def unpack(archive: Path, folder: Path, wanted: Callable[[str], bool]) -> None:
    """Extract the wanted members that are not there yet, as plain files, and then delete the archive."""
    try:
        with zipfile.ZipFile(archive) as opened:
            for member in opened.infolist():
                path = PurePosixPath(member.filename)
                if path.is_absolute() or ".." in path.parts or re.search(r"[\\:]", member.filename):
                    raise zipfile.BadZipFile(f"“{member.filename}” would land outside the folder")
            members = [member for member in opened.infolist() if wanted(member.filename) and not member.is_dir()]
            members = [member for member in members if not (folder / member.filename).exists()]
            check_room(folder, sum(member.file_size for member in members), f"Unpacking {archive.name}")
            for member in Bar(members, f"Unpacking {archive.name}", unit="file"):
                target = folder / member.filename
                target.parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as source, _partial(target).open("wb") as sink:
                    shutil.copyfileobj(source, sink)  # This checks the CRC, and stops at the stated size.
                _partial(target).replace(target)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise DataError(
            f"The download “{archive.name}” is unusable: {error}. The same command fetches it anew."
        ) from error
    archive.unlink()


def _client() -> httpx.Client:
    return httpx.Client(follow_redirects=True, timeout=30, headers={"Accept-Encoding": "identity"})


def _partial(file: Path) -> Path:
    return file.with_name(f"{file.name}.part")


def _fetch(client: httpx.Client, url: str, file: Path, progress: Bar | None) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    failures, partial = 0, _partial(file)
    while not file.exists():
        before = _size(partial)
        try:
            _continue(client, url, partial, progress)
            partial.replace(file)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            failures = 0 if _size(partial) > before else failures + 1
            if failures == _ATTEMPTS:
                reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
                raise DownloadError(f"Cannot download {url}: {reason}. The same command goes on from here.") from error
            time.sleep(_PAUSE_SECONDS * failures)


def _continue(client: httpx.Client, url: str, partial: Path, progress: Bar | None) -> None:
    have = _size(partial)
    with client.stream("GET", url, headers={"Range": f"bytes={have}-"} if have else {}) as response:
        total = response.headers.get("Content-Range", "").rpartition("/")[2] or response.headers.get("Content-Length")
        if response.status_code == 416:  # Nothing lies beyond what we have.
            if total == str(have):
                return
            partial.unlink(missing_ok=True)
        if response.status_code in (401, 403, 404, 410):
            raise _Refused(
                f"Cannot download {url}: the server answered {response.status_code} {response.reason_phrase}."
            )
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise DownloadError(f"Cannot download {url}: a web page came in its place. The network may want a login.")
        if response.status_code != 206:
            have = 0  # The server starts again from the top.
        size = int(total) if total and total.isdecimal() else None
        check_room(partial.parent, (size or have) - have, f"Downloading {url}")
        if progress is not None:
            progress.reset(size)
            progress.initial = progress.n = progress.last_print_n = have
        with partial.open("ab" if have else "wb") as sink:
            for block in response.iter_bytes():
                sink.write(block)
                if progress is not None:
                    progress.update(len(block))
    if size is not None and (got := _size(partial)) != size:
        if got > size:
            partial.unlink()
        raise httpx.ReadError(f"{got:,} bytes came of {size:,}")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
