"""The server's queues. In each, one job runs at a time, and a long one stands aside between two passes of its model."""

import asyncio
import dataclasses
import functools
import itertools
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from captioner.support.errors import OptionError
from captioner.support.progress import before_pass
from demo import limits
from demo.server.memory import release
from demo.server.visitors import Visitor, first_of_greediest

Line = dict[str, Any]
Progress = Callable[..., None]  # It takes the share that is done, and by keyword any more for its line.
BUSY = "The server is busy. Trying again"
_REPORT_SECONDS = 0.3
closing = threading.Event()  # Python waits for running work before it exits, so that work must end early.


class _Abandoned(BaseException):
    """The visitor has moved on. No handler of errors inside the work may catch this."""


class _Postponed(BaseException):
    """The work needs much memory, which another job has. It begins again when that is free."""


@dataclasses.dataclass(eq=False)
class _Job:
    visitor: Visitor
    work: Callable[[Progress], Line]
    result: asyncio.Future[Line]
    share: float | None = None  # None until it has begun
    news: Line = dataclasses.field(default_factory=dict)
    is_heavy: bool = False
    turn: threading.Event = dataclasses.field(default_factory=threading.Event)
    turn_began: float = 0


class Queue:
    """Visitors take turns. When it is full, the one with the most jobs loses the newest. Use it on the event loop."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(limits.UNDER_WAY[0])
        self._waiting, self._begun = list[_Job](), list[_Job]()  # One that has stood aside is in both.
        self._running: _Job | None = None
        self._turns, self._last_turn = itertools.count(1), dict[object, int]()  # by address, and by visitor

    async def run(self, visitor: Visitor, work: Callable[[Progress], Line]) -> AsyncIterator[Line]:
        """Lines of progress, and then the work's own. Once nobody reads on, the work stops before its next pass."""
        self._waiting.append(job := _Job(visitor, work, asyncio.get_running_loop().create_future()))
        self._go_on()
        if len(fresh := [other for other in self._waiting if other not in self._begun]) > limits.QUEUE_LENGTH:
            self._waiting.remove(refused := first_of_greediest(fresh[::-1]))
            refused.result.set_result({"later": BUSY})
        try:
            while not (await asyncio.wait([job.result], timeout=_REPORT_SECONDS))[0]:
                yield {"progress": job.share} | job.news
            yield job.result.result()
        finally:
            job.result.cancel()
            if job in self._waiting:
                self._waiting.remove(job)

    def _go_on(self) -> None:
        ready = [job for job in self._waiting if job in self._begun or self._has_room(job)]
        if self._running or not ready or closing.is_set():
            return
        keys = {job: (job.visitor.address, job.visitor) for job in self._waiting}
        last = self._last_turn = {key: self._last_turn.get(key, 0) for pair in keys.values() for key in pair}
        self._waiting.remove(job := min(ready, key=lambda job: [last[key] for key in keys[job]]))
        last |= dict.fromkeys(keys[job], next(self._turns))
        self._running, job.turn_began = job, time.monotonic()
        job.turn.set()
        if job not in self._begun:
            self._begun.append(job)
            job.share = 0
            asyncio.wrap_future(self._threads.submit(self._work, job)).add_done_callback(
                functools.partial(self._finish, job)
            )

    def _has_room(self, job: _Job) -> bool:
        for level, most in enumerate(limits.UNDER_WAY):
            if sum(other.visitor[:level] == job.visitor[:level] for other in self._begun) >= most:
                return False
        return not (job.is_heavy and self._heavy_beside(job))

    def _heavy_beside(self, job: _Job) -> bool:
        return any(other.is_heavy for other in list(self._begun) if other is not job)

    def _stand_aside(self, job: _Job) -> None:
        self._running = None
        if not job.result.done():
            self._waiting.append(job)
        self._go_on()

    def _finish(self, job: _Job, done: asyncio.Future[Line | None]) -> None:
        self._begun.remove(job)
        self._running = None if self._running is job else self._running
        if not job.result.done() and not closing.is_set():
            if error := done.exception():
                job.result.set_exception(error)
            elif (line := done.result()) is not None:
                job.result.set_result(line)
            else:
                job.share = None
                self._waiting.append(job)
        self._go_on()

    # The rest runs in the job's thread.

    def _work(self, job: _Job) -> Line | None:
        """None if it did not get to its end."""

        def progress(share: float, **news: object) -> None:
            job.share, job.news = share, news
            self._before_pass(job)

        before_pass.set(functools.partial(self._before_pass, job))
        try:
            return job.work(progress)
        except (_Abandoned, _Postponed):
            return None
        finally:
            if job.is_heavy:
                release()

    def _before_pass(self, job: _Job, tokens: int = 0) -> None:
        if tokens > limits.PASS_TOKENS:
            raise OptionError(
                "That needs more memory than this app gives one visitor. Shorten the text, or narrow the beam."
            )
        if self._waiting and time.monotonic() - job.turn_began > limits.TURN_SECONDS:
            job.turn.clear()
            job.result.get_loop().call_soon_threadsafe(self._stand_aside, job)
        while True:
            if job.result.cancelled() or closing.is_set() or job.result.get_loop().is_closed():
                raise _Abandoned
            if job.turn.wait(_REPORT_SECONDS):
                break
        job.is_heavy |= tokens > limits.LIGHT_TOKENS
        if job.is_heavy and self._heavy_beside(job):
            raise _Postponed
