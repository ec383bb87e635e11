"""A tuned Hub captioner that is told a rare name in its prompt, and is left to fit it into a sentence or to drop it."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.checkpoint.format import load_lexicon
from captioner.encoders import Features, ImageEncoder, load_encoder, siglip
from captioner.errors import ModelError, OptionError
from captioner.language.naming import Chooser, Offer
from captioner.language.text import tokenize
from captioner.models.about import About
from captioner.models.hub.families import Family
from captioner.models.hub.model import HubModel
from captioner.models.setup import Heads, Setup
from captioner.photo import Photo, load_photo, thumbnail
from captioner.search.constraints import Phrases, as_texts
from captioner.search.painting import Mask, visible_cells
from captioner.search.rules import Rules
from captioner.starters import OPEN, STARTERS

_LEAST_FIT = -5.0  # Lower than m2-open's, which must say the name that it is given.
_seen: dict[int, Features] = {}  # SigLIP's features, by the id of their source, while the captioner's own are kept


def with_name(prompt: str, name: str) -> str:
    """A marker, since a model now and then repeats a sentence such as “with the word wolf”."""
    return f"{prompt} [{name}]"


@functools.cache
def chooser() -> Chooser:
    return Chooser(load_lexicon(STARTERS / OPEN), _LEAST_FIT)


class NamingModel(HubModel):
    """The name goes only with its own prompt. `Caption.prompt` has both, so a caption is read as it was written."""

    def __init__(self, family: Family, about: About, source: str, revision: str) -> None:
        super().__init__(family, about, source, revision)
        self.lexicon = chooser().lexicon

    def prepare_for(self, photo: Photo | Features, sentence: Caption | str, **seeing: Any) -> Setup:
        """Its own caption is read with its name. Any other sentence is read with none, and so needs no SigLIP."""
        features, plain = self.encode(photo), self.about.prompt or ""
        given = sentence.offered if isinstance(sentence, Caption) and sentence.prompt else ()
        if given and self._prompt_text(seeing.get("prompt")) in (plain, with_name(plain, given[0])):
            whole = self.vector_to_name(features, seeing.get("focus"), seeing.get("hide"))
            if own := chooser().listed(given[0], whole):
                return self._setup(features, [own], **seeing)
        return super().prepare_for(features, sentence, **seeing)

    def vector_to_name(
        self, features: Features, focus: Mask | None = None, hide: Mask | None = None, prompt: str | None = None
    ) -> Tensor | None:
        if self._prompt_text(prompt) != self.about.prompt:
            return None
        if (seen := _seen.get(key := id(features.source))) is None:
            if features.source is None:
                raise OptionError("These features keep no photo to find a name for. Make them with `encode`.")
            seen = _seen[key] = self._siglip().encode([thumbnail(load_photo(features.source))])[0]
            weakref.finalize(features, _seen.pop, key, None)
        cells = seen.cells
        if focus is None and hide is None:
            return seen.whole
        visible = visible_cells(focus, hide, (cells.shape[0], cells.shape[1]), None)
        with torch.no_grad():
            whole = self._siglip().pool(cells.flatten(0, 1)[None, visible])
        return None if whole is None else whole[0]

    def _siglip(self) -> ImageEncoder:
        try:
            return load_encoder(siglip.BASE, self.encoder.device)
        except ModelError as error:
            raise ModelError(f"{self.about.name} needs SigLIP, unless naming is off. {error}") from error

    def _plan(
        self, whole: Tensor | None, prefix: str | None, require: Phrases, ban: Phrases, naming: bool
    ) -> tuple[list[Offer], Rules]:
        banned = as_texts(ban, "ban")
        own = None if whole is None else chooser().best(whole, [" ".join(tokenize(text)) for text in banned])
        return [own] if own else [], super()._plan(whole, prefix, require, banned, naming)[1]

    def _setup(
        self,
        features: Features,
        offers: Sequence[Offer] = (),
        focus: Mask | None = None,
        hide: Mask | None = None,
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> Setup:
        prompt = with_name(self.about.prompt or "", offers[0].name.text) if offers else prompt
        return super()._setup(features, offers, focus, hide, prompt, without_heads)
