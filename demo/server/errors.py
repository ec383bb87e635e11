"""How the library's errors reach a visitor."""

import contextlib
import html
from collections.abc import Iterator, Sequence

import gradio as gr

from captioner import CaptionerError


class MissingPhotos(Exception):
    """The page sends them, and asks again."""

    def __init__(self, digests: Sequence[str]) -> None:
        self.digests = digests


@contextlib.contextmanager
def shown_to_visitor() -> Iterator[None]:
    """Pass a `CaptionerError` on with its message. Gradio would hide it, and renders its own errors as HTML."""
    try:
        yield
    except CaptionerError as error:
        raise gr.Error(html.escape(str(error)), print_exception=False) from error
