"""Turn a run into a checkpoint fit to ship: small, scored on test, and without the training state."""

import dataclasses
import logging
import tempfile
from pathlib import Path
from typing import Any, get_args

import safetensors.torch

import captioner
from captioner.checkpoint import adapter_files
from captioner.checkpoint.card import write_card
from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.format import CARD, SCORES, load_checkpoint, save_checkpoint
from captioner.checkpoint.labels import score_label
from captioner.checkpoint.tensors import Bits
from captioner.models.building import from_checkpoint
from captioner.models.hub import adapters
from captioner.request import Request
from captioner.support.files import check_unused, json_bytes, write_together
from training.data import DataSet, Source, open_data
from training.evaluation.captioning import evaluate
from training.processes import start_accelerator

log = logging.getLogger(__name__)
_CIDER_ALLOWANCE = 0.5


def export(
    run: Path,
    data: Source,
    out: Path,
    *,
    length_penalty: float | None = None,
    cache: Path | None = None,
    data_name: str | None = None,
    beam_width: int | None = None,
) -> None:
    """Store the fewest bits that cost under 0.5 CIDEr on val. The scores are those of the weights as stored."""
    check_unused(out)
    if (folder := find_folder(run)).kind == "adapters" and (folder.path / adapter_files.TUNING).exists():
        changes = {"beam_width": beam_width, "length_penalty": length_penalty}
        return _export_adapters(folder.path, open_data(data, cache), out, changes, cache, data_name)
    folder.require_checkpoint()
    accelerator = start_accelerator()
    exact, source = captioner.load(run, device=accelerator.device), open_data(data, cache)
    validation, test = source.split("val"), source.split("test")
    search = Request(beam_width=beam_width, length_penalty=length_penalty).search(exact.about.search)
    exact.checkpoint.config = dataclasses.replace(exact.checkpoint.config, search=search)
    name = data_name or source.name
    full = evaluate(exact, validation, name, cache=cache).metrics["cider"]
    for bits in get_args(Bits):  # At 32 nothing is lost, so the loop always finds one.
        with tempfile.TemporaryDirectory() as scratch:
            save_checkpoint(exact.checkpoint, Path(scratch), bits=bits)
            stored = from_checkpoint(load_checkpoint(Path(scratch)), exact.encoder)
        scores = evaluate(stored, validation, name, cache=cache)
        log.info("Val CIDEr is %.2f at %d bits, against %.2f.", scores.metrics["cider"], bits, full)
        if full - scores.metrics["cider"] < _CIDER_ALLOWANCE:
            break
    exact.checkpoint.scores = {"val": scores, "test": evaluate(stored, test, name, cache=cache)}
    if accelerator.is_main_process:
        save_checkpoint(exact.checkpoint, out, bits=bits)
        write_card(exact.checkpoint, out)
        log.info("Exported to %s. %s", out, score_label(exact.checkpoint))


def _export_adapters(
    run: Path, data: DataSet, out: Path, changes: dict[str, Any], cache: Path | None, data_name: str | None
) -> None:
    """In 16 bits, which is what the Hub's captioners are published in."""
    weights = {
        name: own.half() for name, own in safetensors.torch.load_file(run / adapter_files.ADAPTER_WEIGHTS).items()
    }
    contents = {name: (run / name).read_bytes() for name in adapter_files.FILES}
    contents[adapter_files.ADAPTER_WEIGHTS] = safetensors.torch.save(weights, {"format": "pt"})
    with tempfile.TemporaryDirectory() as scratch:
        write_together({Path(scratch, name): content for name, content in contents.items()})
        stored = captioner.load(scratch, device=start_accelerator().device)
    search, name = Request(**changes).search(stored.about.search), data_name or data.name
    scores = {split: evaluate(stored, data.split(split), name, search, cache) for split in ("val", "test")}
    tuning = dataclasses.replace(adapter_files.tuning_of(run), search=search)
    about = dataclasses.replace(stored.about, search=search, scores=scores)
    card = adapters.card_text(about, adapter_files.base_of(run), tuning.data.terms)
    contents |= {adapter_files.TUNING: json_bytes(tuning), SCORES: json_bytes(scores), CARD: card.encode()}
    if start_accelerator().is_main_process:
        out.mkdir(parents=True, exist_ok=True)
        write_together({out / name: content for name, content in contents.items()})
        log.info("Exported to %s. %s", out, score_label(about))
