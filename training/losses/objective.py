"""One batch's loss. It is a module, so that Accelerate can average its gradients over the processes."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from captioner.decoders.base import NO_HINTS, CaptionBatch, Hints, TrainableDecoder
from captioner.language.vocabulary import BaseVocabulary
from captioner.support.errors import OptionError
from training.data import Example
from training.devices import device_title, has_bf16
from training.losses.batches import caption_batch
from training.losses.cross_entropy import doubly_stochastic_loss, word_loss
from training.losses.free_running import free_running_predictions
from training.losses.reinforce import Reinforce
from training.losses.self_critical import SelfCritical
from training.recipes.settings import Recipe


def share_of(batch: Sequence[Example], index: int, count: int) -> Sequence[Example]:
    """Every process must take part in every step, so each takes all of a batch that is too small to share."""
    return batch if len(batch) < count else batch[index::count]


@dataclasses.dataclass(frozen=True)
class Share:
    """One process's part of a batch. Its weights make the mean of the parts' losses the whole batch's loss."""

    examples: Sequence[Example]
    captions: CaptionBatch
    word_weight: float
    caption_weight: float
    photo_weight: float

    @classmethod
    def of(
        cls, batch: Sequence[Example], vocabulary: BaseVocabulary, max_length: int, index: int, count: int
    ) -> "Share":
        return cls.of_parts([batch], vocabulary, max_length, index, count)[0]

    @classmethod
    def of_parts(
        cls, parts: Sequence[Sequence[Example]], vocabulary: BaseVocabulary, max_length: int, index: int, count: int
    ) -> list["Share"]:
        """For a batch that goes through the model in several parts, whose losses add up."""
        batches = [caption_batch(part, vocabulary, max_length) for part in parts]
        lengths, shares = torch.cat([batch.lengths for batch in batches]), []
        for part, batch in zip(parts, batches, strict=True):
            mine = share_of(part, index, count)
            my_batch, scale = (
                (batch, 1) if len(mine) == len(part) else (caption_batch(mine, vocabulary, max_length), count)
            )
            words, captions = (
                scale * int(my_batch.lengths.sum()) / int(lengths.sum()),
                scale * len(my_batch.lengths) / len(lengths),
            )
            shares.append(cls(mine, my_batch, words, captions, scale * len(mine) / sum(map(len, parts))))
        return shares


class Objective(nn.Module):
    def __init__(self, recipe: Recipe, to_cells: nn.Module, decoder: TrainableDecoder) -> None:
        """`to_cells` makes the decoder's grid from what the loop reads: cached features, or pixels."""
        super().__init__()
        self.recipe, self.to_cells, self.decoder = recipe, to_cells, decoder
        self.reinforce = Reinforce(recipe.reinforce, recipe.entropy) if decoder.draws_cells else None
        self.self_critical: SelfCritical | None = None
        self.coverage: Tensor | None = None  # the latest batch's doubly stochastic term, for the log

    def forward(self, inputs: Tensor, share: Share, hints: Hints = NO_HINTS) -> tuple[Tensor, Tensor]:
        """The loss to descend, and what to report: its word part, or in self-critical training minus the reward."""
        recipe, batch = self.recipe, share.captions.to(inputs.device)
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=uses_bf16(recipe, inputs.device)):
            features = self.to_cells(inputs).flatten(1, 2)
            if self.self_critical is not None:
                loss, reward = self.self_critical.loss(self.decoder, features, share.examples, hints, batch)
                return share.photo_weight * loss, loss.new_tensor(-share.photo_weight * reward)
            if recipe.teacher_forcing:
                predictions = self.decoder.given(hints)(features, batch)
            else:
                predictions = free_running_predictions(self.decoder.given(hints), features, batch)
        words = share.word_weight * word_loss(predictions, recipe.label_smoothing)
        coverage = share.caption_weight * doubly_stochastic_loss(predictions, len(batch.tokens))
        loss, self.coverage = words + recipe.doubly_stochastic * coverage, coverage.detach()
        if self.reinforce is not None and predictions.drawn is not None:
            loss = loss + share.word_weight * self.reinforce(predictions)
        return loss, words.detach()


def uses_bf16(recipe: Recipe, device: torch.device) -> bool:
    """Without bf16 the choice is fp32. In fp16, small gradients would vanish unless the loss were scaled."""
    if recipe.precision == "bf16" and not has_bf16(device):
        raise OptionError(f"{device_title(device)} cannot train in bf16. Leave precision at auto, which takes fp32.")
    return recipe.precision == "bf16" or (recipe.precision == "auto" and device.type == "cuda" and has_bf16(device))
