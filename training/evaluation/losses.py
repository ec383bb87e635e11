"""How a model reads people's captions, and from that the training loss's two terms on val."""

from collections.abc import Iterator, Sequence

import torch

from captioner.decoders.base import Predictions
from captioner.encoders import Features
from captioner.models.model import Model
from captioner.request import Request
from training.data import Example
from training.data.splits import sample
from training.features.photos import PhotoFeatures
from training.losses.batches import caption_batch, in_parts
from training.losses.cross_entropy import doubly_stochastic_loss, word_loss

_LOSS_PHOTOS = 256


def read_references(
    model: Model, examples: Sequence[Example], features: PhotoFeatures, max_length: int
) -> Iterator[tuple[Sequence[Example], list[Features], Predictions]]:
    """A few photos at a time, with the prediction of each word of their captions from the true words before it."""
    size = max(model.decoder.photos_at_once // 2, 1)  # Each brings several captions.
    for first in range(0, len(examples), size):
        for chosen in in_parts(examples[first : first + size], model.vocabulary, max_length):
            encoded = features.features([example.photo for example in chosen])
            batch = caption_batch(chosen, model.vocabulary, max_length).to(model.encoder.device)
            decoder = model.connector.condition(model.decoder, encoded, Request())
            yield chosen, encoded, decoder(model.connector.cells(encoded), batch)


@torch.no_grad()
def val_losses(model: Model, examples: Sequence[Example], features: PhotoFeatures) -> dict[str, float]:
    """Without label smoothing. A fixed sample stands for a large set."""
    sums, counts, length = torch.zeros(2), torch.zeros(2), model.about.search.max_length
    for chosen, _, predictions in read_references(model, sample(examples, _LOSS_PHOTOS), features, length):
        captions = sum(len(example.captions) for example in chosen)
        sizes = torch.tensor([len(predictions.targets), captions])
        losses = word_loss(predictions, 0.0), doubly_stochastic_loss(predictions, captions)
        sums, counts = sums + sizes * torch.stack(losses).cpu(), counts + sizes
    return dict(zip(("loss", "doubly_stochastic"), (sums / counts).tolist(), strict=True))
