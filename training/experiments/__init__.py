"""Experiments of one command each. Each resumes, writes NAME.json, NAME.md and NAME.svg, and returns its table."""

from collections.abc import Callable

from training.experiments.ablation import ablation
from training.experiments.choices import choices
from training.experiments.flickr8k import flickr8k

EXPERIMENTS: dict[str, Callable[..., str]] = {"ablation": ablation, "choices": choices, "flickr8k": flickr8k}
