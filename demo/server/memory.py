"""Keep the server's memory small and flat."""

import ctypes
import itertools
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

_EVERY = 10  # calls; the next encoder pass is slower, since it must ask for its pages again
_M_ARENA_MAX = -8
_calls = itertools.count()
_glibc: Any = ctypes.CDLL(None) if sys.platform == "linux" else None


def share_weights(network: "nn.Module", others: Iterable["nn.Module"]) -> None:
    """A tuned model has most of its weights in common with its base. One copy serves both, since neither learns."""
    for other in others:
        known = dict(other.named_parameters())
        for name, weight in network.named_parameters():
            if (twin := known.get(name)) is not None and twin.dtype == weight.dtype and twin.equal(weight):
                weight.data = twin.data


def share_between_threads() -> None:
    """Else each queue's thread keeps what it has freed for itself, and their peaks add up."""
    if hasattr(_glibc, "mallopt"):
        _glibc.mallopt(_M_ARENA_MAX, 1)


def release() -> None:
    """Freed buffers are kept while small objects live between them: 8 MB for each recent photo."""
    if hasattr(_glibc, "malloc_trim"):
        _glibc.malloc_trim(0)


def release_now_and_then() -> None:
    if next(_calls) % _EVERY == 0:
        release()
