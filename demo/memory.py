"""Hand freed memory back to the system.

glibc keeps an encoder's freed buffers while any small object lives between them. With a photo's features kept, that
comes to 8 MB a photo, ten times what is in use.
"""

import ctypes
import itertools
import sys

_EVERY = 10  # calls; the next encoder pass is slower, since it must ask for its pages again
_calls = itertools.count()
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_now_and_then() -> None:
    if _trim is not None and next(_calls) % _EVERY == 0:
        _trim(0)
