"""Turn a run into a checkpoint fit to ship: small, scored on test, and without the training state."""

import dataclasses
import logging
import tempfile
from pathlib import Path
from typing import get_args

import captioner
from captioner.card import write_card
from captioner.checkpoint import Bits, load_checkpoint, save_checkpoint
from captioner.errors import CaptionerError
from captioner.model import Model
from training.data import read_split
from training.evaluation import evaluate

log = logging.getLogger(__name__)
_CIDER_ALLOWANCE = 0.5


def export(run: Path, data: Path, out: Path, *, length_penalty: float | None = None, cache: Path | None = None) -> None:
    """Store the fewest bits that cost under 0.5 CIDEr on val. The scores are those of the weights as stored."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CaptionerError(f"“{out}” already exists. Choose a new or empty folder.")
    validation, test = read_split(data, "val"), read_split(data, "test")
    exact = captioner.load(run)
    search = exact.search_options(length_penalty=length_penalty)
    exact.checkpoint.config = dataclasses.replace(exact.checkpoint.config, search=search)
    name = exact.checkpoint.config.data.name
    full = evaluate(exact, validation, name, cache=cache).metrics["cider"]
    for bits in get_args(Bits):  # At 32 nothing is lost, so the loop always finds one.
        with tempfile.TemporaryDirectory() as scratch:
            save_checkpoint(exact.checkpoint, Path(scratch), bits=bits)
            stored = Model(load_checkpoint(Path(scratch)), exact.encoder)
        scores = evaluate(stored, validation, name, cache=cache)
        log.info("Val CIDEr is %.2f at %d bits, against %.2f.", scores.metrics["cider"], bits, full)
        if full - scores.metrics["cider"] < _CIDER_ALLOWANCE:
            break
    exact.checkpoint.scores = {"val": scores, "test": evaluate(stored, test, name, cache=cache)}
    save_checkpoint(exact.checkpoint, out, bits=bits)
    write_card(exact.checkpoint, out)
