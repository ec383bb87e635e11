"""Each shipped model's time for one caption. It rewrites docs/experiments/timing.json, and prints the docs' table."""

import functools

import torch

import captioner
from benchmarks.timing import ROOT, jpegs, processor, side_by_side
from captioner.checkpoint.labels import encoder_label
from captioner.checkpoint.shipped import STARTERS, starter_names
from captioner.support.files import write_json

_ROUNDS = 20


def main() -> None:
    models, photos = {name: captioner.load(name) for name in starter_names()}, list(jpegs(_ROUNDS + 1))
    works = {
        name: functools.partial(lambda model, at: model.caption(photos[at]), loaded) for name, loaded in models.items()
    }
    seconds, results = side_by_side(works, _ROUNDS), {}
    for name, model in sorted(models.items(), key=lambda pair: pair[1].checkpoint.scores["test"].metrics["cider"]):
        scores, size = model.checkpoint.scores["test"], (STARTERS / name / "model.safetensors").stat().st_size
        cider = {"value": scores.metrics["cider"], "interval": scores.intervals["cider"]}
        results[name] = {"milliseconds": round(1000 * seconds[name]), "cider": cider}
        shares = [scores.metrics[key] for key in ("attention_in_box", "centre_in_box") if key in scores.metrics]
        cells = [
            *(f"`{name}`", encoder_label(model.checkpoint)),
            f"{sum(weight.numel() for weight in model.decoder.parameters()) / 1e6:.1f} M, {size / 1e6:.1f} MB",
            *map(scores.text, ("bleu_4", "cider")),
            "{:.1f}% ({:.1f}%)".format(*shares) if shares else "–",
            f"{1000 * seconds[name]:.0f} ms",
        ]
        print(f"| {' | '.join(cells)} |")
    method = (
        f"From a 640×480 JPEG's bytes to its caption at the model's own beam width: the median of {_ROUNDS} photos, on "
        f"{torch.get_num_threads()} cores ({processor()})."
    )
    write_json(ROOT / "docs/experiments/timing.json", {"method": method, "models": results})


if __name__ == "__main__":
    main()
