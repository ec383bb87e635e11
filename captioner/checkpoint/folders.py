"""From a model's name, path or Hub repo id to its folder, and to the kind of model that is in it."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from torch import nn

from captioner.checkpoint import adapter_files
from captioner.checkpoint.adapter_files import ADAPTER_CONFIG
from captioner.checkpoint.format import CONFIG, FILES, Checkpoint, check_format, load_checkpoint
from captioner.checkpoint.links import LINK, Link, read_link, shipped_link
from captioner.checkpoint.shipped import STARTERS, VARIABLES, shipped_names
from captioner.checkpoint.transformers_files import ELSEWHERE, PROCESSOR_FILES, read_settings, unusable
from captioner.support import hub
from captioner.support.errors import ModelError

Source = str | os.PathLike[str]
Kind = Literal["checkpoint", "transformers", "adapters"]
_SETTINGS = "*config.json", *PROCESSOR_FILES
_WEIGHTS = "model*.safetensors*", "pytorch_model*.bin*"  # Of the second, torch reads tensors alone.
_NAME_THE_BASE = "Say where the base model is with --base, or with captioner.load(adapters, base=FOLDER_OR_REPO)."


@dataclasses.dataclass(frozen=True)
class ModelFolder:
    """Of a repo, a checkpoint is here whole. The other kinds have only their config, until they are fetched."""

    source: str  # as messages call it
    path: Path  # A repo's is in the Hub's cache, and is named after its commit.
    kind: Kind
    repo: str | None = None  # without its revision
    link: Link | None = None  # the one that stands for this repo

    def require_checkpoint(self) -> None:
        if self.kind != "checkpoint":
            raise ModelError(
                f"“{self.source}” is a model for transformers, and this needs one of captioner's own checkpoints."
            )


def find_folder(model: Source) -> ModelFolder:
    with using_folder(model) as folder:
        return folder


@contextlib.contextmanager
def using_folder(model: Source) -> Iterator[ModelFolder]:
    """The model's folder, or the one that its variable points to. An error in the block then names the variable."""
    variable = VARIABLES.get(model, "") if isinstance(model, str) else ""
    configured = os.environ.get(variable, "").strip()
    try:
        yield _locate(configured or model)
    except ModelError as error:
        if configured:
            raise ModelError(f"{variable} is set to “{configured}”, which failed to load. {error}") from error
        raise


def find_link(model: Source) -> Link | None:
    """The link that is the model's folder, or that stands for its repo. This needs no network."""
    if (path := _local_path(model)) is None:
        return shipped_link(str(model))
    return read_link(path) if _is_link(path) else None


def names_ensemble(model: object) -> bool:
    return isinstance(model, str) and "+" in model.strip("+") and not os.path.exists(os.path.expanduser(model))


def read_checkpoint(folder: ModelFolder, module: type[nn.Module] | None = None) -> Checkpoint:
    folder.require_checkpoint()
    if folder.repo is None:
        return load_checkpoint(folder.path, module=module)
    checkpoint = load_checkpoint(folder.path, folder.source, module)
    if checkpoint.config.encoder.is_folder:
        raise ModelError(f"“{folder.source}” names a folder of this computer as its encoder, which a Hub repo may not.")
    return checkpoint


def named_base(adapters: ModelFolder) -> str:
    """The model that adapters say they belong to. Empty if they name none."""
    with unusable(adapters.source):
        return adapter_files.base_of(adapters.path)


def find_base(adapters: ModelFolder, given: Source | None = None) -> ModelFolder:
    """The model that they belong to. `given` takes the place of the one that they name."""
    named = named_base(adapters)
    try:
        if given is None:
            _check_named_base(named, adapters)
        if (base := find_folder(source := named if given is None else given)).kind != "transformers":
            raise ModelError(f"“{source}” is no whole model for transformers.")
    except ModelError as error:
        origin = f"Its {ADAPTER_CONFIG} names “{named}”. " if given is None and named else ""
        advice = f" {_NAME_THE_BASE}" if given is None else ""
        cause = f"whose base model cannot be had. {origin}{error}{advice}"
        raise ModelError(f"“{adapters.source}” holds adapters, {cause}") from error
    return base


def fetch_adapters(adapters: ModelFolder) -> None:
    """Download them, if they are a repo."""
    if adapters.repo is not None:
        hub.download(adapters.repo, adapters.path.name, (*adapter_files.FILES, *PROCESSOR_FILES))
        if adapter_files.weights_of(adapters.path) is None:
            hub.download(adapters.repo, adapters.path.name, [adapter_files.TORCH_WEIGHTS])


def fetch_processor(folder: ModelFolder) -> None:
    """Download all of a model for transformers but its weights, if it is a repo."""
    if folder.repo is not None:
        hub.download(folder.repo, folder.path.name, _SETTINGS)


def fetch_network(folder: ModelFolder, progress: Callable[[float], object]) -> None:
    """Download a model for transformers, if it is a repo. `progress` is told the share done."""
    if folder.repo is not None:
        for weights in _WEIGHTS:
            if any(hub.download(folder.repo, folder.path.name, (*_SETTINGS, weights), progress).glob(weights)):
                break


def _locate(model: Source) -> ModelFolder:
    if not isinstance(model, str | os.PathLike) or model == "":
        raise ModelError(f"A model is a name, a folder or a Hub repo id, not {model!r}.")
    if (path := _local_path(model)) is not None:
        if _is_link(path):
            link = read_link(path)
            return dataclasses.replace(_download(link.source, link.repo, link.revision), link=link)
        if (kind := _kind_of(path)) == "checkpoint":
            _refuse_trainer_run(path)
        return ModelFolder(str(model), path, kind)
    if os.path.exists(os.path.expanduser(model)):
        raise ModelError(f"“{model}” is a file. Give the checkpoint's folder.")
    if names_ensemble(model):
        raise ModelError(f"“{model}” is an ensemble, which has no checkpoint of its own. Name one of its models.")
    if isinstance(model, str) and (repo := hub.parse_repo_id(model)):
        return _download(model, *repo)
    names = ", ".join(shipped_names())
    raise ModelError(f"“{model}” is no folder, no Hub repo id (owner/repo) and none of the models {names}.")


def _local_path(model: Source) -> Path | None:
    if model in shipped_names():
        return STARTERS / model
    return Path(path) if os.path.isdir(path := os.path.expanduser(model)) else None


def _is_link(path: Path) -> bool:
    return (path / LINK).exists() and not any((path / name).exists() for name in (CONFIG, ADAPTER_CONFIG))


def _kind_of(path: Path) -> Kind:
    """A folder of no kind counts as a checkpoint, whose reader then says what it lacks."""
    keys = read_settings(path).keys()
    if "format_version" in keys:
        return "checkpoint"
    if (path / ADAPTER_CONFIG).exists():
        return "adapters"
    return "transformers" if keys & {"model_type", "auto_map"} else "checkpoint"


def _download(source: str, repo: str, revision: str | None) -> ModelFolder:
    def files(path: Path) -> Sequence[str]:
        if _kind_of(path) != "checkpoint":
            return ()
        check_format(path, source)
        return FILES

    try:
        path = hub.download(repo, revision, files)
    except ModelError as error:
        if isinstance(error.__cause__, GatedRepoError):
            raise ModelError(f"{error} {ELSEWHERE}") from error
        # "runs/mine" may well have been meant as a folder.
        if os.path.isdir(os.path.dirname(source)) or isinstance(error.__cause__, RepositoryNotFoundError):
            raise ModelError(f"There is no folder “{source}”. {error}") from error
        raise
    return ModelFolder(source, path, _kind_of(path), repo, shipped_link(f"{repo}@{path.name}"))


def _check_named_base(named: str, adapters: ModelFolder) -> None:
    if not named:
        raise ModelError(f"Its {ADAPTER_CONFIG} names none.")
    if adapters.repo is not None and (_local_path(named) or not hub.parse_repo_id(named)):
        raise ModelError("That would be a folder of this computer, which a Hub repo may not name.")


def _refuse_trainer_run(path: Path) -> None:
    """transformers' Trainer saves into numbered folders, and the last of them need not be the best."""
    steps = [int(step) for inner in path.glob("checkpoint-*") if (step := inner.name.partition("-")[2]).isdecimal()]
    if steps and not (path / CONFIG).exists():
        latest = path / f"checkpoint-{max(steps)}"
        raise ModelError(f"“{path}” holds a training run's checkpoints. Name one, such as the latest, “{latest}”.")
