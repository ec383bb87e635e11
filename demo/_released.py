"""Paths and names of earlier releases, which keep working. `captioner._released` has the table's format."""

import hashlib
import os
from pathlib import Path

from captioner._released import Table


def _preview_key(self: object, path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


TABLE: Table = {
    "demo.errors": "demo.server.errors",
    "demo.guard": "demo.server.guard",
    "demo.memory": "demo.server.memory",
    "demo.studio:Studio.preview_key": lambda: _preview_key,
    "demo.uploads": "demo.server.uploads",
    "demo.zero_gpu": "demo.server.zero_gpu",
}
