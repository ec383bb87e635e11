"""Batches of whole photos: a photo's captions train together, so its features are read and projected once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from captioner.decoders.base import CaptionBatch
from captioner.vocabulary import END, PAD, START, Vocabulary, tokenize
from training.data import Example


def epoch_batches(examples: Sequence[Example], size: int, seed: int, epoch: int) -> list[list[Example]]:
    """Every photo once, in an order that depends on the seed and the epoch alone."""
    order = np.random.default_rng([seed, epoch]).permutation(len(examples))
    return [[examples[index] for index in order[start : start + size]] for start in range(0, len(order), size)]


def caption_batch(examples: Sequence[Example], vocabulary: Vocabulary, max_length: int) -> CaptionBatch:
    """A caption of more than `max_length` tokens loses its tail and its end token, so it teaches no early stop."""
    rows, photos = [], []
    for photo, example in enumerate(examples):
        for caption in example.captions:
            rows.append(torch.tensor([START, *vocabulary.encode(tokenize(caption)), END][: max_length + 1]))
            photos.append(photo)
    return CaptionBatch(
        tokens=pad_sequence(rows, batch_first=True, padding_value=PAD),
        lengths=torch.tensor([len(row) - 1 for row in rows]),
        photos=torch.tensor(photos),
    )
