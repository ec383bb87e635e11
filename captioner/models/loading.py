"""From a model's name, folder or Hub repo id to a `Model`."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from captioner.checkpoint.format import CONFIG, FILES, Checkpoint, check_format, load_checkpoint
from captioner.checkpoint.shipped import LARGE, SMOLVLM, SMOLVLM_REPO, STARTERS, TUNED, VARIABLES, starter_names
from captioner.encoders import fetch_encoder, load_encoder, siglip
from captioner.models.about import About
from captioner.models.building import from_checkpoint
from captioner.models.ensemble import ensemble_of
from captioner.models.hub.adapters import ADAPTER_CONFIG, about_tuned, has_adapters
from captioner.models.hub.opening import (
    ELSEWHERE,
    Foreign,
    about_smolvlm,
    check_same_processor,
    fetch,
    fetch_adapters,
    is_repo,
    named_base,
    notice_foreign,
    open_captioner,
)
from captioner.models.model import Model
from captioner.support import hub
from captioner.support.errors import ModelError, OptionError

Source = str | os.PathLike[str]
_NAME_THE_BASE = "Say where the base model is with --base, or with captioner.load(adapters, base=FOLDER_OR_REPO)."


def load(
    model: Source | Sequence[Source] = "enhanced", *, base: Source | None = None, device: str | torch.device = "cpu"
) -> Model:
    """Load a model by name, from a checkpoint folder, or from the Hub as "owner/repo[@revision]".

    A folder or a repo may also hold a captioner for transformers, of a family in `models.hub.families`,
    or LoRA adapters for one. `base` then takes the place of the model that their adapter_config.json names.
    A list of them, or several joined by "+", gives their ensemble.

    CAPTIONER_BASELINE and CAPTIONER_ENHANCED point those two names at a folder or a repo. If that one fails,
    so does this call: no other model takes its place.
    """
    check_device(device)
    if _names_ensemble(model):
        model = str(model).split("+")
    if isinstance(model, list | tuple) and model:
        members = [load(member, base=base, device=device) for member in model]
        return members[0] if len(members) == 1 else ensemble_of(members)
    with _configured(model) as source:  # type: ignore[arg-type]
        try:
            checkpoint = _find(source)
        except Foreign as found:
            whole = _base_of(found, base)
            return open_captioner(whole.source, whole.folder, check_device(device), None if whole is found else found)
        except ModelError as error:
            if isinstance(error.__cause__, GatedRepoError):
                raise ModelError(f"{error} {ELSEWHERE}") from error
            raise
        _refuse_base(source, base)
        return from_checkpoint(checkpoint, load_encoder(checkpoint.config.encoder, device, checkpoint.tuned_encoder))


def bases_for(models: Sequence[str], base: Source | None) -> dict[str, Source]:
    """For a command with several models and one --base, which goes to those that are somebody's own adapters."""
    if base is None:
        return {}
    found = {model: find_foreign(model) for model in models if model not in LARGE and not _names_ensemble(model)}
    if not (tuned := [model for model, foreign in found.items() if foreign and has_adapters(foreign.folder)]):
        raise OptionError("--base goes with LoRA adapters, and none of the models is.", option="base")
    return dict.fromkeys(tuned, base)


def load_base(tuned: Foreign, *, base: Source | None = None, device: str | torch.device = "cpu") -> Model:
    """The model that adapters belong to, without them, so that they can be attached and learn further."""
    whole = _base_of(tuned, base)
    model = open_captioner(whole.source, whole.folder, check_device(device))
    check_same_processor(whole, tuned)
    return model


def check_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise OptionError(f"The device “{device}” is not available: {str(error).splitlines()[0]}") from error


def describe(model: Source) -> About:
    """What `load` would find, without building it."""
    if model == TUNED:
        return about_tuned(about_smolvlm(), TUNED, STARTERS / TUNED)
    return about_smolvlm() if model == SMOLVLM else About.of(load_checkpoint_of(model))


def fetch_captioner(name: str, progress: Callable[[str, float], object]) -> None:
    """Download all that one of the `LARGE` models needs. `progress` is told of what, and the share done."""
    if found := find_foreign(name):
        base = _base_of(found)
        fetch(base.source, base.folder, torch.device("cpu"), functools.partial(progress, name))
    if describe(name).names_things:
        fetch_encoder(siglip.BASE, functools.partial(progress, f"SigLIP for {name}"))


def find_foreign(model: Source) -> Foreign | None:
    """None for one of our own checkpoints."""
    with _configured(model) as source:
        try:
            checkpoint_folder(source)
        except Foreign as found:
            return found
    return None


def _base_of(found: Foreign, given: Source | None = None) -> Foreign:
    """The model that adapters belong to, once they are downloaded. A whole model is its own."""
    if not has_adapters(found.folder):
        _refuse_base(found.source, given)
        return found
    named = named_base(found)
    try:
        base = _whole_model(given) if given is not None else _named_model(named, found)
    except ModelError as error:
        origin = f"Its {ADAPTER_CONFIG} names “{named}”. " if given is None and named else ""
        advice = f" {_NAME_THE_BASE}" if given is None else ""
        cause = f"whose base model cannot be had. {origin}{error}{advice}"
        raise ModelError(f"“{found.source}” holds adapters, {cause}") from error
    fetch_adapters(found.source, found.folder)
    return base


def _named_model(name: str, tuned: Foreign) -> Foreign:
    if not name:
        raise ModelError(f"Its {ADAPTER_CONFIG} names none.")
    if is_repo(tuned.source) and not is_repo(name):
        raise ModelError("That would be a folder of this computer, which a Hub repo may not name.")
    return _whole_model(name)


def _whole_model(name: Source) -> Foreign:
    if (found := find_foreign(name)) is None or has_adapters(found.folder):
        raise ModelError(f"“{name}” is no whole model for transformers.")
    return found


def _refuse_base(model: Source, base: Source | None) -> None:
    if base is not None:
        raise OptionError(f"A base model goes with LoRA adapters, and “{model}” is a whole model.", option="base")


def _refuse_trainer_run(folder: Path) -> None:
    """transformers' Trainer saves into numbered folders, and the last of them need not be the best."""
    steps = [int(step) for inner in folder.glob("checkpoint-*") if (step := inner.name.partition("-")[2]).isdecimal()]
    if steps and not (folder / CONFIG).exists():
        latest = folder / f"checkpoint-{max(steps)}"
        raise ModelError(f"“{folder}” holds a training run's checkpoints. Name one, such as the latest, “{latest}”.")


def load_checkpoint_of(model: str | os.PathLike[str]) -> Checkpoint:
    """What `load` would find, without building its encoder."""
    with _configured(model) as source:
        return _find(source)


def _names_ensemble(model: object) -> bool:
    return isinstance(model, str) and "+" in model.strip("+") and not os.path.exists(os.path.expanduser(model))


@contextlib.contextmanager
def _configured(model: str | os.PathLike[str]) -> Iterator[str | os.PathLike[str]]:
    """The model, or what its variable points to. An error in the block then names the variable."""
    variable = VARIABLES.get(model, "") if isinstance(model, str) else ""
    configured = os.environ.get(variable, "").strip()
    try:
        yield configured or model
    except ModelError as error:
        if configured:
            raise ModelError(f"{variable} is set to “{configured}”, which failed to load. {error}") from error
        raise


def _find(model: str | os.PathLike[str]) -> Checkpoint:
    folder = checkpoint_folder(model)
    if model in starter_names() or os.path.isdir(os.path.expanduser(model)):
        return load_checkpoint(folder)
    checkpoint = load_checkpoint(folder, str(model))
    if checkpoint.config.encoder.is_folder:
        raise ModelError(f"“{model}” names a folder of this computer as its encoder, which a Hub repo may not.")
    return checkpoint


def checkpoint_folder(model: str | os.PathLike[str]) -> Path:
    """A repo is downloaded for it."""
    if not isinstance(model, str | os.PathLike) or model == "":
        raise ModelError(f"A model is a name, a folder or a Hub repo id, not {model!r}.")
    if model in starter_names():
        return STARTERS / model
    if model == TUNED:
        raise Foreign(TUNED, STARTERS / TUNED)
    model = SMOLVLM_REPO if model == SMOLVLM else model
    path = os.path.expanduser(model)
    if os.path.isdir(path):
        notice_foreign(str(model), Path(path))
        _refuse_trainer_run(Path(path))
        return Path(path)
    if os.path.exists(path):
        raise ModelError(f"“{model}” is a file. Give the checkpoint's folder.")
    if _names_ensemble(model):
        raise ModelError(f"“{model}” is an ensemble, which has no checkpoint of its own. Name one of its models.")
    if isinstance(model, str) and (repo := hub.parse_repo_id(model)):

        def check(folder: Path) -> None:
            notice_foreign(str(model), folder)
            check_format(folder, str(model))

        try:
            return hub.download(*repo, FILES, check)
        except ModelError as error:
            if isinstance(error, Foreign) or isinstance(error.__cause__, GatedRepoError):
                raise
            # "runs/mine" may well have been meant as a folder.
            if os.path.isdir(os.path.dirname(path)) or isinstance(error.__cause__, RepositoryNotFoundError):
                raise ModelError(f"There is no folder “{model}”. {error}") from error
            raise
    names = ", ".join([*starter_names(), *LARGE])
    raise ModelError(f"“{model}” is no folder, no Hub repo id (owner/repo) and none of the models {names}.")
