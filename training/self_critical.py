"""Self-critical training: the model writes several captions of a photo, and learns from those that beat their mean."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from captioner.constraints import Constraints
from captioner.decoders.base import Decoder
from captioner.metrics import Cider, benchmark_tokens, bleu_counts
from captioner.sampling import SamplingOptions, sample_paths
from captioner.search import SearchOptions, beam_paths
from captioner.vocabulary import END, SPECIAL_TOKENS, Vocabulary
from training.batches import token_batch
from training.data import Example
from training.recipes import Recipe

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

    def loss(self, decoder: Decoder, features: Tensor, examples: Sequence[Example]) -> tuple[Tensor, float]:
        """−mean (r − b) · log p / max_length, and the mean reward."""
        written = self._write(decoder, features.detach())
        rewards = [
            np.array(self.reward([self.vocabulary.decode(tokens) for tokens in captions], example))
            for captions, example in zip(written, examples, strict=True)
        ]
        advantages = np.concatenate([(own - own.mean()) / len(own) for own in rewards]) / len(examples)
        predictions = decoder(features, token_batch(written).to(features.device))
        losses = F.cross_entropy(predictions.logits.float(), predictions.targets, reduction="none")
        loss = (losses * losses.new_tensor(advantages)[predictions.captions]).sum() / self.recipe.search.max_length
        return loss, float(np.mean([own.mean() for own in rewards]))

    def _write(self, decoder: Decoder, features: Tensor) -> list[list[list[int]]]:
        """Without dropout, so that the captions judged are those that the model would really write."""
        recipe, count = self.recipe, self.recipe.self_critical_captions
        search = SearchOptions(count, 0.0, recipe.search.block_repeats, recipe.search.max_length)
        decoder.eval()
        try:
            if recipe.self_critical == "beam":
                return beam_paths(decoder, features, search, Constraints()).tokens()
            return sample_paths(decoder, features, count, search, SamplingOptions(), Constraints()).tokens()
        finally:
            decoder.train()


def _references(example: Example) -> list[list[str]]:
    return [[*benchmark_tokens(caption), _END] for caption in example.captions]


def _bleu_4(words: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Of one sentence. Adding one to the counts of the longer n-grams keeps a near miss from scoring 0."""
    counts, smoothing = bleu_counts(words, references), np.array([0, 1, 1, 1])
    precisions = (counts[:4] + smoothing) / np.maximum(counts[4:8] + smoothing, 1)
    return float(np.exp(min(0, 1 - counts[9] / max(counts[8], 1))) * precisions.prod() ** 0.25)
