"""Handing a trained model the words of new captions, so that a few steps are enough to learn them."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import torch

from captioner.checkpoint.format import Checkpoint
from captioner.language.lexicon import RARE
from captioner.language.vocabulary import SPECIAL_TOKENS
from captioner.models.model import Model
from training.data import Example
from training.data.splits import sample
from training.evaluation.losses import read_references
from training.features.photos import PhotoFeatures
from training.losses.batches import caption_batch

_PHOTOS_READ = 1000
_LEAST_DECLINED, _SHARE_DECLINED = 3, 0.8


@torch.no_grad()
def introduce_words(start: Checkpoint, old: Model, examples: Sequence[Example], features: PhotoFeatures) -> None:
    """`start` has `old`'s weights, and random rows for its further words.

    Each of those becomes the mean of the words that `old` expects in its place. So "wug", in captions of giraffes,
    begins close to "giraffe".
    """
    known, length = len(old.vocabulary), start.config.search.max_length
    if known == len(start.vocabulary) and start.lexicon is None:
        return
    expected: dict[int, torch.Tensor] = {}
    offered, declined = Counter[int](), Counter[int]()
    for chosen, encoded, predictions in read_references(old, sample(examples, _PHOTOS_READ), features, length):
        tokens = caption_batch(chosen, start.vocabulary, length)
        logits, captions = predictions.logits.cpu(), predictions.captions.cpu()
        for at, (row, count) in enumerate(zip(tokens.tokens, tokens.lengths, strict=True)):
            if len(own_logits := logits[captions == at]) != count:
                continue  # `old` reads a new word such as "6:40" in parts, so their places do not match.
            for token, step_logits in zip(row[1 : count + 1].tolist(), own_logits, strict=True):
                if token >= known:
                    expected[token] = expected.get(token, 0) + step_logits[len(SPECIAL_TOKENS) : known].softmax(0)
        for example, photo in zip(chosen, encoded, strict=True):
            if old.namer and photo.pooled is not None and (offer := old.namer.best(photo.pooled)):
                index = old.namer.lexicon.names.index(offer.name)
                offered[index] += 1
                declined[index] += not any(map(offer.is_in, example.captions))

    before = old.decoder.state_dict()
    for name, rows in start.decoder.state_dict().items():
        if rows.shape != before[name].shape:
            for token, weights in expected.items():
                sharpened = weights.square()
                rows[token] = sharpened / sharpened.sum() @ before[name][len(SPECIAL_TOKENS) :].cpu()

    if start.lexicon is not None:  # A name that these captions keep passing over must not be forced on the model.
        names = list(start.lexicon.names)
        for index, count in declined.items():
            if count >= max(_LEAST_DECLINED, _SHARE_DECLINED * offered[index]):
                names[index] = dataclasses.replace(names[index], mentions=max(names[index].mentions, RARE))
        start.lexicon = dataclasses.replace(start.lexicon, names=names)
