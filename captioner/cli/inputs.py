"""What `captioner caption` is given: files, folders, patterns and a pipe."""

import dataclasses
import glob
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from captioner.photo import MAX_BYTES, is_photo, load_photo
from captioner.support.errors import OptionError, PhotoError
from captioner.support.files import endless_fault, list_files

# Photos that cannot be read. In a folder they are reported, unless the camera put a JPEG or the like beside them.
RAW_SUFFIXES = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw", ".jxl")
# A photo's first line has a control character, or else ends so soon that its signature has to tell.
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]|\A(\xff\xd8|\x89PNG|RIFF|GIF8|BM.{,4}\n|P[1-6]\s)")


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    content: bytes | None = None  # of a piped photo; the name of any other is its path
    fault: str | None = None
    within: Path = Path()  # its folder, from the one that was named

    def load(self) -> Image.Image:
        if self.fault:
            raise PhotoError(self.fault)
        if self.content is not None:
            return load_photo(self.content, name="Standard input")
        return load_photo(self.name, name=f"“{self.name}”")


def find_inputs(paths: Sequence[str]) -> Iterable[Input]:
    """A list, unless a pipe feeds it. A folder gives the photos at any depth under it, in order."""
    if not paths and sys.stdin.isatty():
        raise OptionError("Name photos or folders, or pipe in a photo or a list of paths.")
    inputs = itertools.chain.from_iterable(_piped() if path == "-" else _named(path) for path in paths or ["-"])
    return inputs if not paths or "-" in paths else _kept_apart(list(inputs))


def _kept_apart(inputs: list[Input]) -> list[Input]:
    """If photos of two folders would share a sidecar under --out, all go by their path from the folder they share."""
    folders = [Path(os.path.abspath(source.name)).parent for source in inputs]
    claims: dict[tuple[Path, str], Path] = {}
    places = ((source.within, Path(source.name).stem.casefold()) for source in inputs)
    are_apart = all(claims.setdefault(place, folder) == folder for place, folder in zip(places, folders, strict=True))
    if are_apart or len({folder.anchor for folder in folders}) > 1:
        return inputs
    shared = os.path.commonpath(folders)
    return [
        dataclasses.replace(source, within=folder.relative_to(shared))
        for source, folder in zip(inputs, folders, strict=True)
    ]


def _named(path: str) -> Iterator[Input]:
    if os.path.isdir(path):
        yield from _in_folder(path)
    elif not os.path.lexists(path) and (matches := sorted(glob.glob(path))):  # Windows' shells expand no pattern.
        for match in matches:
            yield from _in_folder(match) if os.path.isdir(match) else [Input(match, fault=endless_fault(Path(match)))]
    else:
        yield Input(path)


def _in_folder(path: str) -> list[Input]:
    faults: list[str] = []
    files = list_files(Path(path), faults.append)
    readable = {file.with_suffix("") for file in files if is_photo(file.name)}
    inputs = [
        Input(str(file), fault=endless_fault(file), within=file.parent.relative_to(path))
        for file in files
        if is_photo(file.name) or (file.suffix.lower() in RAW_SUFFIXES and file.with_suffix("") not in readable)
    ]
    return inputs + [Input(path, fault=fault) for fault in faults] or [
        Input(path, fault=f"There are no photos in “{path}”.")
    ]


def _piped() -> Iterator[Input]:
    stream = sys.stdin.buffer
    first = stream.readline(4096)
    if not first or (not os.path.exists(first.rstrip(b"\r\n")) and _BINARY.search(first)):
        yield Input("-", first + stream.read(MAX_BYTES + 1 - len(first)))
        return
    # Windows' `dir /b` writes in the console's code page. The reading that names a file is the right one.
    encodings = [sys.getfilesystemencoding(), *["oem"] * (os.name == "nt"), sys.stdin.encoding]
    for line in itertools.chain([first], stream):
        for name in filter(bytes.strip, line.removeprefix(b"\xef\xbb\xbf").splitlines()):
            paths = [
                spelling.decode(encoding, "surrogateescape")
                for spelling in (name, name.strip())
                for encoding in encodings
            ]
            yield from _named(next(filter(os.path.exists, paths), paths[len(encodings)]))
