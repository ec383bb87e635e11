"""The `captioner-eval` command."""

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from captioner.commands import positive_int, run_command

_TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
    "repeats": "Captions that repeat a phrase",
    "attention_in_box": "Attention peak in the named object's box",
    "mean_map_in_box": "  against the caption's mean map",
    "centre_in_box": "  against the photo's centre",
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="captioner-eval", description="Score a model's freely decoded captions.")
    parser.add_argument("model", help="a name such as enhanced, a checkpoint folder, or owner/repo[@revision]")
    parser.add_argument("--data", type=Path, required=True, help="a folder in the COCO format")
    parser.add_argument("--split", default="test", help="default: test")
    parser.add_argument("--beam-width", type=int, metavar="K", help="1 to 20 (default: the checkpoint's)")
    parser.add_argument("--length-penalty", type=float, metavar="X", help="default: the checkpoint's")
    parser.add_argument(
        "--allow-repeats", action="store_true", help="turn the guard against repeats off, to compare with papers"
    )
    parser.add_argument("--limit", type=positive_int, metavar="PHOTOS", help="score at most so many")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="for features (default: ~/.cache/captioner)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    return run_command(lambda: _evaluate(options))


def _evaluate(options: argparse.Namespace) -> None:
    from accelerate import PartialState

    import captioner
    from training.data import read_split
    from training.evaluation import evaluate

    examples = read_split(options.data, options.split, options.limit)
    model = captioner.load(options.model, device=PartialState().device)
    search = model.search_options(
        beam_width=options.beam_width,
        length_penalty=options.length_penalty,
        block_repeats=False if options.allow_repeats else None,
    )
    scores = evaluate(model, examples, options.data.resolve().name, search, options.cache)
    if options.json:
        about = {"model": options.model, "split": options.split, "photos": scores.photos, "scale": 100}
        print(json.dumps(about | dataclasses.asdict(search) | scores.metrics))
        return
    print(
        f"{options.model} on {scores.photos:,} {options.split} photos, beam {search.beam_width}, "
        f"repeats {'blocked' if search.block_repeats else 'allowed'}, all ×100"
    )
    for key, title in _TITLES.items():
        if key in scores.metrics:
            print(f"  {title:<42}{scores.metrics[key]:6.1f}")
