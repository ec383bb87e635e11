"""Keep the server's memory flat."""

import ctypes
import itertools
import sys

_EVERY = 10  # calls; the next encoder pass is slower, since it must ask for its pages again
_calls = itertools.count()
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_now_and_then() -> None:
    """glibc keeps an encoder's freed buffers while small objects live between them: 8 MB for each recent photo."""
    if _trim is not None and next(_calls) % _EVERY == 0:
        _trim(0)
