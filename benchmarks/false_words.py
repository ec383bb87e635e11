"""What tells a false word from a true one, what grounding mends, and where the maps point: on long descriptions.

python -m benchmarks.false_words coco-starter test 200
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.metrics import roc_auc_score

import captioner
from benchmarks.descriptions import REQUEST, Record, boxed_photos, described, kept, reread
from benchmarks.token_activation import token_activation_maps
from captioner import Caption, Features, Model, explain
from captioner.checkpoint.format import shipped_lexicon
from captioner.language.text import tokenize
from captioner.models.second_look import siglip_vector
from captioner.models.setup import Setup
from captioner.request import Adjust
from training.data import Example
from training.evaluation.chair import chair_counts, mentions
from training.evaluation.grounding import named_objects, peak
from training.evaluation.objects import categories_of

_SIGNS = "gain", "cells", "probability", "place", "judge"
_DRAWS = 1000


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
    pooled = siglip_vector(setup.features, setup.request, model.encoder.device, "The judge needs SigLIP.")
    margins = lexicon.margins(pooled)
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
            "judge": 0.0 if index is None else float(margins[index]),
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


def _interval(statistic: Callable[[list[Record]], float], photos: Sequence[list[Record]]) -> str:
    """With its 95% interval, from drawing the photos anew."""
    draws = np.random.default_rng(0).integers(len(photos), size=(_DRAWS, len(photos)))
    low, high = np.nanpercentile([statistic([row for at in draw for row in photos[at]]) for draw in draws], (2.5, 97.5))
    return f"{statistic([row for rows in photos for row in rows]):.3g} ({low:.3g} to {high:.3g})"


def report_signs(records: Sequence[Record]) -> None:
    photos = [record["objects"] for record in records]
    objects = [row for rows in photos for row in rows]
    spreads = {sign: np.std([row[sign] for row in objects]) for sign in _SIGNS}
    for row in objects:
        row["sum"] = sum(row[sign] / spread for sign, spread in spreads.items())
    print(f"{len(objects)} objects, of which {sum(not row['present'] for row in objects)} are absent.")
    for sign in (*_SIGNS, "sum"):
        print(f"  Area under the curve, {sign}: {_interval(functools.partial(_area, sign), photos)}")
    doubted = [[row for row in rows if row["judge"] < 0] for rows in photos]
    print(f"  Doubted ones that are absent, %: {_interval(lambda rows: 100 - _mean('present', rows), doubted)}")


def _area(sign: str, rows: list[Record]) -> float:
    return roc_auc_score([row["present"] for row in rows], [row[sign] for row in rows])


def _mean(key: str, rows: list[Record]) -> float:
    return 100 * float(np.mean([row[key] for row in rows]))


def report_maps(records: Sequence[Record], examples: Sequence[Example]) -> None:
    """How far each map's peak leads the photo's centre in lying within the named object's box."""
    photos: list[list[Record]] = []
    for record, example in zip(records, examples, strict=True):
        photos.append([])
        for maps, (_, boxes) in zip(record["maps"], named_objects(record["words"], example.boxes), strict=True):
            ours, theirs = (np.array(maps[name], np.float32) for name in ("ours", "theirs"))
            points = {"ours": peak(ours), "theirs": peak(theirs), "mix": peak(_unit(ours) + _unit(theirs))}
            centre = any(box.holds(0.5, 0.5) for box in boxes)
            photos[-1].append(
                {name: any(box.holds(*point) for box in boxes) - centre for name, point in points.items()}
            )
    print(f"{sum(map(len, photos))} words name an object with a box.")
    for name in ("ours", "theirs", "mix"):
        print(f"  Lead over the centre in points, {name}: {_interval(functools.partial(_mean, name), photos)}")


def _unit(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    return weights / max(weights.max(), 1e-9)


def report_decoding(texts: Mapping[str, Sequence[Record]], examples: Sequence[Example]) -> None:
    """Each way beside the first, on the same photos."""
    counts = {name: chair_counts([text["text"] for text in records], examples) for name, records in texts.items()}
    for name, own in counts.items():
        print(name)
        for score in ("chair_i", "object_recall", "length"):
            pairs = zip(own[score], next(iter(counts.values()))[score], strict=True)
            share = _interval(_share_of_plain, [[{"own": mine, "plain": plain}] for mine, plain in pairs])
            print(f"  {score}: {100 * np.divide(*own[score].sum(0)):.1f}, or in % of the first: {share}")


def _share_of_plain(rows: list[Record]) -> float:
    own, plain = (np.divide(*np.sum([row[way] for row in rows], 0)) for way in ("own", "plain"))
    return 100 * own / plain


def contrastive(model: Model, grey: Image.Image) -> Adjust:
    """The example of docs/library.md."""
    on_grey = model.predictor(grey, request=REQUEST)

    def adjust(log_probs: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        unlikely = log_probs < log_probs.amax(1, keepdim=True) - 2.3
        return (2 * log_probs - on_grey(tokens)).masked_fill(unlikely, float("-inf")).log_softmax(1)

    return adjust


def main(data: str, split: str, count: str) -> None:
    model, examples = captioner.load("smolvlm"), boxed_photos(data, split, int(count))
    texts = {"Greedy": described(f"{split}-plain", model, examples)}
    texts["grounding=1"] = described(f"{split}-grounded", model, examples, grounding=1.0)
    adjust = contrastive(model, explain.erase(examples[0].photo, [[1]]))
    texts["With contrastive decoding"] = described(f"{split}-both", model, examples, grounding=1.0, adjust=adjust)
    report_decoding(texts, examples)
    records = measured(f"{split}-signs", model, examples, texts["Greedy"])
    report_signs(records)
    report_maps(records, examples)


if __name__ == "__main__":
    main(*sys.argv[1:])
