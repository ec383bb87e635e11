"""Self-critical training: the model writes several captions of a photo, and learns from those that beat their mean."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from captioner.decoders.base import CaptionBatch, Hints, TrainableDecoder
from captioner.language.metrics import Cider, benchmark_tokens, bleu_counts
from captioner.language.vocabulary import END, SPECIAL_TOKENS, Vocabulary
from captioner.request import SearchOptions
from captioner.search.beam import beam_paths
from captioner.search.constraints import Constraints
from captioner.search.sampling import SamplingOptions, sample_paths
from training.data import Example
from training.losses.batches import token_batch
from training.recipes.settings import Recipe

_END = SPECIAL_TOKENS[END]


class Reward:
    """CIDEr-D with the training set's word weights, plus a share of BLEU-4.

    The end token counts as a word. Without it, stopping at "with a" would earn two common words for free.
    """

    def __init__(self, training: Sequence[Example], bleu_weight: float) -> None:
        self._cider, self._bleu_weight = Cider([_references(example) for example in training]), bleu_weight

    def __call__(self, captions: Sequence[Sequence[str]], example: Example) -> list[float]:
        """For one photo's captions, each as its tokens."""
        references = _references(example)
        said = [
            benchmark_tokens(" ".join(w for w in words if w != _END)) + [_END] * (words[-1] == _END)
            for words in captions
        ]
        rewards = self._cider.many(said, references)
        if self._bleu_weight:
            rewards = [
                cider + self._bleu_weight * _bleu_4(words, references)
                for cider, words in zip(rewards, said, strict=True)
            ]
        return rewards


class SelfCritical:
    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, training: Sequence[Example]) -> None:
        self.recipe, self.vocabulary, self.reward = recipe, vocabulary, Reward(training, recipe.bleu_reward)

    def loss(
        self,
        decoder: TrainableDecoder,
        features: Tensor,
        examples: Sequence[Example],
        hints: Hints,
        references: CaptionBatch,
    ) -> tuple[Tensor, float]:
        """−mean (r − b) · log p / max_length, and the mean reward.

        References that `hints` gives names count as captions with a fixed advantage, or the slots would be unlearned.
        """
        written = self._write(decoder, features.detach(), Hints(hints.pooled))
        rewards = [
            np.array(self.reward([self.vocabulary.decode(tokens) for tokens in captions], example))
            for captions, example in zip(written, examples, strict=True)
        ]
        gains = [list((photo_rewards - photo_rewards.mean()) / len(photo_rewards)) for photo_rewards in rewards]
        if hints.names is not None:
            rows = [[torch.zeros_like(hints.names[0])] * len(captions) for captions in written]
            for at in hints.names.flatten(1).any(1).nonzero().flatten().tolist():
                photo = int(references.photos[at])
                written[photo].append(references.tokens[at, 1 : references.lengths[at] + 1].tolist())
                gains[photo].append(self.recipe.name_reward / self.recipe.self_critical_captions)
                rows[photo].append(hints.names[at])
            hints = Hints(hints.pooled, torch.stack([row for photo_rows in rows for row in photo_rows]))
        advantages = np.concatenate(gains) / len(examples)
        predictions = decoder.given(hints)(features, token_batch(written).to(features.device))
        losses = F.cross_entropy(predictions.logits.float(), predictions.targets, reduction="none")
        loss = (losses * losses.new_tensor(advantages)[predictions.captions]).sum() / self.recipe.search.max_length
        return loss, float(np.mean([photo_rewards.mean() for photo_rewards in rewards]))

    def _write(self, decoder: TrainableDecoder, features: Tensor, hints: Hints) -> list[list[list[int]]]:
        """Without dropout, so that the captions judged are those that the model would really write."""
        recipe, count = self.recipe, self.recipe.self_critical_captions
        search = SearchOptions(count, 0.0, recipe.search.block_repeats, recipe.search.max_length)
        decoder.eval()
        try:
            with torch.no_grad():
                writer = decoder.given(hints)
            if recipe.self_critical == "beam":
                return beam_paths(writer, features, search, Constraints()).tokens()
            return sample_paths(writer, features, count, search, SamplingOptions(), Constraints()).tokens()
        finally:
            decoder.train()
            torch.clear_autocast_cache()  # Up to torch 2.10, it would now hand out weights that take no gradient.


def _references(example: Example) -> list[list[str]]:
    return [[*benchmark_tokens(caption), _END] for caption in example.captions]


def _bleu_4(words: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Of one sentence. Adding one to the counts of the longer n-grams keeps a near miss from scoring 0."""
    counts, smoothing = bleu_counts(words, references), np.array([0, 1, 1, 1])
    precisions = (counts[:4] + smoothing) / np.maximum(counts[4:8] + smoothing, 1)
    return float(np.exp(min(0, 1 - counts[9] / max(counts[8], 1))) * precisions.prod() ** 0.25)
