"""What `captioner-train` and `captioner-eval` share."""

import logging
from collections.abc import Callable

from captioner.cli.running import run_command

DATA_HELP = "a folder, a zip or a file of captions, or coco2014 or coco-starter, which download themselves"
CACHE_HELP = "for features and downloads (default: ~/.cache/captioner)"


def run_with_log(action: Callable[[], None]) -> int:
    """Run the action with this package's log on standard error, and return the exit status."""
    log, handler = logging.getLogger("training"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return run_command(action)
    finally:
        log.removeHandler(handler)
