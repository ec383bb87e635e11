"""What a learner sees of a run: its log, and in a notebook a few photos whose captions improve."""

import base64
import contextlib
import logging
from collections.abc import Iterator, Sequence
from html import escape

from PIL import Image

from captioner.encoders import ImageEncoder
from captioner.output.notebook import TILE_SIDE
from captioner.photo import small_jpeg
from captioner.support.progress import Bar, in_notebook, progress_stream
from training.data import DataSet
from training.features.photos import encode_photos, image_or_fault
from training.loop.student import Student
from training.loop.trainer import Watcher, caption_log

_PHOTOS, _FIRST_STEPS = 4, 16


@contextlib.contextmanager
def printed_log() -> Iterator[None]:
    """However logging is set up, and only within the block."""
    logger, printer = logging.getLogger("training"), _Printer()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(printer)
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)
        logger.propagate = propagate


class _Printer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warnings = set[str]()  # The table reads the data too, which repeats them.

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().replace("--set ", "")  # Here a setting is a keyword, and no flag.
        is_in_table = record.name == caption_log.name and in_notebook()
        if not is_in_table and message not in self._warnings:
            Bar.write(message, file=progress_stream())
        if record.levelno >= logging.WARNING:
            self._warnings.add(message)


def caption_table(data: DataSet, encoder: ImageEncoder) -> Watcher | None:
    """None outside a notebook, where the log has captions after each epoch."""
    if not in_notebook():
        return None
    opened = (image_or_fault(example.photo) for example in data.split("val", _PHOTOS, boxes=False))
    return _CaptionTable([image for image in opened if not isinstance(image, str)], encoder)


class _CaptionTable:
    """It gains a row each time the steps have doubled, since captions change fastest at the start."""

    def __init__(self, photos: Sequence[Image.Image], encoder: ImageEncoder) -> None:
        from IPython.display import DisplayHandle

        self._features, self._handle = encode_photos(encoder, photos), DisplayHandle()
        self._rows, self._next_step = [_row("Steps", list(map(_picture, photos)))], 0
        self._handle.display(self._table(), raw=True)  # Later, it would cut a progress bar in two.

    def __call__(self, step: int, student: Student) -> None:
        if step < self._next_step:
            return
        model, _ = student.snapshot()
        self._rows.append(_row(str(step), [escape(caption.text) for caption in model.caption_many(self._features)]))
        self._handle.update(self._table(), raw=True)
        self._next_step = max(2 * step, _FIRST_STEPS)

    def _table(self) -> dict[str, str]:
        return {"text/html": f"<table>{''.join(self._rows)}</table>"}


def _row(title: str, cells: Sequence[str]) -> str:
    style = f"width:{TILE_SIDE}px;text-align:left;vertical-align:top"
    return f"<tr><th>{title}</th>" + "".join(f'<td style="{style}">{cell}</td>' for cell in cells) + "</tr>"


def _picture(photo: Image.Image) -> str:
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(small_jpeg(photo, TILE_SIDE)).decode()}">'
