"""Errors that a user can cause. Each message names the cause and is fit to show as it is."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pydantic


class CaptionerError(Exception):
    """The base of every error that a user can cause."""

    def _render_traceback_(self) -> list[str]:
        """A notebook shows these lines in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class PhotoError(CaptionerError):
    """A photo is missing, damaged, too large or no photo at all."""


class ModelError(CaptionerError):
    """A checkpoint or an encoder cannot be found, fetched or read."""


class OptionError(CaptionerError, ValueError):
    """An argument is of the wrong kind or out of range."""

    def __init__(self, *message: object, option: str | None = None) -> None:
        super().__init__(*message)
        self.option = option  # the argument at fault, where a request has several


def describe_invalid(error: "pydantic.ValidationError") -> str:
    """Pydantic's first finding, as "at decoder.hidden: …"."""
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"])) or "its top level"
    if fault["type"] == "unexpected_keyword_argument":
        return f"at {place}: no such setting is known. It is misspelt, or needs a newer captioner."
    return f"at {place}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
