"""What the checks share."""

from collections.abc import Callable
from typing import Any

from captioner.support.errors import CaptionerError
from captioner.support.user_code import user_code


class WrongAnswer(CaptionerError):
    """An exercise is not solved yet."""


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """A student's function or module."""
    with user_code(getattr(function, "__name__", type(function).__name__), WrongAnswer):
        return function(*arguments)


def passed(finding: str) -> None:
    print(f"Passed: {finding}")
