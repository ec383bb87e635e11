"""How well captions fit a photo, with no references: SigLIP's score, used as in CLIPScore (Hessel et al. 2021)."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from captioner.caption import Caption
from captioner.checkpoint.format import shipped_lexicon
from captioner.checkpoint.shipped import lexicon_model
from captioner.encoders import Features, load_encoder, load_text_tower, siglip
from captioner.language.text import sentences, tokenize
from captioner.photo import Photo, load_photo
from captioner.support.errors import ModelError, OptionError


@dataclasses.dataclass(frozen=True)
class Verdict:
    text: str
    score: float  # SigLIP's log-odds that the text describes the photo. Higher fits better.
    doubted: list[str]  # the nouns that the photo does not bear out, as the text has them


class Judge:
    """Get one from `load_judge`."""

    def __init__(self, device: str) -> None:
        self.encoder = load_encoder(siglip.BASE, device)
        self._tower, self._lexicon = load_text_tower(siglip.BASE, device), shipped_lexicon()

    def pooled(self, photo: Photo | Features) -> Tensor:
        """[D]: SigLIP's vector of the photo."""
        if not isinstance(photo, Features):
            [photo] = self.encoder.encode([load_photo(photo)])
        if photo.encoder != self.encoder.config or photo.pooled is None:
            raise OptionError(
                f"The judge needs the photo, or {lexicon_model()}'s features. These come from {photo.encoder.name}."
            )
        return photo.pooled

    def fits(self, pooled: Tensor, texts: Sequence[str]) -> Tensor:
        """[..., texts], for photos' vectors [..., D]. A text that SigLIP would cut gets the mean of its sentences."""
        vectors = [torch.stack(list(map(self._tower.vector, self._parts(text)))).mean(0) for text in texts]
        return self._lexicon.fits(pooled, torch.stack(vectors))

    def _parts(self, text: str) -> list[str]:
        words = tokenize(text)
        if len(words) < 2 or not self._tower.cuts(" ".join(words)):
            return [" ".join(words)]
        halves = " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])
        pieces = sentences(text) if len(sentences(text)) > 1 else halves
        return [part for piece in pieces for part in self._parts(piece)]

    def doubted(self, pooled: Tensor, text: str) -> list[str]:
        doubts = self._lexicon.doubts(pooled)
        things = ((words, thing) for words in map(tokenize, sentences(text)) for thing in self._lexicon.things(words))
        nouns = (" ".join(words[thing.start : thing.stop]) for words, thing in things if doubts[thing.index])
        return list(dict.fromkeys(nouns))

    def verdict(self, pooled: Tensor, text: str) -> Verdict:
        return Verdict(text, float(self.fits(pooled, [text])), self.doubted(pooled, text))


@functools.cache
def load_judge(device: str = "cpu") -> Judge:
    try:
        return Judge(device)
    except ModelError as error:
        raise ModelError(f"The judge needs SigLIP. {error}") from error


def judge(
    photo: Photo | Features, sentences: Iterable[Caption | str] | Caption | str, *, device: str | torch.device = "cpu"
) -> list[Verdict]:
    """One verdict for each sentence, in order. The judge favours the captions of a model that also reads SigLIP."""
    given = [sentences] if isinstance(sentences, str) or not isinstance(sentences, Iterable) else list(sentences)
    texts = list(map(checked_sentence, given))
    siglip_judge = load_judge(str(device))
    pooled = siglip_judge.pooled(photo)
    return [siglip_judge.verdict(pooled, text) for text in texts]


def checked_sentence(sentence: object) -> str:
    if not isinstance(sentence, Caption | str) or not tokenize(str(sentence)):
        raise OptionError(f"The judge takes Captions or sentences of one word or more, not {repr(sentence)[:80]}.")
    return str(sentence)
