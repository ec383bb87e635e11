"""The result of captioning: all that any view draws."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captioner.search import Hypothesis


@dataclasses.dataclass(frozen=True, eq=False)
class Caption:
    words: list[str]
    log_prob: float  # natural log, of the words and the end token
    probabilities: NDArray[np.float32] = dataclasses.field(repr=False)  # [words]
    # [words, rows, columns] over the whole upright photo, each map summing to 1
    attention: NDArray[np.float32] | None = dataclasses.field(repr=False)
    # [words]: β, how far the model let the photo in. For a vector gate, the mean over its channels.
    gates: NDArray[np.float32] | None = dataclasses.field(repr=False)
    cut_off: bool = False  # No beam ended within the length limit.

    @classmethod
    def from_hypothesis(cls, found: Hypothesis, words: Sequence[str], grid: Sequence[int]) -> "Caption":
        count = len(words)
        return cls(
            words=list(words),
            log_prob=float(found.log_probs.sum()),
            probabilities=found.log_probs[:count].exp().numpy(),
            attention=None if found.attention is None else found.attention[:count].view(count, *grid).numpy(),
            gates=None if found.gates is None else found.gates[:count].numpy(),
            cut_off=not found.finished,
        )

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers, fit for JSON."""
        return {
            "caption": self.text,
            "words": list(self.words),
            "log_prob": self.log_prob,
            "cut_off": self.cut_off,
            "probabilities": self.probabilities.tolist(),
            "gates": None if self.gates is None else self.gates.tolist(),
            "attention": None if self.attention is None else self.attention.tolist(),
        }
