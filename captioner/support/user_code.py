"""Running a user's own code, so that its failure names their line."""

import contextlib
import linecache
import sys
import traceback
from collections.abc import Iterator

from captioner.support.errors import CaptionerError

_LIBRARIES = {"captioner", "training", "numpy", "torch", *sys.stdlib_module_names}


@contextlib.contextmanager
def user_code(title: str, kind: type[CaptionerError]) -> Iterator[None]:
    """Any error in the block becomes one of this `kind`. `title` says what was called."""
    try:
        yield
    except CaptionerError:
        raise
    except Exception as error:
        if isinstance(error, NotImplementedError) and not error.args:
            raise kind(f"{title} reached a part that is not written yet.{_place(error)}") from error
        raise kind(f"{title} failed with {type(error).__name__}: {error}{_place(error)}") from error


def _place(error: Exception) -> str:
    """The user's last line before the error. There is none if the call itself was wrong."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            line = linecache.getline(frame.f_code.co_filename, number).strip()
            return f"\nIn {frame.f_code.co_qualname}, line {number}" + (f": {line}" if line else ".")
    return ""
