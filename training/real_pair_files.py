"""What lies in the real pair's folder. The app reads it while the command writes, so each model arrives by a rename."""

import dataclasses
import os
import shutil
from pathlib import Path

from captioner.checkpoint.format import CONFIG, Checkpoint

UNFINISHED = ".unfinished"


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """Those of `baseline` or of `enhanced`."""

    folder: Path  # the pair's
    name: str

    @property
    def finished(self) -> Path:
        return self.folder / self.name

    @property
    def is_finished(self) -> bool:
        return os.path.exists(self.finished / CONFIG)

    def stage(self, name: str) -> Path:
        return self.folder / UNFINISHED / f"{self.name}-{name}"

    def preview(self, epochs: int) -> Path:
        """The model after so many epochs, with its val scores. It is written only if it beats those before it."""
        return self.stage(f"preview-{epochs:04}")

    def latest_preview(self) -> Path | None:
        return max((self.folder / UNFINISHED).glob(f"{self.name}-preview-*"), default=None)

    def finish(self, checkpoint: Path) -> None:
        """Move it into place. A model that lay there is kept until the whole pair is done."""
        if self.is_finished:
            shutil.rmtree(self.stage("replaced"), ignore_errors=True)
            self.finished.replace(self.stage("replaced"))
        checkpoint.replace(self.finished)

    def recover(self) -> None:
        """From a kill between the two moves of `finish`."""
        if self.stage("replaced").exists() and not self.finished.exists():
            self.stage("replaced").replace(self.finished)


def can_improve(checkpoint: Checkpoint) -> bool:
    """Whether a finished model is a moved decoder that has yet to meet one trained on its encoder.

    It has no scores if its photos had no captions, and epochs if it is from version 0.2, which trained the map.
    """
    return checkpoint.adapter is not None and (not checkpoint.scores or bool(checkpoint.history))


def val_cider(checkpoint: Checkpoint) -> float:
    """0 for an epoch that could not be scored."""
    return checkpoint.scores["val"].metrics["cider"] if "val" in checkpoint.scores else 0.0
