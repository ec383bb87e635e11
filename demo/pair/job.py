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
from captioner.checkpoint.format import CONFIG, load_checkpoint
from captioner.checkpoint.shipped import PAIR
from demo.studio import Studio
from training.real_pair_files import ModelFiles, can_improve, val_cider

log = logging.getLogger(__name__)
NAMES = tuple(f"real-{name}" for name in PAIR)  # in the pickers
_WANTED = ".wanted"  # While it lies in the pair's folder, a new start of the app goes on with the work.
_IMPROVING = b"improve"  # in that file, if the work is on a pair that is there already
_TRIED = ".tried"  # An improvement has run to its end, and a second would end the same.
State = Literal["absent", "working", "failed", "ready"]


@dataclasses.dataclass(frozen=True)
class Status:
    state: State = "absent"
    step: str = ""
    task: str = ""
    share: float | None = None  # of the task
    error: str = ""
    estimate: str = ""  # of the time
    offered: tuple[str, ...] = ()  # those of NAMES that the pickers have
    learning: dict[str, float] = dataclasses.field(default_factory=dict)  # the unfinished among them, with val CIDEr
    improvable: bool = False  # Both are finished, and training may give better ones.
    unbeaten: bool = False  # Training was tried, and a moved decoder did better.


class PairJob:
    def __init__(self, studio: Studio, folder: Path, arguments: Sequence[str] = ()) -> None:
        """`arguments` are more flags for `captioner-train real-pair`."""
        self._studio, self._folder, self._arguments = studio, folder, arguments
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None
        self._versions: dict[str, tuple[Path, int]] = {}  # of the models on offer: the folder, and when it was written
        self._encoders: list[str] = []  # theirs
        self.status = Status()
        self.look()

    def look(self) -> None:
        """Offer what the folder holds now. A command in a terminal may be at work on it too."""
        with self._lock:
            try:
                self._offer()
            except (CaptionerError, OSError) as error:
                if self.status.state != "working":  # Else the work has moved it, or will name the fault itself.
                    self._enter("failed", error=f"{error} Delete that folder to make it anew.")
            else:
                # The failure of an improvement must stay to be read, though there is a pair.
                is_idle = self.status.state == "absent" or (
                    self.status.state == "failed" and not self.status.improvable
                )
                if is_idle and self.status.offered == NAMES and not self.status.learning:
                    self._enter("ready")

    def resume(self) -> None:
        try:
            wanted = (self._folder / _WANTED).read_bytes()
        except OSError:
            return
        if wanted == _IMPROVING:
            self.improve()
        else:
            self.start()

    def start(self) -> None:
        """Unless there is a pair."""
        with self._lock:
            if self.status.state != "ready":
                self.improve()

    def improve(self) -> None:
        with self._lock:
            if self.status.state == "working" or (self.status.state == "ready" and not self.status.improvable):
                return
            flags = ["--out", str(self._folder), *self._arguments]
            if is_improving := self.status.improvable:
                flags += ["--left", self._encoders[0], "--right", self._encoders[1]]
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / _WANTED).write_bytes(_IMPROVING * is_improving)
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "demo.pair.worker", str(os.getpid()), *flags],
                    env=os.environ | {"PYTHONPATH": _import_path(), "OMP_WAIT_POLICY": "PASSIVE"},
                    stdout=subprocess.PIPE,
                    text=True,
                )
            except OSError as error:
                self._enter("failed", error=f"{error.strerror}: “{self._folder}”.")
            else:
                self._enter("working", step="Starting")
                threading.Thread(target=self._follow, args=(self._process, is_improving), daemon=True).start()

    def cancel(self) -> None:
        """What is done stays on disk, and a new start goes on from there."""
        with self._lock:
            self.pause()
            self._unwant()

    def pause(self) -> None:
        """Until the app's next start."""
        with self._lock:
            if self._process is not None:
                self._process.kill()
                self._process.wait()
            self._process = None
            self._enter("absent")
            self.look()

    def _follow(self, process: subprocess.Popen[str], is_improving: bool) -> None:
        with process:
            for line in process.stdout or ():
                with self._lock, contextlib.suppress(ValueError):  # A kill can cut a line short.
                    if process is self._process:
                        self.status = dataclasses.replace(self.status, **(news := json.loads(line)))
                        if not news:
                            self.look()
        with self._lock:
            if process is not self._process:
                return
            if process.returncode == 0 or self.status.error:  # Else Ctrl+C or a shutdown may have ended it.
                self._unwant()
            if process.returncode == 0:
                if is_improving:
                    with contextlib.suppress(OSError):
                        (self._folder / _TRIED).touch()
                    self.status = dataclasses.replace(self.status, improvable=False, unbeaten=self.status.improvable)
                self._enter("absent")
                self.look()
            else:
                killed = "The work stopped short, perhaps for lack of memory. The app's log may say more."
                self._enter("failed", error=self.status.error or killed)
                log.warning("The real pair is not finished. %s", self.status.error)

    def _enter(self, state: State, step: str = "", error: str = "") -> None:
        """What is on offer stays."""
        self.status = dataclasses.replace(
            self.status, state=state, step=step, task="", share=None, error=error, estimate=""
        )

    def _offer(self) -> None:
        """Each finished model, or else its latest preview."""
        versions, previews = {}, []
        for name, files in zip(NAMES, (ModelFiles(self._folder.resolve(), model) for model in PAIR), strict=True):
            if folder := files.finished if files.is_finished else files.latest_preview():
                versions[name] = folder, (folder / CONFIG).stat().st_mtime_ns
                previews += [name] * (folder != files.finished)
        if versions.items() <= self._versions.items():
            return
        checkpoints = {name: load_checkpoint(folder) for name, (folder, _) in versions.items()}
        changed = {name: str(version[0]) for name, version in versions.items() if version != self._versions.get(name)}
        self._studio.offer(changed, previews)
        self._versions = versions
        self._encoders = [checkpoint.config.encoder.name for checkpoint in checkpoints.values()]
        is_moved = len(versions) == len(NAMES) and not previews and any(map(can_improve, checkpoints.values()))
        is_tried = (self._folder / _TRIED).exists()
        self.status = dataclasses.replace(
            self.status,
            offered=tuple(versions),
            learning={name: val_cider(checkpoints[name]) for name in previews},
            improvable=is_moved and not is_tried,
            unbeaten=is_moved and is_tried,
        )

    def _unwant(self) -> None:
        with contextlib.suppress(OSError):
            (self._folder / _WANTED).unlink()


def _import_path() -> str:
    """The worker must run this very copy of the packages, which `python app.py` finds without an installation."""
    return os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
