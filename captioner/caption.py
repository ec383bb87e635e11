"""The result of captioning: all that any view draws."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captioner.regions import region_boxes, spread_over_grid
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
    # For a model on a detector's regions, `attention` is their weights spread over their boxes, and these are set:
    boxes: NDArray[np.float32] | None = dataclasses.field(
        default=None, repr=False
    )  # [regions, 4], as in `region_boxes`
    box_attention: NDArray[np.float32] | None = dataclasses.field(default=None, repr=False)  # [words, regions]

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

    def over_regions(self, regions: Tensor) -> "Caption":
        """For a caption whose grid is a column of regions."""
        if self.attention is None:
            return self
        weights, boxes = self.attention[..., 0], region_boxes(regions)
        maps = spread_over_grid(torch.from_numpy(weights), boxes).numpy()
        return dataclasses.replace(self, attention=maps, boxes=boxes.numpy(), box_attention=weights)

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers, fit for JSON."""
        regions = {
            name: array.tolist() for name in ("boxes", "box_attention") if (array := getattr(self, name)) is not None
        }
        return regions | {
            "caption": self.text,
            "words": list(self.words),
            "log_prob": self.log_prob,
            "cut_off": self.cut_off,
            "probabilities": self.probabilities.tolist(),
            "gates": None if self.gates is None else self.gates.tolist(),
            "attention": None if self.attention is None else self.attention.tolist(),
        }
