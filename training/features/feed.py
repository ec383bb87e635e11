"""Reading ahead in threads, so that a device need not wait for the disk or for a photo's decoding."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
WORKERS = min(os.cpu_count() or 1, 16)


def in_workers(work: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Each item's result, in order, with at most `ahead` of them waiting. Pillow and hashlib work outside the GIL."""
    pool, waiting = ThreadPoolExecutor(WORKERS), collections.deque[Future[R]]()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Feed(Generic[T, R]):
    """`read` of a batch and its step, begun early. It must draw no random number of torch's, or resuming is inexact."""

    def __init__(self, read: Callable[[T, int], R]) -> None:
        self._read, self._reader, self._begun = read, ThreadPoolExecutor(1), dict[int, Future[R]]()

    def expect(self, batch: T, step: int) -> None:
        self._begun[step] = self._reader.submit(self._read, batch, step)

    def take(self, batch: T, step: int) -> R:
        return self._begun.pop(step).result() if step in self._begun else self._read(batch, step)
