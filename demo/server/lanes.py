"""The page's queues. Each does one job at a time, so slow work holds up only other slow work."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from demo import limits

Line = dict[str, Any]
Progress = Callable[[float], None]
_REPORT_SECONDS = 0.3


class Abandoned(Exception):
    """The visitor has moved on."""


@dataclasses.dataclass
class _Job:
    share: float | None = None  # None until its turn
    abandoned: bool = False

    def progress(self, share: float) -> None:
        if self.abandoned:
            raise Abandoned
        self.share = share


class Lane:
    """Use it on the event loop."""

    def __init__(self) -> None:
        self._worker, self._jobs = ThreadPoolExecutor(1), 0

    async def run(self, work: Callable[[Progress], Line]) -> AsyncIterator[Line]:
        """Lines of progress, and then the work's own. Once nobody reads on, the work stops at its next report."""
        if self._jobs > limits.QUEUE_LENGTH:
            yield {"later": "The server is busy. Trying again"}
            return
        job = _Job()

        def begin() -> Line:
            job.progress(0)
            return work(job.progress)

        self._jobs += 1
        result = asyncio.wrap_future(self._worker.submit(begin))
        try:
            while not (await asyncio.wait([result], timeout=_REPORT_SECONDS))[0]:
                yield {"progress": job.share}
            yield result.result()
        finally:
            self._jobs -= 1
            job.abandoned = True
            result.cancel()
