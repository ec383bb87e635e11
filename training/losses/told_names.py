"""Teaching a captioner with a prompt to use names: some captions' prompts get one of the caption's own."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Sequence
from typing import TypeVar

import torch

from captioner.decoders.base import CaptionBatch, Hints
from captioner.language.lexicon import RARE, Name, article_for
from captioner.language.text import tokenize
from captioner.models.hub.model import HubModel
from captioner.models.hub.naming import chooser, with_name
from training.data import Example
from training.losses.batches import token_batch
from training.recipes.settings import Recipe

_RARE_MENTIONS = 200  # A caption with a name that is rarer than this is told one twice as often.
_NEIGHBOURS = 20
T = TypeVar("T")


def told_batch(
    model: HubModel, examples: Sequence[Example], recipe: Recipe, step: int = 0
) -> tuple[CaptionBatch, Hints]:
    """The prompts' common beginning is read once for each photo, and the rest of each goes before its caption.

    It draws from torch's generator, which the trainer seeds at each step.
    """
    plain, swaps = model.about.prompt or "", recipe.name_swaps * (step >= recipe.swaps_after)
    told = [_told(text, recipe.name_share, swaps) for example in examples for text in example.captions]
    captions = [text for text, _ in told]
    prompts = [model.prompt_tokens(with_name(plain, name.text) if name else plain) or () for _, name in told]
    common = sum(1 for _ in itertools.takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False)))
    rows = (
        [*prompt[common:], *model.vocabulary.targets(text, recipe.search.max_length)]
        for prompt, text in zip(prompts, captions, strict=True)
    )
    batch = token_batch([[next(rows) for _ in example.captions] for example in examples], model.vocabulary.start)
    given = torch.tensor([len(prompt) - common for prompt in prompts])
    return dataclasses.replace(batch, given=given), Hints(prompt=prompts[0][:common])


def _told(caption: str, share: float, swaps: float) -> tuple[str, Name | None]:
    """The caption to learn, and its name. The rarer a name, the likelier it is, as captioning tells only rare ones."""
    lexicon, words = chooser().lexicon, tokenize(caption)
    things = lexicon.things(words)
    names = [lexicon.names[thing.index] for thing in things]
    if not names or torch.rand(()) >= share * (2 if min(name.mentions for name in names) < _RARE_MENTIONS else 1):
        return caption, None
    if swaps and torch.rand(()) < swaps:
        subject = _any(things[:2])
        if swapped := _swapped(caption, " ".join(words[subject.start : subject.stop]), subject.index):
            return swapped
    chances = torch.tensor([1 / math.sqrt(name.mentions + 1) for name in names])
    return caption, names[int(chances.multinomial(1))]


def _swapped(caption: str, form: str, index: int) -> tuple[str, Name] | None:
    """With "a whippet" for "a dog". A model that never sees this takes a rare name for one more thing in the photo."""
    found = re.search(rf"\b(an? )?{re.escape(form)}\b", caption, re.IGNORECASE)
    if found is None or not (others := _rare_neighbours(index)):
        return None
    other = _any(others)
    word = other.text if form == chooser().lexicon.names[index].text else other.forms[-1]
    new = f"{article_for(word)} {word}" if found[1] else word
    new = new[0].upper() + new[1:] if found.start() == 0 and caption[0].isupper() else new
    return caption[: found.start()] + new + caption[found.end() :], other


@functools.cache
def _rare_neighbours(index: int) -> list[Name]:
    """Of the same kind, and counted in the same way."""
    lexicon = chooser().lexicon

    def sort_of(name: Name) -> tuple[str, bool, bool]:
        return name.kind, name.singular is None, name.plural is None

    nearest = (lexicon.vectors @ lexicon.vectors[index]).argsort(descending=True, stable=True)[1 : _NEIGHBOURS + 1]
    names = (lexicon.names[at] for at in nearest.tolist())
    return [name for name in names if name.mentions < RARE and sort_of(name) == sort_of(lexicon.names[index])]


def _any(items: Sequence[T]) -> T:
    return items[int(torch.randint(len(items), ()))]
