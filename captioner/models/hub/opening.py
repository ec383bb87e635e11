"""From a repo or a folder of transformers' files to a `Model`. No code of the repo's is ever run."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
import pydantic
import torch

from captioner.checkpoint.format import CONFIG, SCORES, Scores
from captioner.checkpoint.shipped import SMOLVLM, SMOLVLM_REPO, STARTERS
from captioner.encoders.siglip import working_dtype
from captioner.encoders.transformers_networks import pretrained, quietly, same_default_dtype, without_fetching
from captioner.models.about import About
from captioner.models.hub import adapters, maps, processors
from captioner.models.hub.families import FAMILIES, Family
from captioner.models.model import Model
from captioner.request import SearchOptions
from captioner.support import hub
from captioner.support.errors import CaptionerError, ModelError
from captioner.support.files import MAX_JSON_BYTES, read_at_most

ELSEWHERE = "To score its captions all the same, write them to a file and give that to `captioner-eval --results`."
_SETTINGS = "*config.json", *processors.FILES
_WEIGHTS = "model*.safetensors*", "pytorch_model*.bin*"  # Of the second, torch reads tensors alone.
# Masks and tables of positions, which older versions of transformers saved and which no training changes.
_CONSTANTS = re.compile(
    r"\.((attn|attention|crossattention)\.(masked_)?bias|position_ids|inv_freq|relative_position_index|_float_tensor)$"
)
_TOWERS = {"idefics3": "SigLIP", "siglip": "SigLIP", "clip": "CLIP", "git": "CLIP", "blip": "ViT", "vit": "ViT"}
_WORKING_ROOM = 1.15  # times its weights


class Foreign(ModelError):
    """Where one of our checkpoints was looked for, there is a model for transformers, or adapters for one."""

    def __init__(self, source: str, folder: Path) -> None:
        super().__init__(f"“{source}” is a model for transformers, and this needs one of captioner's own checkpoints.")
        self.source, self.folder = source, folder


def notice_foreign(source: str, folder: Path) -> None:
    keys = _settings(folder).keys()
    if "format_version" not in keys and (keys & {"model_type", "auto_map"} or adapters.has_adapters(folder)):
        raise Foreign(source, folder)


def about_smolvlm() -> About:
    """Known before it is downloaded."""
    file = STARTERS / SMOLVLM / SCORES
    return dataclasses.replace(
        _about(FAMILIES["idefics3"], SMOLVLM, "SigLIP", "The Cauldron, among other data"),
        description="SmolVLM-256M: a language model that reads a photo as 64 tokens, and answers a prompt",
        design="SmolVLM",
        year=2025,
        notes=("SmolVLM's own training held COCO photos, which may flatter its score.",),
        scores=pydantic.TypeAdapter(dict[str, Scores]).validate_json(file.read_bytes()),
    )


def fetch(source: str, folder: Path, device: torch.device, progress: Callable[[float], object]) -> Path:
    """Refuse what cannot be opened, from the config.json in `folder`. Then download the rest, if `source` is a repo."""
    with _unusable(source):
        _check_room(*_configure(folder), device)
    if not (repo := _repo(source)):
        return folder
    for weights in _WEIGHTS:
        if any(hub.download(repo, folder.name, (*_SETTINGS, weights), progress=progress).glob(weights)):
            break
    return folder


def fetch_adapters(source: str, folder: Path) -> None:
    """Download them, if `source` is a repo."""
    if repo := _repo(source):
        hub.download(repo, folder.name, (*adapters.FILES, *processors.FILES))
        if adapters.weights_of(folder) is None:
            hub.download(repo, folder.name, [adapters.TORCH_WEIGHTS])


def named_base(tuned: Foreign) -> str:
    """The model that adapters say they belong to. Empty if they name none."""
    with _unusable(tuned.source):
        return adapters.base_of(tuned.folder)


def is_repo(source: str) -> bool:
    return _repo(source) is not None


def check_same_processor(base: Foreign, tuned: Foreign) -> None:
    with _unusable(tuned.source), quietly():
        part = processors.changed_part(_configure(base.folder)[0], base.folder, tuned.folder)
    if part:
        raise ModelError(f"“{tuned.source}” has its own {part}, and further training would use its base model's.")


def open_captioner(source: str, folder: Path, device: torch.device, tuned: Foreign | None = None) -> Model:
    """With the `tuned` adapters merged into its weights."""
    from captioner.models.hub.model import from_family

    folder = fetch(source, folder, device, lambda share: None)
    with _unusable(source), quietly():
        kind, config = _configure(folder)
        network = _network(kind, config, folder, device)
        name = _repo(source) or str(folder.resolve())
        tower = (getattr(config, "vision_config", None) or config.encoder).model_type
        about = _about(kind, Path(name).name, _TOWERS.get(tower.split("_")[0], tower), "what its own model card says")
        about = about_smolvlm() if f"{name}@{folder.name}" == SMOLVLM_REPO else about
        revision = folder.name if _repo(source) else _fingerprint(folder)
    with _unusable(source if tuned is None else tuned.source), quietly():
        family = kind(network, *processors.open_processor(kind, folder, None if tuned is None else tuned.folder))
        if tuned is not None:
            adapters.merge(network, tuned.folder)
            about = adapters.about_tuned(about, Path(tuned.source.partition("@")[0]).name, tuned.folder)
            # Ours leave the vision tower alone, and so share its features. Those of others may not.
            revision += "" if (tuned.folder / adapters.TUNING).exists() else f"+{_fingerprint(tuned.folder)}"
        return from_family(family, about, name, revision)


def _network(kind: type[Family], config: Any, folder: Path, device: torch.device) -> Any:
    """transformers would drop a weight that has no place, and draw one that is missing at random."""
    import transformers

    options = {"config": config, "weights_only": True, "ignore_mismatched_sizes": True}  # It then reports those.
    network, report = pretrained(getattr(transformers, kind.network_class), folder, working_dtype(device), **options)
    if report["missing_keys"]:
        raise ModelError(f"its weights lack {min(report['missing_keys'])}, so it may be made for another task.")
    if unplaced := [key for key in report["unexpected_keys"] if not _CONSTANTS.search(key)]:
        raise ModelError(f"it has weights that fit no layer of a {kind.network_class}, such as {min(unplaced)}.")
    if report["mismatched_keys"]:
        key, stored, expected = min(report["mismatched_keys"])
        raise ModelError(f"its weight {key} is {list(stored)}, but its {CONFIG} calls for {list(expected)}.")
    return network.to(device)


def _repo(source: str) -> str | None:
    """Without its revision. None for a folder, and for a name whose files are in the package."""
    found = None if os.path.isdir(os.path.expanduser(source)) else hub.parse_repo_id(source)
    return found[0] if found else None


def _about(kind: type[Family], name: str, tower: str, data: str) -> About:
    way = "by cross-attention" if kind.crosses else "as tokens before its text"
    return About(
        *(name, f"A {kind.design} model for transformers, which reads the photo {way}", f"its own {tower}", data),
        search=SearchOptions(max_length=60 if kind.prompt else 30),
        design=kind.design,
        year=kind.year,
        lacks={"context": "This model has no single context. Each of its many heads reads the photo on its own."},
        prompt=kind.prompt,
        map_note=maps.NOTE,
        is_large=True,
    )


def _settings(folder: Path) -> dict[str, Any]:
    try:
        return pydantic.TypeAdapter(dict[str, Any]).validate_python(
            json.loads(read_at_most(folder / CONFIG, MAX_JSON_BYTES))
        )
    except (OSError, ValueError, RecursionError):
        return {}  # The checkpoint's reader will say what is wrong.


def _configure(folder: Path) -> tuple[type[Family], Any]:
    import transformers

    settings = _settings(folder)
    if settings.get("auto_map"):
        raise ModelError("it needs remote code, from its own repo, and captioner never runs any.")
    if (kind := FAMILIES.get(family := str(settings.get("model_type")))) is None:
        known = ", ".join(own.design for own in FAMILIES.values())
        raise ModelError(f"its family is “{family[:40]}”, and captioner opens only {known}.")
    if settings.get("quantization_config"):
        raise ModelError("its weights are quantised. Name the repo that they were made from.")
    return kind, getattr(transformers, kind.network_class).config_class.from_dict(without_fetching(settings))


def _check_room(kind: type[Family], config: Any, device: torch.device) -> None:
    import transformers

    with same_default_dtype(), torch.device("meta"), quietly():
        numbers = sum(weight.numel() for weight in getattr(transformers, kind.network_class)(config).parameters())
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if (needed := _WORKING_ROOM * numbers * working_dtype(device).itemsize) > free:
        raise ModelError(
            f"it is too large for the memory. Its {numbers / 1e9:.1f} billion weights need {needed / 1e9:.1f} GB, "
            f"and {free / 1e9:.1f} GB are free."
        )


def _fingerprint(folder: Path) -> str:
    """Cached features must not outlive a change of the files. Reading gigabytes for a hash would slow each start."""
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(folder.iterdir())]
    return hashlib.sha256(repr(files).encode()).hexdigest()


@contextlib.contextmanager
def _unusable(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers raises nearly every built-in type on files that it cannot use.
        if isinstance(error, CaptionerError) and not isinstance(error, ModelError):
            raise
        cause = str(error) if isinstance(error, ModelError) else _first_finding(error)
        raise ModelError(f"“{source}” cannot be opened: {cause} {ELSEWHERE}") from error


def _first_finding(error: Exception) -> str:
    """Its first line, or the one after a heading."""
    lines = (line.strip() for line in str(error).splitlines())
    return f"{next((line for line in lines if line and not line.endswith(':')), repr(error))[:300].rstrip('.')}."
