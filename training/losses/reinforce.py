"""REINFORCE for hard attention: a cell that was drawn is made likelier if the words from there on came out likely."""

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor, nn
from torch.nn import functional as F

from captioner.decoders.base import Predictions

_MEMORY = 0.9


class Reinforce(nn.Module):
    """It keeps the moving baseline b, a mean of the loss per word."""

    baseline: Tensor

    def __init__(self, weight: float, entropy_weight: float) -> None:
        super().__init__()
        self.weight, self.entropy_weight = weight, entropy_weight  # λ_r and λ_e
        self.register_buffer("baseline", torch.zeros(()))

    def forward(self, predictions: Predictions) -> Tensor:
        """What to add to the mean word loss. At λ_r = 1 and λ_e = 0 the sum's gradient is unbiased.

        Unlike in the paper, a draw answers only for the words that it can affect: the same mean, with less noise.
        """
        assert predictions.attention is not None and predictions.drawn is not None
        attention, drawn = predictions.attention.float(), predictions.drawn.float()
        losses = F.cross_entropy(predictions.logits.detach().float(), predictions.targets, reduction="none")
        surprise = _from_here_on(losses - self.baseline, predictions.captions)
        log_attention, sampled = attention.clamp_min(1e-12).log(), drawn.sum(1)
        score = (drawn * log_attention).sum(1)  # log α of the drawn cell, or 0
        entropy = -(attention * log_attention).sum(1)

        totals = torch.stack([(sampled * losses).sum(), sampled.sum()])
        total, count = reduce(totals, "sum") if PartialState().num_processes > 1 else totals
        if count:
            self.baseline.lerp_(total / count, 1 - _MEMORY if self.baseline else 1.0)
        return (self.weight * surprise * score - self.entropy_weight * sampled * entropy).mean()


def _from_here_on(values: Tensor, captions: Tensor) -> Tensor:
    """For each row, the sum over it and its caption's later rows."""
    sorted_captions, order = captions.sort(stable=True)
    sums = values[order].cumsum(0)
    last = torch.searchsorted(sorted_captions, sorted_captions, right=True) - 1
    return torch.empty_like(values).index_copy(0, order, sums[last] - sums + values[order])
