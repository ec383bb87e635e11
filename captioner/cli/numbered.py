"""Animations, grids and numbers as NAME-caption.png, or NAME-caption-2.png for another photo of that name.

They all lie in one folder, so each ends with its photo's hash. By that a later run knows whose it is.
"""

import collections
import hashlib
import itertools
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from captioner.cli.inputs import Input
from captioner.photo import MAX_BYTES
from captioner.support.files import read_at_most

_NAME = re.compile(r"(?P<stem>.*)-caption(-(?P<number>[0-9]+))?\.(gif|png|json)", re.DOTALL)
_KEY = b"photo_sha256"
_MARK, _TAIL = re.compile(_KEY + rb"\W+([0-9a-f]{64})"), 128


class NumberedFiles:
    """Within a run, each photo gets a number of its own among its namesakes."""

    def __init__(self, folder: Path, kinds: Sequence[str], skip_existing: bool) -> None:
        self._folder, self._kinds, self._skip_existing = folder, kinds, skip_existing
        # By stem in lower case: the numbers that this run has given out, and the photo's hash for earlier ones.
        self._given: dict[str, set[int]] = collections.defaultdict(set)
        self._owners: dict[str, dict[int, str]] = collections.defaultdict(dict)
        for file in folder.glob("*-caption*"):
            if (match := _NAME.fullmatch(file.name)) and (owner := _marked_hash(file)):
                self._owners[match["stem"].casefold()][int(match["number"] or 1)] = owner

    def claim(self, photo: Path, digest: str) -> list[Path]:
        """The files to write for it. Those that have no hash count as its own by their number."""
        stem = os.fsencode(photo.stem)[:200].decode(errors="ignore")
        given, owners = self._given[stem.casefold()], self._owners[stem.casefold()]
        earlier = sorted(number for number, owner in owners.items() if owner == digest and self._skip_existing)
        for number in itertools.chain(earlier, itertools.count(1)):
            if number in given or owners.get(number, digest) != digest:
                continue
            name = f"{stem}-caption" if number == 1 else f"{stem}-caption-{number}"
            files = [self._folder / f"{name}.{kind}" for kind in self._kinds]
            missing = [file for file in files if not os.path.exists(file) or is_empty(file)]
            if self._skip_existing or missing == files:
                break
        given.add(number)
        return missing


def is_empty(file: Path) -> bool:
    """As a full disk leaves it."""
    return os.path.isfile(file) and not file.is_symlink() and not file.stat().st_size


def photo_hash(source: Input) -> str:
    """Empty for what cannot be read twice, such as a named pipe, or not at all."""
    try:
        content = read_at_most(Path(source.name), MAX_BYTES) if source.content is None else source.content
    except (OSError, ValueError):
        return ""
    return hashlib.sha256(content).hexdigest()


def with_hash(content: bytes, kind: str, digest: str) -> bytes:
    """As JSON's last key, a GIF's comment or a PNG's text chunk."""
    if not digest:
        return content
    if kind == "json":
        return content.removesuffix(b"}\n") + b', "%b": "%b"}\n' % (_KEY, digest.encode())
    if kind == "gif":
        comment = b"%b %b" % (_KEY, digest.encode())
        return content[:-1] + b"!\xfe%c%b\0" % (len(comment), comment) + content[-1:]
    text = b"%b\0%b" % (_KEY, digest.encode())
    chunk = len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)
    return content[:-12] + chunk + content[-12:]  # The chunk that ends a PNG takes 12 bytes.


def _marked_hash(file: Path) -> str | None:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return None
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - _TAIL, 0))
        return match[1].decode() if (match := _MARK.search(stream.read())) else None
