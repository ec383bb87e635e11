"""Turn a run into a model fit to ship: small, scored on test, and without the training state."""

import dataclasses
import gc
import json
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import safetensors.torch
import torch

import captioner
from captioner.checkpoint import adapter_files
from captioner.checkpoint.folders import find_folder, read_checkpoint
from captioner.checkpoint.labels import score_label
from captioner.checkpoint.tensors import Bits
from captioner.models.model import Model
from captioner.request import Request
from captioner.support.files import check_unused
from training.data import Source, open_data
from training.evaluation.captioning import evaluate
from training.processes import start_accelerator
from training.saving import Adapters, Trained, save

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
    accelerator, request = start_accelerator(), Request(beam_width=beam_width, length_penalty=length_penalty)
    trained, choices = _read(run, request, accelerator.device)
    source = open_data(data, cache)
    validation, test, name = source.split("val"), source.split("test"), data_name or source.name

    exact = None
    if len(choices) > 1:
        exact = evaluate(_as_stored(trained, 32, accelerator.device), validation, name, cache=cache).metrics["cider"]
    for bits in choices:
        model = _as_stored(trained, bits, accelerator.device)
        scores = evaluate(model, validation, name, cache=cache)
        if exact is not None:
            log.info("Val CIDEr is %.2f at %d bits, against %.2f.", scores.metrics["cider"], bits, exact)
            if exact - scores.metrics["cider"] < _CIDER_ALLOWANCE:
                break
    trained = dataclasses.replace(trained, scores={"val": scores, "test": evaluate(model, test, name, cache=cache)})
    if accelerator.is_main_process:
        save(trained, out, bits)
        log.info("Exported to %s. %s", out, score_label(trained))


def _read(run: Path, request: Request, device: torch.device) -> tuple[Trained, Sequence[Bits]]:
    """What the run made, with the request's search for its default. Then the bits that it may take, fewest first."""
    if (folder := find_folder(run)).kind == "adapters" and (folder.path / adapter_files.TUNING).exists():
        return _read_adapters(folder.path, request, device), [16]  # as the Hub's captioners are published
    checkpoint = read_checkpoint(folder)
    checkpoint.config = dataclasses.replace(checkpoint.config, search=request.search(checkpoint.config.search))
    return checkpoint, get_args(Bits)


def _read_adapters(folder: Path, request: Request, device: torch.device) -> Adapters:
    about = captioner.load(folder, device=device).about
    gc.collect()  # A large model must not lie in memory twice.
    return Adapters(
        safetensors.torch.load_file(folder / adapter_files.ADAPTER_WEIGHTS),
        json.loads((folder / adapter_files.ADAPTER_CONFIG).read_bytes()),
        dataclasses.replace(adapter_files.tuning_of(folder), search=request.search(about.search)),
        about,
        history=list(about.history),
    )


def _as_stored(trained: Trained, bits: Bits, device: torch.device) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        save(trained, Path(scratch), bits)
        return captioner.load(scratch, device=device)
