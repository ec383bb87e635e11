"""Who is asking, and who gives way when there is no room for all."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import gradio as gr
from starlette.requests import Request


class Visitor(NamedTuple):
    """A class may share one address, and anyone can make up sessions. So fairness goes by address, then by session."""

    address: str = ""
    session: str = ""
    call: str = ""  # tells apart the API's uploads, which name no session

    @classmethod
    def of(cls, request: Request | gr.Request, session: str | None = None) -> "Visitor":
        return cls(
            request.client.host if request.client else "", (session or request.headers.get("X-Visitor", ""))[:64]
        )


class Held(Protocol):
    @property
    def visitor(self) -> Visitor: ...


T = TypeVar("T", bound=Held)


def first_of_greediest(things: Sequence[T], weight: Callable[[T], float] = lambda thing: 1) -> T:
    """The first thing of the visitor who holds the most. Between equals, the first of all."""
    for level in range(len(Visitor._fields)):
        totals = collections.defaultdict[str, float](float)
        for thing in things:
            totals[thing.visitor[level]] += weight(thing)
        most = max(totals, key=totals.__getitem__)
        things = [thing for thing in things if thing.visitor[level] == most]
    return things[0]
