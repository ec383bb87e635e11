"""Batches of whole photos: a photo's captions train together, so its features are read and projected once."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from captioner.decoders.base import CaptionBatch
from captioner.language.vocabulary import PAD, START, BaseVocabulary
from training.data import Example

_PART_TOKENS, _USUAL_CAPTIONS = 2000, 5
_SUBWORD_TOKENS = 400  # A language model's tokens take far more memory.


def epoch_batches(examples: Sequence[Example], size: int, seed: int, epoch: int) -> list[list[Example]]:
    """Every photo once, in an order that depends on the seed and the epoch alone."""
    order = np.random.default_rng([seed, epoch]).permutation(len(examples))
    return [[examples[index] for index in order[start : start + size]] for start in range(0, len(order), size)]


def in_parts(batch: Sequence[Example], vocabulary: BaseVocabulary, max_length: int) -> list[Sequence[Example]]:
    """Memory goes by words, so a batch with far more than usual is cut, even within a photo's captions."""
    most, used = max(_PART_TOKENS, _USUAL_CAPTIONS * max_length * len(batch)), 0
    most = _SUBWORD_TOKENS if vocabulary.in_parts else most
    if not vocabulary.in_parts and max_length * sum(len(example.captions) for example in batch) <= most:
        return [batch]
    parts: list[dict[int, list[int]]] = [{}]
    for at, example in enumerate(batch):
        for place, caption in enumerate(example.captions):
            if (used := used + (tokens := len(vocabulary.targets(caption, max_length)))) > most and parts[-1]:
                parts, used = [*parts, {}], tokens
            parts[-1].setdefault(at, []).append(place)
    return [[batch[at].only(places) for at, places in part.items()] for part in parts]


def caption_batch(examples: Sequence[Example], vocabulary: BaseVocabulary, max_length: int) -> CaptionBatch:
    photos = [[vocabulary.targets(caption, max_length) for caption in example.captions] for example in examples]
    prompts = (prompt or None for example in examples for prompt in example.prompts or [""] * len(example.captions))
    return dataclasses.replace(token_batch(photos, vocabulary.start), prompts=tuple(prompts))


def token_batch(photos: Sequence[Sequence[Sequence[int]]], start: int = START) -> CaptionBatch:
    """From each photo's captions, as the tokens to predict."""
    rows = [torch.tensor([start, *tokens]) for captions in photos for tokens in captions]
    return CaptionBatch(
        tokens=pad_sequence(rows, batch_first=True, padding_value=PAD),
        lengths=torch.tensor([len(row) - 1 for row in rows]),
        photos=torch.tensor([photo for photo, captions in enumerate(photos) for _ in captions]),
    )
