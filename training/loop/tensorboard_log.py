"""Curves for TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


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

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        with self._file.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
