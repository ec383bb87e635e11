"""Where caches go, and whether there is room."""

import contextlib
import io
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from captioner.support.errors import CaptionerError, OptionError
from captioner.support.files import default_cache_folder


def real_pair_folder() -> Path:
    """Where the app looks for the real pair."""
    return default_cache_folder() / "real-pair"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second command from training into the same folder."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise CaptionerError(f"Another command is training into “{folder}” right now.") from error
    with held:
        yield


def check_room(
    folder: Path,
    needed: int,
    task: str,
    advice: str = "Free some space, or choose another place with --cache or fewer photos with --limit.",
) -> None:
    """Refuse a task that would fill the disk. The folder need not exist yet."""
    free = shutil.disk_usage(next(place for place in (folder, *folder.resolve().parents) if place.exists())).free
    if needed > free:
        wanted, left = (tqdm.format_sizeof(size, "B") for size in (needed, free))
        raise CaptionerError(f"{task} needs {wanted} in “{folder}”, which has {left} free. {advice}")


def check_replaceable(file: Path | None, start: str) -> None:
    """A report takes the place of a file only if that begins as such reports do."""
    if file is not None and file.exists():
        with file.open("rb") if file.is_file() else io.BytesIO() as stream:
            if stream.read(len(start)) != start.encode():
                raise OptionError(f"“{file}” exists, and captioner-eval did not write it. Choose another name.")
