"""Each architecture in each precision: train, resume, take a self-critical step, and caption as the CPU does."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import functional as F

import captioner
from captioner.checkpoint.format import lexicon_files, load_checkpoint
from captioner.decoders import ARCHITECTURES
from captioner.encoders import Encoder, EncoderConfig, build_backbone
from captioner.language.lexicon import Lexicon, Name
from captioner.language.vocabulary import Vocabulary
from captioner.support.errors import CaptionerError
from captioner.support.files import write_together
from training.data import Example
from training.device_check import captioners, drawn
from training.devices import device_title, has_bf16
from training.loop.launch import train
from training.pace import measure_pace
from training.processes import start_accelerator
from training.recipes.catalogue import CATALOGUE
from training.recipes.named import RECIPES, adapter_recipe, make_recipe

_PHOTOS = 24
_LOSS_TOLERANCE = 0.05  # A GPU adds in no fixed order, so two runs drift apart.
_LOG_PROB_TOLERANCE = 0.1  # A GPU convolves in TF32, and may run SigLIP in bf16.
_COCO_WORDS = 9500
_ADAPTERS = "adapters"  # on a tiny SmolVLM


def device_check() -> None:
    """Print a line for each check, and raise if any failed."""
    device, failed = start_accelerator().device, 0
    logging.getLogger("training").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    precisions = ["fp32", "bf16"] if has_bf16(device) else ["fp32"]
    with tempfile.TemporaryDirectory() as scratch:
        bench = _Bench(Path(scratch), device)
        for architecture in (*ARCHITECTURES, _ADAPTERS):
            for precision in precisions:
                try:
                    outcome = f"ok: {', '.join(bench.check(architecture, precision))}"
                except Exception as error:  # The other checks still tell the user what does work.
                    outcome, failed = f"FAILED: {type(error).__name__}: {error}", failed + 1
                print(f"{architecture:<16}{precision}  {outcome}", flush=True)
    for recipe in ("baseline", "enhanced"):
        print(_speeds(recipe, device), flush=True)
    if failed:
        raise CaptionerError(f"{failed} checks failed on {device_title(device)}, with torch {torch.__version__}.")
    print(f"All checks passed on {device_title(device)}, with torch {torch.__version__}.")


class _Bench:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self._folder, self._device = folder.resolve(), device
        self._data = drawn.shapes_data(folder / "shapes", train=_PHOTOS, val=6)
        self._resnet, siglip = drawn.encoder_folder(folder / "resnet"), drawn.siglip_folder(self._folder / "siglip")
        self._captioner = captioners.save("idefics3", self._folder / "captioner")
        names = [Name(shape, f"{shape}s", "thing") for shape in drawn.SHAPES]
        lexicon = Lexicon(names, F.normalize(torch.randn(len(names), 32)), str(siglip), 1.0, 0.0)
        write_together({siglip / name: content for name, content in lexicon_files(lexicon).items()})
        self._naming = {"encoder": str(siglip), "lexicon": str(siglip), "name_share": 0.9}

    def check(self, architecture: str, precision: str) -> Iterator[str]:
        if architecture == _ADAPTERS:
            yield from self._check_adapters(precision)
            return
        recipe = next(
            name for name, entry in CATALOGUE.items() if entry.architecture == architecture and "starter" in name
        )
        settings: dict[str, Any] = {"encoder": str(self._resnet), "stride": 32, "select": "last", "average": 0}
        settings = (
            drawn.tiny_settings(recipe) | settings | {"precision": precision, "warmup_steps": 0, "batch_photos": 4}
        )
        settings |= self._naming if ARCHITECTURES[architecture].places_names else {}
        unbroken, resumed, rewarded = (self._folder / f"{architecture}-{precision}-{at}" for at in range(3))

        losses = self._train(recipe, settings | {"epochs": 3}, unbroken)
        self._train(recipe, settings | {"epochs": 1}, resumed)
        yield from _learned_and_resumed(losses, self._train(recipe, settings | {"epochs": 3}, resumed)[-1])

        for source in ("beam", "sample"):
            self._self_critical(unbroken, rewarded, {"precision": precision, "self_critical": source})
        yield "self-critical"
        yield self._against_cpu(unbroken)

    def _check_adapters(self, precision: str) -> Iterator[str]:
        base = captioner.load(self._captioner, device=self._device)
        settings = {"precision": precision, "learning_rate": 1e-2, "batch_photos": 4, "search.max_length": 8}
        unbroken, resumed = (self._folder / f"{_ADAPTERS}-{precision}-{at}" for at in range(2))
        for out, epochs in ((unbroken, 3), (resumed, 1), (resumed, 3)):
            recipe = adapter_recipe(base, settings | {"epochs": epochs, "select": "last"})
            train(recipe, self._data, out, cache=self._folder / "cache", init=self._captioner)
        losses, again = ([epoch["loss"] for epoch in captioner.load(out).about.history] for out in (unbroken, resumed))
        yield from _learned_and_resumed(losses, again[-1])
        yield self._against_cpu(unbroken)

    def _train(self, recipe: str, settings: dict[str, Any], out: Path, init: Path | None = None) -> list[float]:
        made = make_recipe(recipe, settings, None if init is None else load_checkpoint(init))
        train(made, self._data, out, cache=self._folder / "cache", init=init)
        return [epoch["loss"] for epoch in load_checkpoint(out).history]

    def _self_critical(self, init: Path, out: Path, settings: dict[str, Any]) -> None:
        self._train(
            "self-critical", settings | {"epochs": 1, "batch_photos": _PHOTOS, "learning_rate": 1e-3}, out, init
        )
        before, after = (dict(load_checkpoint(run).decoder.named_parameters()) for run in (init, out))
        still = [name for name, weight in before.items() if weight.ndim > 1 and weight.equal(after[name])]
        _expect(not still, f"a self-critical step left {len(still)} weights as they were, such as {still[:1]}")
        shutil.rmtree(out)

    def _against_cpu(self, run: Path) -> str:
        """Where two captions all but tie, the devices may choose differently. Each must rate the other's alike."""
        here, cpu = (captioner.load(run, device=device) for device in (self._device, "cpu"))
        photos, same = sorted(self._data.glob("images/val-*")), 0
        for photo in photos:
            ours, theirs = here.caption(photo), cpu.caption(photo)
            gap = abs(here.score(photo, theirs).log_prob - cpu.score(photo, theirs).log_prob)
            _expect(gap < _LOG_PROB_TOLERANCE, f"the log-probability of “{theirs}” is {gap:.2f} off the CPU's")
            same += ours.text == theirs.text
        _expect(2 * same > len(photos), f"only {same} of {len(photos)} captions are the CPU's")
        return f"{same} of {len(photos)} captions are the CPU's"


def _learned_and_resumed(losses: list[float], resumed: float) -> Iterator[str]:
    _expect(losses[-1] < losses[0], f"the loss went from {losses[0]:.2f} to {losses[-1]:.2f}")
    yield f"loss {losses[0]:.2f} to {losses[-1]:.2f}"
    gap = abs(resumed / losses[-1] - 1)
    _expect(gap < _LOSS_TOLERANCE, f"resumed, it ends at {resumed:.3f}, not {losses[-1]:.3f}")
    yield f"resumed to within {gap:.1%}" if gap else "resumed exactly"


def _speeds(name: str, device: torch.device) -> str:
    recipe = RECIPES[name]
    network = recipe.encoder.removeprefix("timm/").partition(".")[0]
    config = EncoderConfig(network, stride=recipe.stride)
    encoder = Encoder(config, build_backbone(network, recipe.stride).to(device))
    vocabulary = Vocabulary([f"w{at}" for at in range(_COCO_WORDS)])
    captions = tuple(" ".join(vocabulary.words[:length]) for length in range(8, 13))
    pace = measure_pace(recipe, encoder, vocabulary, [Example(0, Path(), captions)] * recipe.batch_photos)
    return (
        f"{name}: {network} encodes {1 / pace.photo_seconds:,.1f} photos a second, and the decoder trains on "
        f"{len(captions) * recipe.batch_photos / pace.step_seconds:,.0f} captions a second."
    )


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise CaptionerError(otherwise)
