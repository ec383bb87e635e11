"""`captioner caption`: from files, folders and a pipe to standard output, one photo at a time."""

import dataclasses
import io
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image
from tqdm import tqdm

from captioner.cli.exports import exporters
from captioner.cli.formats import FORMATS, printable
from captioner.errors import OptionError, PhotoError
from captioner.files import list_files
from captioner.photo import MAX_BYTES, is_photo, load_photo

if TYPE_CHECKING:
    from captioner.model import Model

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
    found = itertools.chain.from_iterable(_piped() if path == "-" else _named(path) for path in paths or ["-"])
    return found if not paths or "-" in paths else list(found)


def caption_files(
    model: "Model",
    inputs: Iterable[Input],
    search: Mapping[str, Any],
    form: str,
    exports: Sequence[str],
    out: Path | None,
) -> None:
    """Write each caption once it is there. If some files were bad, end with a `PhotoError` that counts them."""
    from captioner.caption import Row

    model.caption_many([], **search)  # A bad option is refused before anything is written.
    if exports and out is not None:
        out.mkdir(parents=True, exist_ok=True)
    # Without a terminal the bar goes into a log, where it should be rare.
    pace = {"delay": 1} if sys.stderr.isatty() else {"delay": 5, "mininterval": 5}
    bar, bad, interrupted = tqdm(inputs, "Captioning", unit="photo", leave=False, **pace), set(), False
    count = 0

    def rows() -> Iterator[Row]:
        nonlocal count, interrupted
        try:
            for one in bar:
                count += 1
                try:
                    image = one.load()
                except PhotoError as error:
                    bad.add(count)
                    _write(f"Skipped: {printable(str(error))}\n", sys.stderr, bar)
                    continue
                caption = model.caption(image, **search)
                for save in exporters(
                    caption, image, None if one.content else Path(one.name), one.within, exports, out
                ):
                    try:
                        _write(f"Saved {printable(f'{one.name} as {save()}')}\n", sys.stderr, bar)
                    except OptionError as error:
                        bad.add(count)
                        _write(f"Not exported: {printable(str(error))}\n", sys.stderr, bar)
                yield Row(one.name, model.checkpoint.config.name, caption.text, caption.log_prob)
        except KeyboardInterrupt:  # What was written still gets its proper end.
            interrupted = True

    if isinstance(sys.stdout, io.TextIOWrapper):  # File names need not be valid text.
        sys.stdout.reconfigure(errors="backslashreplace")
    for piece in FORMATS[form](rows()):
        _write(piece, sys.stdout, bar)
    if interrupted:
        raise KeyboardInterrupt
    if bad:
        raise PhotoError(f"{len(bad)} of {count} inputs failed.")


def _named(path: str) -> Iterator[Input]:
    if not os.path.isdir(path):
        yield Input(path)
    elif photos := [file for file in list_files(Path(path)) if is_photo(file.name)]:
        yield from (Input(str(photo), within=photo.parent.relative_to(path)) for photo in photos)
    else:
        yield Input(path, fault=f"There are no photos in “{path}”.")


def _piped() -> Iterator[Input]:
    stream = sys.stdin.buffer
    first = stream.readline(4096)
    if not first or (not os.path.exists(first.rstrip(b"\r\n")) and _BINARY.search(first)):
        yield Input("-", first + stream.read(MAX_BYTES + 1 - len(first)))
        return
    for line in itertools.chain([first], stream):
        for path in map(os.fsdecode, line.removeprefix(b"\xef\xbb\xbf").splitlines()):
            if path.strip():
                yield from _named(path if os.path.exists(path) else path.strip())


def _write(text: str, stream: Any, bar: tqdm) -> None:
    if stream.isatty():
        bar.clear()
    stream.write(text)
    stream.flush()
