"""The checkpoints that ship in the package."""

from pathlib import Path

STARTERS = Path(__file__).parent / "pretrained"
VARIABLES = {"baseline": "CAPTIONER_BASELINE", "enhanced": "CAPTIONER_ENHANCED"}


def starter_names() -> list[str]:
    return sorted(config.parent.name for config in STARTERS.glob("*/config.json"))
