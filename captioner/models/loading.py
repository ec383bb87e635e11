"""From a model's name, folder or Hub repo id to a `Model`: find the folder, read its kind, and build it."""

import functools
from collections.abc import Callable, Sequence

import torch

from captioner.checkpoint.folders import (
    ModelFolder,
    Source,
    fetch_adapters,
    find_base,
    find_folder,
    find_link,
    named_base,
    names_ensemble,
    read_checkpoint,
    using_folder,
)
from captioner.checkpoint.format import Checkpoint
from captioner.checkpoint.labels import encoder_title
from captioner.checkpoint.shipped import VARIABLES, shipped_names
from captioner.encoders import fetch_encoder, load_encoder, siglip
from captioner.models.about import About
from captioner.models.building import from_checkpoint
from captioner.models.ensemble import ensemble_of
from captioner.models.hub.adapters import about_tuned
from captioner.models.hub.opening import about_captioner, about_link, check_same_processor, fetch, open_captioner
from captioner.models.model import Model
from captioner.support.errors import OptionError


def load(
    model: Source | Sequence[Source] = "enhanced",
    *,
    base: Source | None = None,
    device: str | torch.device = "cpu",
    decoder: type[torch.nn.Module] | None = None,
) -> Model:
    """Load a model by name, from a checkpoint folder, or from the Hub as "owner/repo[@revision]".

    A folder or a repo may also hold a captioner for transformers, or LoRA adapters for one.
    `base` then takes the place of the model that their adapter_config.json names.
    A list of them, or several joined by "+", gives their ensemble. A model of `lab.train` needs its class, `decoder`.

    CAPTIONER_BASELINE and CAPTIONER_ENHANCED point those two names at a folder or a repo. If that one fails,
    so does this call: no other model takes its place.
    """
    torch_device = check_device(device)
    if names_ensemble(model):
        model = str(model).split("+")
    if isinstance(model, list | tuple) and model:
        members = [load(member, base=base, device=device, decoder=decoder) for member in model]
        return members[0] if len(members) == 1 else ensemble_of(members)
    with using_folder(model) as folder:  # type: ignore[arg-type]
        whole = _whole_model(folder, base)
        if folder.kind != "checkpoint" and decoder is None:
            return open_captioner(whole, torch_device, folder if folder.kind == "adapters" else None)
        checkpoint = read_checkpoint(folder, decoder)
        return from_checkpoint(checkpoint, load_encoder(checkpoint.config.encoder, device, checkpoint.tuned_encoder))


def load_base(folder: ModelFolder, device: torch.device, base: Source | None = None) -> Model:
    """A Hub captioner on which adapters are to learn. If the folder holds some, it is their model without them."""
    whole = _whole_model(folder, base)
    model = open_captioner(whole, device)
    if folder.kind == "adapters":
        check_same_processor(whole, folder)
    return model


def load_checkpoint_of(model: Source) -> Checkpoint:
    """What `load` would find, without building its encoder."""
    with using_folder(model) as folder:
        return read_checkpoint(folder)


def describe(model: Source) -> About:
    """What `load` would find, without building it. A shipped model needs no network for that."""
    if link := find_link(model):
        return about_link(link)
    with using_folder(model) as folder:
        if folder.kind == "checkpoint":
            return About.of(read_checkpoint(folder))
        if folder.kind == "transformers":
            return about_captioner(folder)
        fetch_adapters(folder)
        link = find_link(named_base(folder))
        return about_tuned(about_link(link) if link else about_captioner(find_base(folder)), folder)


def fetch_model(model: Source, progress: Callable[[str, float], object]) -> None:
    """Download all that the model needs. `progress` is told each network's title, and the share done."""

    def report(network: str) -> Callable[[float], object]:
        return functools.partial(progress, encoder_title(network))

    with using_folder(model) as folder:
        if folder.kind == "checkpoint":
            encoder = read_checkpoint(folder).config.encoder
            return fetch_encoder(encoder, report(encoder.name))
        whole = _whole_model(folder)
        fetch(
            whole,
            torch.device("cpu"),
            report(whole.repo or whole.source),
            folder if folder.kind == "adapters" else None,
        )
        names_things = folder.kind == "adapters" and about_tuned(about_captioner(whole), folder).names_things
    if names_things:
        fetch_encoder(siglip.BASE, report(siglip.BASE.name))


def bases_for(models: Sequence[str], base: Source | None) -> dict[str, Source]:
    """For a command with several models and one --base, which goes to those that are somebody's own adapters."""
    if base is None:
        return {}
    fixed = set(shipped_names()) - VARIABLES.keys()
    singles = [model for model in models if model not in fixed and not names_ensemble(model)]
    if not (tuned := [model for model in singles if find_folder(model).kind == "adapters"]):
        raise OptionError("--base goes with LoRA adapters, and none of the models is.", option="base")
    return dict.fromkeys(tuned, base)


def check_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise OptionError(f"The device “{device}” is not available: {str(error).splitlines()[0]}") from error


def _whole_model(folder: ModelFolder, base: Source | None = None) -> ModelFolder:
    """The folder itself, or that of the model to which its adapters belong. They are downloaded once that is found."""
    if folder.kind == "adapters":
        whole = find_base(folder, base)
        fetch_adapters(folder)
        return whole
    if base is not None:
        message = f"A base model goes with LoRA adapters, and “{folder.source}” is a whole model."
        raise OptionError(message, option="base")
    return folder
