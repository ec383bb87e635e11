"""What tells a false word from a true one, what grounding mends, and where the maps point: on long descriptions.

python -m benchmarks.false_words coco-starter test 200
"""

import sys
from collections.abc import Iterator, Sequence

import torch

import captioner
from benchmarks.descriptions import Record, boxed_photos, described, kept, reread
from benchmarks.token_activation import token_activation_maps
from captioner import Caption, Features, Model, explain
from captioner.checkpoint.format import shipped_lexicon
from captioner.language.text import tokenize
from captioner.models.second_look import siglip_vector
from captioner.models.setup import Setup
from training.data import Example
from training.evaluation.chair import mentions
from training.evaluation.grounding import named_objects
from training.evaluation.objects import categories_of


def first_mentions(caption: Caption, categories: frozenset[str]) -> dict[str, int]:
    """By CHAIR's rule, each with the position of its last word. The next word may show that it was none."""
    so_far = [set(mentions(" ".join(caption.words[: at + 1]), categories)) for at in range(len(caption.words))]
    named = set(mentions(caption.text, categories)) & so_far[-1]
    return {
        name: 1 + max((at for at, said in enumerate(so_far) if name not in said), default=-1) for name in sorted(named)
    }


@torch.no_grad()
def signs(
    model: Model, setup: Setup, caption: Caption, example: Example, categories: frozenset[str]
) -> Iterator[Record]:
    """For each object at its first mention: whether it is there, and all that might tell."""
    if not (firsts := first_mentions(caption, categories)):
        return
    present = {box.category for box in example.boxes}.union(*(mentions(text, categories) for text in example.captions))
    gains = explain.photo_gain(model, setup.features, caption, window=range(max(firsts.values()) + 1))
    lexicon, vocabulary = shipped_lexicon(), model.vocabulary
    fits = lexicon.fits(siglip_vector(setup.features, setup.request, model.encoder.device, "The judge needs SigLIP."))
    spans = vocabulary.spell(caption.tokens).spans
    starts = [caption.tokens[sum(spans[:at])] for at in firsts.values()]
    nouns = {vocabulary.whole_words[name.text] for name in lexicon.names if name.text in vocabulary.whole_words}
    wanted = torch.tensor([*starts, *nouns.difference(starts)])
    in_cells = setup.decoder.by_cell(setup.decoder.start(setup.cells), wanted).log_softmax(-1).amax(0)
    for place, (category, at) in enumerate(firsts.items()):
        words = tokenize(" ".join(caption.words[max(at - 2, 0) : at + 1]))
        words[-1] = words[-1].removesuffix("'s")
        names = [mention.index for mention in lexicon.mentions(words) if mention.stop == len(words)]
        index = names[0] if names else lexicon.find(category)
        yield {
            "word": caption.words[at],
            "present": category in present,
            "gain": float(gains[at]),
            "cells": float(in_cells[place]),
            "probability": float(torch.tensor(caption.probabilities[at]).log()),
            "place": -at,
            "fit": None if index is None else float(fits[index]),
            "judge": 0.0 if index is None else float(fits[index]) - lexicon.names[index].doubt_below,
        }


def measured(name: str, model: Model, examples: Sequence[Example], texts: Sequence[Record]) -> list[Record]:
    by_photo, categories = {text["photo"]: text for text in texts}, frozenset(categories_of(examples))

    def work(batch: list[Example], photos: list[Features]) -> Iterator[Record]:
        for example, features in zip(batch, photos, strict=True):
            setup, caption = reread(model, features, by_photo[example.photo.name])
            assert caption.attention is not None
            theirs = token_activation_maps(setup, caption)
            maps = [
                {"at": at, "ours": caption.attention[at].tolist(), "theirs": theirs[at].tolist()}
                for at, _ in named_objects(caption.words, example.boxes)
            ]
            yield {
                "objects": list(signs(model, setup, caption, example, categories)),
                "maps": maps,
                "words": caption.words,
            }

    return kept(name, model, examples, work)


def main(data: str, split: str, count: str) -> None:
    model, examples = captioner.load("smolvlm"), boxed_photos(data, split, int(count))
    plain = described(f"{split}-plain", model, examples)
    measured(f"{split}-signs", model, examples, plain)


if __name__ == "__main__":
    main(*sys.argv[1:])
