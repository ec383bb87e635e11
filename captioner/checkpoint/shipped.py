"""The models that ship in the package: a folder each, and the list in offered.toml.

It reads JSON and TOML alone, so that a command's --help need not wait for torch.
"""

import dataclasses
import functools
import json
import os
import tomllib
from pathlib import Path
from typing import Any

STARTERS = Path(__file__).parents[1] / "pretrained"
PAIR = "baseline", "enhanced"
VARIABLES = {name: f"CAPTIONER_{name.upper()}" for name in PAIR}


@dataclasses.dataclass(frozen=True)
class Offered:
    """offered.toml says what each field means."""

    default: str
    smaller: str
    best: dict[str, str]
    designs: dict[str, tuple[str, int]]
    milestones: dict[str, str]
    summaries: dict[str, str]


OFFERED = Offered(**tomllib.loads((STARTERS / "offered.toml").read_text(encoding="utf-8")))


def starter_names() -> list[str]:
    """Those that are checkpoints of our own."""
    return _names_with("config.json")


def shipped_names() -> list[str]:
    """The starters, and then the Hub's captioners and their adapters."""
    return [*starter_names(), *_names_with("link.json"), *_names_with("adapter_config.json")]


@functools.cache
def lexicon_model() -> str:
    """The one that holds the shipped lexicon. The judge has its encoder, and so can use its features."""
    return _names_with("lexicon.json")[0]


def needs_siglip(name: str) -> bool:
    """Whether the shipped model names things, which SigLIP finds for it."""
    return (STARTERS / name / "lexicon.json").exists() or _read(name, "tuning.json").get("names_things", False)


def shipped_table() -> str:
    """For the terminal."""
    rows, notes = [["Model", "BLEU-4", "CIDEr", "Encoder", ""]], []
    for name in shipped_names():
        network, description = _network_and_description(name)
        mark = " *" if name == OFFERED.default else ""
        rows.append([name + mark, *_figures(name), network, OFFERED.summaries.get(name, description)])
        if configured := os.environ.get(VARIABLES.get(name, ""), "").strip():
            notes.append(f"{VARIABLES[name]} points “{name}” at {configured} instead.")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    after = "* is the default. A model can also be a checkpoint folder, owner/repo[@revision], or an ensemble as M+M."
    return "\n".join([*lines, "", "Scores are ×100, on test photos of MS-COCO.", after, *notes])


def _network_and_description(name: str) -> tuple[str, str]:
    """The network is the repo that the model downloads."""
    if config := _read(name, "config.json"):
        return config["encoder"]["name"], config["description"]
    if link := _read(name, "link.json"):
        return link["repo"], link["description"]
    return _read(name, "adapter_config.json")["base_model_name_or_path"], _read(name, "tuning.json")["description"]


def _figures(name: str) -> list[str]:
    metrics = _read(name, "scores.json")["test"]["metrics"]
    return [f"{metrics[metric]:.1f}" for metric in ("bleu_4", "cider")]


def _names_with(file: str) -> list[str]:
    return sorted(path.parent.name for path in STARTERS.glob(f"*/{file}"))


def _read(name: str, file: str) -> dict[str, Any]:
    """Empty if the model has no such file."""
    path = STARTERS / name / file
    return json.loads(path.read_bytes()) if path.exists() else {}
