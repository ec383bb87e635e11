"""Teaching a captioner with a prompt to use names: some captions' prompts get one of the caption's own."""

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from typing import TypeVar

import torch

from captioner.checkpoint.format import shipped_lexicon
from captioner.decoders.base import CaptionBatch
from captioner.language.lexicon import RARE, Name, article_for
from captioner.language.text import tokenize
from captioner.models.model import Model
from captioner.models.naming.prompts import with_name
from training.data import Example
from training.losses.batches import token_batch
from training.recipes.settings import Recipe

_RARE_MENTIONS = 200  # A caption with a name that is rarer than this is told one twice as often.
_NEIGHBOURS = 20
# What leads from a thing to its setting, as in "is sitting on top of".
_TO_A_SETTING = re.compile(
    r",?( that| which)?( is| are)?( (sitting|standing|laying|lying|parked|placed|seen|shown|sits?|stands?|lays?))?"
    r" (on|in|inside|at|near|next to|beside|by|under|behind|against|with|and) ",
    re.IGNORECASE,
)
T = TypeVar("T")


def told_batch(model: Model, examples: Sequence[Example], recipe: Recipe) -> CaptionBatch:
    """It draws from torch's generator, which the trainer seeds at each step."""
    photos, prompts = [], []
    for example in examples:
        captions, rows = example.captions, []
        for at, prompt in enumerate(example.prompts or [""] * len(captions)):
            text, name = _told(captions[at], [*captions[:at], *captions[at + 1 :]], recipe)
            asked = prompt or model.about.prompt or ""
            prompts.append(with_name(asked, name.text) if name else asked)
            rows.append(model.vocabulary.targets(text, recipe.search.max_length))
        photos.append(rows)
    return dataclasses.replace(token_batch(photos, model.vocabulary.start), prompts=tuple(prompts))


def _told(caption: str, others: Sequence[str], recipe: Recipe) -> tuple[str, Name | None]:
    """The caption to learn, and its name. The rarer a name, the likelier it is, as captioning tells only rare ones."""
    lexicon, agreed = shipped_lexicon(), agreed_part(caption, others)
    things = [thing.index for thing in lexicon.things(tokenize(agreed))]
    mentions = [lexicon.names[index].mentions for index in things]
    if not things or torch.rand(()) >= recipe.name_share * (2 if min(mentions) < _RARE_MENTIONS else 1):
        return caption, None
    if torch.rand(()) < recipe.name_swaps and (neighbours := _rare_neighbours(subject := _any(things[:2]))):
        other = _any(neighbours)
        if (swapped := _swapped(agreed, subject, other)) != agreed:
            return swapped, other
    chances = torch.tensor([1 / math.sqrt(count + 1) for count in mentions])
    return agreed, lexicon.names[things[int(chances.multinomial(1))]]


def agreed_part(caption: str, others: Sequence[str]) -> str:
    """Without its last phrase, if none of the photo's other captions has a thing from that.

    COCO's captions had to have eight words, so a model that learns them whole makes up a setting to end on. It does so
    most on a photo that is strange enough to need a name.
    """
    lexicon = shipped_lexicon()

    def things(text: str) -> set[int]:
        return {mention.index for mention in lexicon.mentions(tokenize(text))}

    def ends_in_a_thing(words: Sequence[str]) -> bool:
        return any(mention.stop == len(words) for mention in lexicon.mentions(words))

    cuts = [match.start() for match in _TO_A_SETTING.finditer(caption)]
    cut = max((at for at in cuts if ends_in_a_thing(tokenize(caption[:at]))), default=len(caption))
    rest = things(caption[cut:])
    is_doubtful = others and rest and not any(rest & things(text) for text in others)
    return caption[:cut] + "." * caption.endswith(".") if is_doubtful else caption


def _swapped(caption: str, index: int, other: Name) -> str:
    """With "a whippet" for "a dog". A model that never sees this takes a rare name for one more thing in the photo."""
    lexicon = shipped_lexicon()
    name, starts = (
        lexicon.names[index],
        {thing.start for thing in lexicon.things(tokenize(caption)) if thing.index == index},
    )

    def swap(match: re.Match[str]) -> str:
        if len(tokenize(caption[: match.start(2)])) not in starts:  # It is part of another name, as in "hot dog".
            return match[0]
        word = other.text if match[2].lower() == name.text else other.forms[-1]
        new = f"{article_for(word)} {word}" if match[1] else word
        return new[0].upper() + new[1:] if match.start() == 0 and caption[0].isupper() else new

    return re.sub(rf"\b(an? )?({'|'.join(map(re.escape, name.forms))})\b", swap, caption, flags=re.IGNORECASE)


@functools.cache
def _rare_neighbours(index: int) -> list[Name]:
    """Of the same kind, and counted in the same way."""
    lexicon = shipped_lexicon()

    def sort_of(name: Name) -> tuple[str, bool, bool]:
        return name.kind, name.singular is None, name.plural is None

    names = (lexicon.names[at] for at in lexicon.nearest(index)[1 : _NEIGHBOURS + 1])
    return [name for name in names if name.mentions < RARE and sort_of(name) == sort_of(lexicon.names[index])]


def _any(items: Sequence[T]) -> T:
    return items[int(torch.randint(len(items), ()))]
