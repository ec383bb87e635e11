"""What each place holds, in the words that a language model reads out of the photo's own tokens.

Read plainly, those give only punctuation. So only nouns count, each less half of its usual lead on other photos.
"""

import weakref

import torch
from PIL import Image
from torch import Tensor

from captioner.checkpoint.format import shipped_lexicon
from captioner.encoders import Features
from captioner.explain.causes import other_photos
from captioner.explain.tree import Progress
from captioner.models.model import Model
from captioner.models.setup import Setup
from captioner.output import figures, notebook
from captioner.photo import Photo
from captioner.request import Request
from captioner.support.errors import OptionError

CELLS_NOTE = (
    "The likeliest noun at each of the photo's tokens, read out of the last layer, where it is sure. "
    "The model was never taught to name them, so some are noise."
)
SURE = 0.3
_USUAL_SHARE = 0.5
_usual = weakref.WeakKeyDictionary[Model, Tensor]()


class CellWords(list[list[tuple[str, float]]], figures.Saved):
    """[rows][columns] of a noun and its probability among the nouns."""

    photo: Image.Image | None = None  # a small copy, for pictures

    def sure(self) -> list[tuple[float, float, str]]:
        """The words worth drawing, each at its cell's centre, from 0 to 1 across and down. The surest is first."""
        places = [
            (probability, (column + 0.5) / len(cells), (row + 0.5) / len(self), word)
            for row, cells in enumerate(self)
            for column, (word, probability) in enumerate(cells)
        ]
        return [(x, y, word) for probability, x, y, word in sorted(places, reverse=True) if probability >= SURE]

    def _repr_html_(self) -> str:
        return notebook.figure(self.export, CELLS_NOTE, [])

    def export(self, kind: str) -> bytes:
        return figures.labelled(self.photo or Image.new("RGB", (64, 64), "white"), self.sure(), kind)


@torch.no_grad()
def cell_words(model: Model, photo: Photo | Features, progress: Progress = lambda share: None) -> CellWords:
    """For a model that reads the photo as tokens."""
    model.about.require("cell words")
    whole = model.vocabulary.whole_words
    nouns = {name.text: whole[name.text] for name in shipped_lexicon().names if name.text in whole}
    if not nouns:
        raise OptionError("This model writes none of the lexicon's English nouns as one token.")
    features, tokens = model.encode(photo), torch.tensor(list(nouns.values()), device=model.encoder.device)

    def log_probs(features: Features) -> Tensor:
        setup = Setup(model, features, Request())
        return setup.decoder.by_cell(setup.decoder.start(setup.cells), tokens).log_softmax(-1).cpu()

    if model not in _usual:
        _usual[model] = torch.stack([log_probs(other).mean(0) for other in other_photos(model, progress)]).mean(0)
    best, names = (log_probs(features) - _USUAL_SHARE * _usual[model]).softmax(-1).max(-1), list(nouns)
    rows = zip(*(part.view(features.cells.shape[:2]).tolist() for part in (best.indices, best.values)), strict=True)
    words = CellWords([(names[at], chance) for at, chance in zip(*row, strict=True)] for row in rows)
    words.photo = features.photo
    return words
