"""The checkpoints that ship in the package."""

import json
import os
from pathlib import Path

STARTERS = Path(__file__).parents[1] / "pretrained"
PAIR = "baseline", "enhanced"
VARIABLES = {name: f"CAPTIONER_{name.upper()}" for name in PAIR}
OPEN = "m2-open"  # It has the lexicon that the judge reads too.
BEST = OPEN  # of our own checkpoints, by CIDEr on val
SMALL = "m2"  # the best that needs no SigLIP
# A captioner of the Hub that has a name here. Only its scores are in the package.
SMOLVLM, SMOLVLM_REPO = "smolvlm", "HuggingFaceTB/SmolVLM-256M-Instruct@d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
TUNED = "smolvlm-tuned"  # adapters for it, which are in the package
LARGE = {
    SMOLVLM: "A vision-language model, which downloads 513 MB",
    TUNED: "The same, tuned. It writes the best captions, and also needs SigLIP unless naming is off",
}


def starter_names() -> list[str]:
    return sorted(config.parent.name for config in STARTERS.glob("*/config.json"))


def describe_starters() -> str:
    """A table for the terminal. It reads JSON alone, so it needs no torch."""
    rows, notes = [["Model", "BLEU-4", "CIDEr", "Encoder", ""]], []
    for name in starter_names():
        config = json.loads((STARTERS / name / "config.json").read_bytes())
        rows.append([name + " *" * (name == BEST), *_figures(name), config["encoder"]["name"], config["description"]])
        if configured := os.environ.get(VARIABLES.get(name, ""), "").strip():
            notes.append(f"{VARIABLES[name]} points “{name}” at {configured} instead.")
    rows += [[name, *_figures(name), SMOLVLM_REPO.partition("@")[0], text] for name, text in LARGE.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    after = "* is the default. A model can also be a checkpoint folder, owner/repo[@revision], or an ensemble as M+M."
    return "\n".join([*lines, "", "Scores are ×100, on test photos of MS-COCO.", after, *notes])


def _figures(name: str) -> list[str]:
    metrics = json.loads((STARTERS / name / "scores.json").read_bytes())["test"]["metrics"]
    return [f"{metrics[metric]:.1f}" for metric in ("bleu_4", "cider")]
