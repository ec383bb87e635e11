"""Teaching a decoder to place names: in some training captions, a name from the lexicon gives way to its slot."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from captioner.decoders.base import CaptionBatch, Hints
from captioner.language.lexicon import RARE, TRAITS, Lexicon
from captioner.language.vocabulary import END, Vocabulary
from captioner.models.naming.slots import MOST_NAMES, OpenVocabulary
from training.data import Example
from training.losses.batches import token_batch
from training.recipes.settings import Recipe

_ANOTHER = 0.15  # the chance that a caption with a slot gets one more
_NOISE = 2.0  # on the fits by which a caption's names are ranked
_NEIGHBOURS = 20


class Slots:
    """It draws from torch's generator, which the trainer seeds at each step."""

    def __init__(self, recipe: Recipe, lexicon: Lexicon, vocabulary: Vocabulary) -> None:
        self._recipe, self._lexicon, self._vocabulary = recipe, lexicon, vocabulary
        self._neighbours = functools.cache(self._nearest)

    def batch(self, examples: Sequence[Example], pooled: Tensor | None) -> tuple[CaptionBatch, Hints]:
        """The captions of photos whose vectors are `pooled` [B, D], and the hints with their names."""
        assert pooled is not None  # No model has a lexicon without them.
        photos, names = [], list[Tensor]()
        for example, fits in zip(examples, self._lexicon.fits(pooled), strict=True):
            tokens, hints = zip(
                *(self._caption(self._vocabulary.split(text), fits) for text in example.captions), strict=True
            )
            photos.append(tokens)
            names += hints
        return token_batch(photos), Hints(pooled, torch.stack(names))

    def _caption(self, words: list[str], fits: Tensor) -> tuple[list[int], Tensor]:
        lexicon, chosen = self._lexicon, self._choose(words, fits)
        hints = torch.zeros(MOST_NAMES, lexicon.vectors.shape[1] + TRAITS)
        for row, index in enumerate(chosen):
            # A photo of a bear with the vector for "polecat" is how a photo of a polecat will look to the decoder.
            others = self._neighbours(index)
            told = others[int(torch.randint(len(others), ()))] if torch.rand(()) < self._recipe.name_swaps else index
            hints[row] = lexicon.hint(lexicon.names[index], lexicon.vectors[told], float(fits.max() - fits[index]))
        names = [lexicon.names[index] for index in chosen]
        vocabulary = OpenVocabulary(self._vocabulary, names) if names else self._vocabulary
        tokens = [*vocabulary.encode(vocabulary.split(" ".join(words))), END]
        return tokens[: self._recipe.search.max_length], hints

    def _choose(self, words: list[str], fits: Tensor) -> list[int]:
        """Mostly the name that fits the photo best, as in captioning. A rare one comes first."""
        things = {mention.index for mention in self._lexicon.things(words)}
        rare = {index for index in things if self._lexicon.names[index].mentions < RARE}
        if not things or torch.rand(()) >= self._recipe.name_share * (2 if rare else 1):
            return []
        ranks = {index: float(fits[index] + _NOISE * (torch.randn(()) + (index in rare))) for index in sorted(things)}
        count = 1 + int((torch.rand(MOST_NAMES - 1) < _ANOTHER).cumprod(0).sum())
        return sorted(ranks, key=ranks.__getitem__, reverse=True)[:count]

    def _nearest(self, index: int) -> list[int]:
        """Of the same kind. The name itself is among them."""
        names, ranked = self._lexicon.names, self._lexicon.nearest(index)
        return [other for other in ranked[: 5 * _NEIGHBOURS] if names[other].kind == names[index].kind][:_NEIGHBOURS]
