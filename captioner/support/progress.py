"""Progress bars, shown wherever a person is watching: on a terminal, in a notebook, or through `watchers`.

And a way to watch or stop a search from outside.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TextIO

from tqdm import tqdm

# If there are any, they are told each bar's title and its share done, and nothing is drawn.
watchers: list[Callable[[str, float], object]] = []
# Called before each pass through a model, in the thread that set it. It may wait, and an error from it ends the work.
# It is told the pass's cost in memory, as a number of tokens, or 0 if that is slight.
before_pass = ContextVar[Callable[..., object]]("before_pass", default=lambda tokens=0: None)
# If set, a search tells it the tokens of its best hypothesis after each step.
while_writing = ContextVar[Callable[[list[int]], object] | None]("while_writing", default=None)


def in_notebook() -> bool:
    return "ipykernel" in sys.modules


def progress_stream() -> TextIO:
    """A notebook paints stderr red, as for an error."""
    return sys.stdout if in_notebook() else sys.stderr


class Bar(tqdm):
    def __init__(self, *arguments: Any, disable: bool | None = None, **options: Any) -> None:
        # A notebook's output is no terminal, and tqdm would take it for a log file.
        watched = bool(watchers) or in_notebook()
        options.setdefault("file", progress_stream())
        super().__init__(*arguments, disable=disable or (False if watched else None), **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        for watcher in watchers if self.total else ():
            watcher(self.desc, min(self.n / self.total, 1))
        return not watchers and super().display(msg, pos)
