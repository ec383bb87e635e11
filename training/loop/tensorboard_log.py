"""Curves and captions for TensorBoard."""

import contextlib
import io
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from captioner.output.pictures import captioned
from captioner.support.errors import CaptionerError


class Board:
    """Appends at once and from the caller's thread, so a kill loses nothing and a full disk is a plain OSError."""

    def __init__(self, folder: Path, step: int) -> None:
        """What an interrupted run logged beyond `step` is dropped from the curves."""
        folder.mkdir(exist_ok=True)
        self._file = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write(Event(file_version="brain.Event:2"))
        self._write(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, step: int, group: str, values: Mapping[str, float]) -> None:
        scalars = [Summary.Value(tag=f"{group}/{name}", simple_value=value) for name, value in values.items()]
        self._write(Event(step=step, summary=Summary(value=scalars)))

    def add_caption(self, step: int, number: int, photo: Path, caption: str) -> None:
        """The photo, with the caption under it, and the caption again as text."""
        values = []
        with contextlib.suppress(CaptionerError):  # The run needs neither the photo nor a font.
            picture, content = captioned(photo, caption), io.BytesIO()
            picture.save(content, "JPEG")
            image = Summary.Image(
                height=picture.height, width=picture.width, colorspace=3, encoded_image_string=content.getvalue()
            )
            values.append(Summary.Value(tag=f"val/photo_{number}", image=image))
        values += text_pb(f"val/caption_{number}", f"    {caption}").value  # Indented, it is not read as Markdown.
        self._write(Event(step=step, summary=Summary(value=values)))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        with self._file.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
