"""How often a model names a photo's subject, and how far the judge agrees with people. Nothing here is timed."""

import argparse
import json
from pathlib import Path

from scipy.stats import kendalltau

import captioner
from captioner.explain.judging import load_judge
from captioner.language.text import tokenize
from training.data import Example
from training.evaluation.captioning import caption_usable
from training.features.cache import FeatureCache
from training.processes import start_accelerator


def subjects(model: str, folder: Path) -> None:
    """`folder` has images/, and a names.json that gives each photo the `names` that count as right."""
    right = {file: about["names"] for file, about in json.loads((folder / "names.json").read_bytes()).items()}
    loaded, examples = captioner.load(model), [Example(file, folder / "images" / file, ()) for file in right]
    hits = 0
    for example, caption in zip(*caption_usable(loaded, examples, loaded.about.search), strict=True):
        names = [" ".join(tokenize(name)) for name in right[example.photo.name]]
        texts = " ".join(tokenize(caption.text)), *(caption.given_names if caption.named else ())
        said = " ".join(f" {text} " for text in texts)
        hits += (hit := any(f" {name}{ending} " in said for name in names for ending in ("", "s", "es")))
        print(example.id, "right" if hit else "wrong", "named" if caption.named else "plain", caption, sep="\t")
    print(f"{model} names the subject of {hits} of {len(examples)} photos, {hits / len(examples):.1%}.")


def ratings(flickr8k: Path, marks: Path) -> None:
    """`marks` is Flickr8k's ExpertAnnotations.txt. As in CLIPScore's paper, a photo's own captions are left out."""
    texts = dict(line.split("\t") for line in (flickr8k / "Flickr8k.token.txt").read_text().splitlines())
    rows = [line.split("\t") for line in marks.read_text().splitlines()]
    pairs = [
        (flickr8k / "Flicker8k_Dataset" / photo, texts[key], marks) for photo, key, *marks in rows if photo not in key
    ]
    judge = load_judge()
    photos = FeatureCache(judge.encoder)
    photos.fill([photo for photo, _, _ in pairs])
    scored = [
        (judge.verdict(judge.pooled(*photos.features([photo])), text).score, marks) for photo, text, marks in pairs
    ]
    tau = kendalltau(*zip(*((score, int(mark)) for score, marks in scored for mark in marks), strict=True), variant="c")
    print(f"Kendall's τc is {100 * tau.statistic:.1f}, on {len(pairs):,} pairs of a photo and a caption.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--subjects", nargs=2, metavar=("MODEL", "FOLDER"))
    choice.add_argument("--ratings", nargs=2, type=Path, metavar=("FLICKR8K", "MARKS"))
    options = parser.parse_args()
    start_accelerator()
    if options.subjects:
        subjects(options.subjects[0], Path(options.subjects[1]))
    else:
        ratings(*options.ratings)
