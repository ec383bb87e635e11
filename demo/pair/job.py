"""Making the real pair in a process of its own, which can be stopped at once and gives all its memory back."""

import contextlib
import dataclasses
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from captioner import CaptionerError
from captioner.checkpoint.format import CONFIG
from captioner.checkpoint.shipped import PAIR
from demo.studio import Studio

log = logging.getLogger(__name__)
NAMES = tuple(f"real-{name}" for name in PAIR)  # in the pickers
_WANTED = ".wanted"  # While it lies in the pair's folder, a new start of the app goes on with the work.


@dataclasses.dataclass(frozen=True)
class Status:
    state: Literal["absent", "working", "failed", "ready"] = "absent"
    step: str = ""
    task: str = ""
    share: float | None = None  # of the task
    error: str = ""


class PairJob:
    def __init__(self, studio: Studio, folder: Path, arguments: Sequence[str] = ()) -> None:
        """`arguments` are more flags for `captioner-train real-pair`."""
        self._studio, self._folder, self._arguments = studio, folder, arguments
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None
        self.status = Status()
        if self._is_finished():
            self._offer()

    def resume(self) -> None:
        if os.path.exists(self._folder / _WANTED):
            self.start()

    def start(self) -> None:
        with self._lock:
            if self.status.state in ("working", "ready"):
                return
            flags = "--out", str(self._folder), *self._arguments
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / _WANTED).touch()
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "demo.pair.worker", str(os.getpid()), *flags],
                    env=os.environ | {"PYTHONPATH": _import_path(), "OMP_WAIT_POLICY": "PASSIVE"},
                    stdout=subprocess.PIPE,
                    text=True,
                )
            except OSError as error:
                self.status = Status("failed", error=f"{error.strerror}: “{self._folder}”.")
            else:
                self.status = Status("working", "Starting")
                threading.Thread(target=self._follow, args=(self._process,), daemon=True).start()

    def cancel(self) -> None:
        """What is done stays on disk, and a new start goes on from there."""
        with self._lock:
            if self.status.state != "ready":
                self.pause()
                self._unwant()

    def pause(self) -> None:
        """Until the app's next start."""
        with self._lock:
            if self._process is not None:
                self._process.kill()
                self._process.wait()
            if self.status.state != "ready":
                self._process, self.status = None, Status()

    def _follow(self, process: subprocess.Popen[str]) -> None:
        with process:
            for line in process.stdout or ():
                with self._lock, contextlib.suppress(ValueError):  # A kill can cut a line short.
                    if process is self._process:
                        self.status = dataclasses.replace(self.status, **json.loads(line))
        with self._lock:
            if process is not self._process:
                return
            if process.returncode == 0 or self.status.error:  # Else Ctrl+C or a shutdown may have ended it.
                self._unwant()
            if process.returncode == 0:
                self._offer()
            else:
                killed = "The work stopped short, perhaps for lack of memory. The app's log may say more."
                self.status = Status("failed", error=self.status.error or killed)
                log.warning("The real pair is not finished. %s", self.status.error)

    def _offer(self) -> None:
        try:
            self._studio.offer(dict(zip(NAMES, (str(self._folder.resolve() / name) for name in PAIR), strict=True)))
            self.status = Status("ready")
        except CaptionerError as error:
            self.status = Status("failed", error=f"{error} Delete that folder to make it anew.")

    def _is_finished(self) -> bool:
        return all(os.path.exists(self._folder / name / CONFIG) for name in PAIR)

    def _unwant(self) -> None:
        with contextlib.suppress(OSError):
            (self._folder / _WANTED).unlink()


def _import_path() -> str:
    """The worker must run this very copy of the packages, which `python app.py` finds without an installation."""
    return os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
