"""`captioner caption`: to standard output, one photo at a time."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tqdm import tqdm

from captioner.cli.exports import Exports
from captioner.cli.formats import FORMATS, printable
from captioner.cli.inputs import Input
from captioner.request import MAX_LENGTH, Request
from captioner.support.errors import OptionError, PhotoError

if TYPE_CHECKING:
    from captioner.models.model import Model

T = TypeVar("T")


def caption_files(
    model: "Model",
    inputs: Iterable[Input],
    request: Request,
    form: str,
    exports: Sequence[str],
    out: Path | None,
    *,
    full_names: bool = False,
    skip_existing: bool = False,
) -> None:
    """Write each caption once it is there. If some files were bad, end with a `PhotoError` that counts them."""
    from captioner.caption import Row

    model.check(request=request)  # A bad option is refused before anything is written.
    if exports and out is not None:
        out.mkdir(parents=True, exist_ok=True)
    files = Exports(exports, out, full_names, skip_existing)
    # Without a terminal the bar goes into a log, where it should be rare.
    pace = {"delay": 1} if sys.stderr.isatty() else {"delay": 5, "mininterval": 5}
    bar, bad, count, passed = tqdm(inputs, "Captioning", unit="photo", leave=False, **pace), set(), 0, 0

    def rows() -> Iterator[Row]:
        nonlocal count, passed
        for source in bar:
            savers = [] if source.fault else files.savers(source)
            if skip_existing and not source.fault and not savers:
                passed += 1
                continue
            count += 1
            try:
                image = source.load()
            except PhotoError as error:
                bad.add(count)
                _write(f"Skipped: {printable(str(error))}\n", sys.stderr, bar)
                continue
            caption = model.caption(image, request=request)
            if caption.cut_off:
                limit = f"did not end within {len(caption.words)} words. Raise --max-length, which goes to {MAX_LENGTH}"
                _write(f"Cut off: the caption of “{printable(source.name)}” {limit}.\n", sys.stderr, bar)
            for save in savers:
                try:
                    _write(f"Saved {printable(f'{source.name} as {save(caption, image)}')}\n", sys.stderr, bar)
                except OptionError as error:
                    bad.add(count)
                    _write(f"Not exported: {printable(str(error))}\n", sys.stderr, bar)
            yield Row(source.name, model.about.name, caption.text, caption.log_prob, caption.cut_off)

    with _until_interrupted(rows()) as some:
        for piece in FORMATS[form](some):
            _write(piece, sys.stdout, bar)
    if passed:
        print(f"Photos passed over, as they have all that was asked for: {passed:,}.", file=sys.stderr)
    if bad:
        raise PhotoError(f"{len(bad)} of {count} inputs failed.")


@contextlib.contextmanager
def _until_interrupted(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Ctrl+C ends the items at once, but lets the block finish, so that output gets its proper end. A second won't."""
    interrupted = waiting_for_item = False

    def on_signal(*_: object) -> None:
        nonlocal interrupted
        again, interrupted = interrupted, True
        if again or waiting_for_item:
            raise KeyboardInterrupt

    def some() -> Iterator[T]:
        nonlocal interrupted, waiting_for_item
        while not interrupted:
            try:
                waiting_for_item = True
                item = next(items)
                waiting_for_item = False
            except (StopIteration, KeyboardInterrupt) as end:
                interrupted, waiting_for_item = isinstance(end, KeyboardInterrupt), False
                return
            yield item

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, on_signal))
        yield some()
    if interrupted:
        raise KeyboardInterrupt


def _write(text: str, stream: Any, bar: tqdm) -> None:
    if stream.isatty():
        bar.clear()
    stream.write(text)
    stream.flush()
