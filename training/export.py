"""Turn a run into a checkpoint fit to ship: small, scored on test, and without the training state."""

import logging
import tempfile
from pathlib import Path

import captioner
from captioner.card import write_card
from captioner.checkpoint import load_checkpoint, save_checkpoint
from captioner.errors import CaptionerError
from captioner.model import Model
from training.data import read_split
from training.evaluation import evaluate

log = logging.getLogger(__name__)
_CIDER_ALLOWANCE = 0.5


def export(run: Path, data: Path, out: Path, *, cache: Path | None = None) -> None:
    """Store 8-bit weights if that costs under 0.5 CIDEr on val. The scores are those of the weights as stored."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CaptionerError(f"“{out}” already exists. Choose a new or empty folder.")
    validation, test = read_split(data, "val"), read_split(data, "test")
    exact = captioner.load(run)
    with tempfile.TemporaryDirectory() as scratch:
        save_checkpoint(exact.checkpoint, Path(scratch), eight_bit=True)
        rounded = Model(load_checkpoint(Path(scratch)), exact.encoder)

    name = exact.checkpoint.config.data.name
    exact_scores, rounded_scores = (evaluate(model, validation, name, cache=cache) for model in (exact, rounded))
    before, after = exact_scores.metrics["cider"], rounded_scores.metrics["cider"]
    eight_bit = before - after < _CIDER_ALLOWANCE
    log.info("Val CIDEr is %.2f at 32 bits and %.2f at 8, so storing %d.", before, after, 8 if eight_bit else 32)

    model, scores = (rounded, rounded_scores) if eight_bit else (exact, exact_scores)
    exact.checkpoint.scores = {"val": scores, "test": evaluate(model, test, name, cache=cache)}
    save_checkpoint(exact.checkpoint, out, eight_bit=eight_bit)
    write_card(exact.checkpoint, out)
