"""A word's way through the layers: when it was decided, and when the photo was read for it."""

import dataclasses
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captioner.caption import Caption
from captioner.encoders import Features
from captioner.explain.passage import Passage
from captioner.language.subwords import BROKEN
from captioner.language.vocabulary import END, SPECIAL_TOKENS
from captioner.models.model import Model
from captioner.models.setup import Setup
from captioner.output import figures, notebook
from captioner.photo import Photo
from captioner.search.likelihood import token_log_probs

LENS_NOTE = (
    "Each layer's state is read as if it were the last one's, for the word's first token. "
    "A layer may hold the word in a form that this cannot read."
)
BLINDFOLD_NOTE = (
    "Where the columns rise, those layers read what the word needs of the photo. "
    "The model never trained blindfolded, so a low column may also be confusion."
)
_TOKENS_AT_ONCE = 2000  # in all the blindfolds of one pass


@dataclasses.dataclass(frozen=True, eq=False)
class Lens(figures.Saved):
    word: str
    probabilities: NDArray[np.float32]  # [layers]: of the word's first token, read out after each
    leaders: list[str]  # [layers]: the likeliest token there, as text

    def _repr_html_(self) -> str:
        return notebook.figure(self.export, LENS_NOTE, [])

    def export(self, kind: str) -> bytes:
        title = f"The probability of “{self.word}” after each layer, and the leading word"
        ticks = [str(layer + 1) for layer in range(len(self.leaders))]
        return figures.curve(title, self.probabilities.tolist(), ticks, self.leaders, kind)


class Blindfold(np.ndarray, figures.Saved):
    """[layers + 1]: an array that draws itself. What is computed from it is a plain one."""

    word = ""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def _repr_html_(self) -> str:
        return notebook.figure(self.export, BLINDFOLD_NOTE, [])

    def export(self, kind: str) -> bytes:
        title = f"The probability of “{self.word}” if only so many first layers may read the photo"
        return figures.curve(title, self.tolist(), list(map(str, range(len(self)))), [], kind)


@torch.no_grad()
def lens(model: Model, photo: Photo | Features, caption: Caption | str, position: int) -> Lens:
    """The logit lens (nostalgebraist 2020), for the word at `position`."""
    model.about.require("heads")
    setup = Setup.to_read(model, model.encode(photo), caption)
    passage, vocabulary = Passage.at(setup, caption, position), setup.vocabulary
    # A word may begin with a line break or a quotation mark, which are not what was decided.
    first = passage.first + next((at for at, lettered in enumerate(passage.spelling.lettered) if lettered), 0)
    before = torch.tensor([[[vocabulary.start, *passage.tokens[:first]]]], device=setup.cells.device)
    log_probs = setup.decoder.by_layer(setup.decoder.start(setup.cells), before).cpu()
    leaders = [
        SPECIAL_TOKENS[END] if token == vocabulary.end else vocabulary.piece(token).strip().replace(BROKEN, "…")
        for token in log_probs.argmax(-1).tolist()
    ]
    return Lens(passage.words[0], log_probs[:, passage.tokens[first]].exp().numpy(), leaders)


@torch.no_grad()
def blindfold(model: Model, photo: Photo | Features, caption: Caption | str, position: int) -> Blindfold:
    """The word's probability if no text reads the photo from each layer on. The last entry has no blindfold."""
    model.about.require("heads")
    model.about.require("blindfold")
    setup = Setup.to_read(model, model.encode(photo), caption)
    passage, (layers, heads) = Passage.at(setup, caption, position), model.decoder.heads or (0, 0)
    blind = torch.arange(layers) >= torch.arange(layers + 1)[:, None]
    result = blinded_log_probs(setup, passage, blind[..., None].expand(-1, -1, heads)).exp().numpy().view(Blindfold)
    result.word = passage.words[0]
    return result


def blinded_log_probs(setup: Setup, passage: Passage, blind: Tensor) -> Tensor:
    """[K]: of the passage, for each of K choices [K, layers, heads] of heads that are kept from the photo."""
    length = len(passage.tokens) + (len(setup.decoder.prompt_tokens(setup.prompt)) if setup.prompt else 0)
    parts = []
    for choices in blind.split(max(_TOKENS_AT_ONCE // length, 1)):
        decoder = setup.decoder_for([setup.features], blind_heads=choices.transpose(0, 1))
        sentences, start = [passage.tokens] * len(choices), setup.vocabulary.start
        parts.append(token_log_probs(decoder, decoder.start(setup.cells), sentences, start, passage.first)[0].sum(-1))
    return torch.cat(parts).cpu()
