"""Names of things, each with SigLIP's vector for "a photo of a NAME". docs/other-models.md has the files' format."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal, get_args

import pydantic
import torch
from torch import Tensor
from torch.nn import functional as F

from captioner.language.text import tokenize

Kind = Literal["person", "animal", "plant", "food", "clothing", "vehicle", "place", "thing"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_WORDS = 3  # in one name
TRAITS = len(KINDS) + 5  # the numbers that `Lexicon.hint` puts after a name's vector
RARE = 50  # A decoder has not learned a name that fewer of its training captions have.
_Form = Annotated[str, pydantic.Field(pattern=r"^\S+( \S+)*$", max_length=100)]
_VOWEL_SOUND = re.compile(r"(?!eu|ewe|one\b|u[b-df-hj-tv-z][aeiou])[aeiou]|h(our|eir|onest|onou?r)|(suv|mp3|lcd|rv)\b")


def article_for(word: str) -> Literal["a", "an"]:
    return "an" if _VOWEL_SOUND.match(word) else "a"


@dataclasses.dataclass(frozen=True)
class Name:
    __pydantic_config__ = pydantic.ConfigDict(allow_inf_nan=False)

    singular: _Form | None  # None for "scissors"
    plural: _Form | None  # None for "rice"
    kind: Kind
    prior: float = 0.0  # added to its fit when a name is chosen: high for "lizard", and low for "carolina anole"
    mentions: pydantic.NonNegativeInt = 0  # its model's training captions that have it, or RARE if they pass it over
    doubt_below: float = 0.0  # a photo that fits the name less than this does not bear it out

    def __post_init__(self) -> None:
        if not self.forms:
            raise ValueError("a name needs a singular or a plural")

    @property
    def forms(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.singular, self.plural)))

    @property
    def text(self) -> str:
        return self.forms[0]

    @property
    def article(self) -> Literal["a", "an"] | None:
        """None for what cannot be counted one by one."""
        if self.singular is None or self.plural is None:
            return None
        return article_for(self.singular)

    @property
    def prompt(self) -> str:
        return " ".join(filter(None, ("a photo of", self.article, self.text)))


@dataclasses.dataclass(frozen=True)
class Mention:
    """A name in a sentence."""

    start: int
    stop: int  # of its words
    index: int  # in `Lexicon.names`


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    names: Sequence[Name] = dataclasses.field(repr=False)
    vectors: Tensor = dataclasses.field(repr=False)  # [names, D], of unit length
    encoder: str  # the SigLIP whose vectors they are
    scale: float  # of its own, by which a cosine becomes a fit
    bias: float

    def __len__(self) -> int:
        return len(self.names)

    def fits(self, pooled: Tensor, vectors: Tensor | None = None) -> Tensor:
        """[..., names]: SigLIP's log-odds that each name describes the photo whose vector is `pooled` [..., D]."""
        cosines = F.normalize(pooled.float().cpu(), dim=-1) @ (self.vectors if vectors is None else vectors).T
        return self.scale * cosines + self.bias

    def margins(self, pooled: Tensor) -> Tensor:
        """[names]: how far each one's fit lies above the level at which it is doubted."""
        return self.fits(pooled) - self._doubt_levels

    def doubts(self, pooled: Tensor) -> Tensor:
        """[names]: those that the photo does not bear out."""
        return self.margins(pooled) < 0

    def mentions(self, words: Sequence[str]) -> Iterator[Mention]:
        """The names in a sentence, from left to right. The longest wins, so "hot dog" is no "dog"."""
        start = 0
        while start < len(words):
            stops = range(min(start + MOST_WORDS, len(words)), start, -1)
            stop = next((stop for stop in stops if " ".join(words[start:stop]) in self._by_form), None)
            if stop is not None:
                yield Mention(start, stop, self._by_form[" ".join(words[start:stop])])
            start = stop or start + 1

    def things(self, words: Sequence[str]) -> list[Mention]:
        """The mentions that do not just describe the next one, as "stone" does in "stone bench"."""
        mentions = list(self.mentions(words))
        starts = {mention.start for mention in mentions}
        return [mention for mention in mentions if mention.stop not in starts]

    def find(self, form: str) -> int | None:
        return self._by_form.get(form)

    def nearest(self, index: int) -> list[int]:
        """All names, from this one itself to the least like it."""
        return (self.vectors @ self.vectors[index]).argsort(descending=True, stable=True).tolist()

    def hint(self, name: Name, vector: Tensor, behind: float) -> Tensor:
        """[D + TRAITS]: all that a decoder is told of a name. Its fit is `behind` that of the photo's best name.

        That tells the photo's subject from a thing at its edge.
        """
        grammar = name.article == "an", name.plural is None, name.singular is None, name.singular == name.plural
        traits = [*(kind == name.kind for kind in KINDS), *grammar, min(max(behind, 0), 15) / 5]
        spread, mean = self._moments
        return torch.cat([(vector - mean) / spread, torch.tensor(traits)])

    def counting(self, captions: Iterable[str]) -> "Lexicon":
        """With each name's `mentions` raised to the number of these captions that have it."""
        counts = Counter(
            index for text in captions for index in {mention.index for mention in self.mentions(tokenize(text))}
        )
        names = [
            dataclasses.replace(name, mentions=max(name.mentions, counts[at])) for at, name in enumerate(self.names)
        ]
        return dataclasses.replace(self, names=names)

    @functools.cached_property
    def _doubt_levels(self) -> Tensor:
        return torch.tensor([name.doubt_below for name in self.names])

    @functools.cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        spread, mean = torch.std_mean(self.vectors, 0, correction=0)
        return spread.clamp_min(1e-6), mean

    @functools.cached_property
    def _by_form(self) -> dict[str, int]:
        """Where one name's plural is another name, as "shorts" is, the other wins."""
        return {name.forms[number]: at for number in (-1, 0) for at, name in enumerate(self.names)}
