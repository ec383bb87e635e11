"""What the training loop asks of the thing that it trains."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

from torch import Tensor, nn

from captioner.checkpoint.format import TrainingData
from captioner.decoders.base import CaptionBatch, Hints, TrainableDecoder
from captioner.encoders import ImageEncoder
from captioner.language.vocabulary import BaseVocabulary
from captioner.models.model import Model
from training.data import Example
from training.features.photos import PhotoFeatures
from training.loop.run_folder import Run
from training.saving import Trained


@dataclasses.dataclass(frozen=True)
class WeightGroup:
    """Weights that learn at one rate."""

    trained: nn.Module
    average: nn.Module | None  # a copy, which the loop keeps at their moving average
    learning_rate: float
    weight_decay: float = 0.0
    suffix: str = ""  # A run's state has the two under "trained" and "kept", each followed by this.


@dataclasses.dataclass(frozen=True)
class Trainable:
    decoder: TrainableDecoder
    vocabulary: BaseVocabulary
    groups: Sequence[WeightGroup]  # Stored runs depend on their order, by which the optimiser numbers its state.
    size: str  # for the log
    # From the cached cells, or from the pixels if the encoder learns too, to the cells that the decoder reads.
    to_cells: nn.Module = dataclasses.field(default_factory=nn.Identity)
    # For a decoder that is told names: its batch, from examples and their photos' pooled vectors.
    named_batch: Callable[[Sequence[Example], Tensor | None], tuple[CaptionBatch, Hints]] | None = None
    photos_at_once: int | None = None  # in one process's forward pass. By default, its share of the batch.
    history: Sequence[dict[str, float]] = ()  # the epochs of an earlier stage


class Student(Protocol):
    """It is made before any data is downloaded, so it refuses what it can in `__init__`."""

    digest: str | None  # of the weights that it starts from, unless they are new

    @property
    def encoder(self) -> ImageEncoder: ...

    def learnable(self, examples: Sequence[Example]) -> list[Example]:
        """Without the captions that it cannot learn."""

    def prepare(self, data: TrainingData, training: Sequence[Example], features: PhotoFeatures, run: Run) -> Trainable:
        """Build what learns from these examples."""

    def snapshot(self) -> tuple[Model, Trained]:
        """As it stands after an epoch: the model to validate, and what to save if that is the best so far."""
