"""What all commands share: a fault of the user's ends in one message, never in a traceback."""

import argparse
import io
import os
import sys
from collections.abc import Callable

from captioner.support.errors import CaptionerError


def write_unicode() -> None:
    """On Windows, output that goes to a file or a pipe is in a code page. And file names need not be valid text."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def run_command(action: Callable[[], None]) -> int:
    """Return the exit status."""
    try:
        action()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 141
    except (CaptionerError, OSError) as error:
        named = isinstance(error, OSError) and error.filename and f"{error.strerror}: “{error.filename}”."
        print(f"Error: {named or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def add_base(parser: argparse.ArgumentParser) -> None:
    """For a command that loads a model. Pass `options.base` on to `captioner.load`."""
    parser.add_argument(
        "--base",
        metavar="FOLDER_OR_REPO",
        help="for LoRA adapters: their base model (default: the one that their adapter_config.json names)",
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of 1 or more, not “{text}”")
    return int(text)
