"""The training objective."""

from torch import Tensor
from torch.nn import functional as F

from captioner.decoders.base import Predictions


def word_loss(predictions: Predictions, smoothing: float) -> Tensor:
    """(1 − ε) · NLL + ε · mean over the vocabulary of −log p, averaged over the real tokens."""
    return F.cross_entropy(predictions.logits.float(), predictions.targets, label_smoothing=smoothing)


def doubly_stochastic_loss(predictions: Predictions, captions: int) -> Tensor:
    """The mean over captions and locations of (1 − Σ_t α)²: it asks that every location be looked at."""
    if predictions.attention is None:
        return predictions.logits.new_zeros(())
    attention = predictions.attention.float()
    coverage = attention.new_zeros(captions, attention.shape[1]).index_add(0, predictions.captions, attention)
    return (1 - coverage).square().mean()
