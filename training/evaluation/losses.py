"""The training loss's two terms, on photos that were not trained on."""

from collections.abc import Sequence

import torch

from captioner.model import Model
from training.data import Example
from training.data.splits import sample
from training.features.photos import PhotoFeatures
from training.losses.batches import caption_batch
from training.losses.cross_entropy import doubly_stochastic_loss, word_loss

_LOSS_PHOTOS, _AT_ONCE = 256, 16


@torch.no_grad()
def val_losses(model: Model, examples: Sequence[Example], features: PhotoFeatures) -> dict[str, float]:
    """With the true words before each word, and no label smoothing. A fixed sample stands for a large set."""
    examples, sums, counts = sample(examples, _LOSS_PHOTOS), torch.zeros(2), torch.zeros(2)
    for first in range(0, len(examples), _AT_ONCE):
        chosen = examples[first : first + _AT_ONCE]
        found = features.features([example.photo for example in chosen])
        batch = caption_batch(chosen, model.vocabulary, model.checkpoint.config.search.max_length)
        predictions = model.decoder_for(found)(model.cells(found), batch.to(model.encoder.device))
        sizes = torch.tensor([len(predictions.targets), len(batch.tokens)])
        losses = word_loss(predictions, 0.0), doubly_stochastic_loss(predictions, len(batch.tokens))
        sums, counts = sums + sizes * torch.stack(losses).cpu(), counts + sizes
    return dict(zip(("loss", "doubly_stochastic"), (sums / counts).tolist(), strict=True))
