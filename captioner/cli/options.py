"""A flag for each option of a `Request`."""

import argparse
from typing import Any

from captioner.request import OPTIONS, Request

_METAVARS = {int: "N", float: "X", str: "TEXT", tuple: "WORDS"}


def add_request_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to caption", "What you leave out is as the model has it.")
    for option in OPTIONS.values():
        kind, summary = option.kind, option.summary
        how: dict[str, Any] = {"type": kind, "metavar": _METAVARS.get(kind)}
        if kind is bool:  # The flag turns it on only if it is off by default.
            how = {"action": "store_const", "const": option.default is False}
        elif kind is tuple:
            how, summary = how | {"type": str, "action": "append"}, f"{summary}; may be repeated"
        group.add_argument(option.flag, dest=option.name, help=summary, **how)


def request_from(options: argparse.Namespace) -> Request:
    return Request(**{name: getattr(options, name) for name in OPTIONS})
