"""From a repo or a folder of transformers' files to a `Model`. No code of the repo's is ever run."""

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import torch

from captioner.checkpoint.adapter_files import TUNING
from captioner.checkpoint.folders import ModelFolder, fetch_network, fetch_processor
from captioner.checkpoint.format import CONFIG
from captioner.checkpoint.links import Link
from captioner.checkpoint.shipped import OFFERED
from captioner.checkpoint.transformers_files import read_settings, unusable
from captioner.encoders.siglip import working_dtype
from captioner.encoders.transformers_networks import count_weights, plain_settings, pretrained, quietly
from captioner.models.about import NO_TOKENS, About, View
from captioner.models.hub import adapters, maps, processors
from captioner.models.hub.family import Family
from captioner.models.hub.older import OLDER
from captioner.models.hub.prompted import Prompted
from captioner.models.model import Model
from captioner.request import SearchOptions
from captioner.support.errors import ModelError

# Masks and tables of positions, which older versions of transformers saved and which no training changes.
_CONSTANTS = re.compile(
    r"\.((attn|attention|crossattention)\.(masked_)?bias|position_ids|inv_freq|relative_position_index|_float_tensor)$"
)
_TOWERS = {"siglip": "SigLIP", "clip": "CLIP", "git": "CLIP", "blip": "ViT", "vit": "ViT"}
_WORKING_ROOM = 1.15  # times its weights


def about_link(link: Link) -> About:
    """Known before the model is downloaded."""
    about = _about(OLDER.get(link.family, Prompted), link.family, link.name, link.encoder, link.data)
    design, year = OFFERED.designs.get(link.name, (about.design, about.year))
    return dataclasses.replace(
        about, description=link.description, design=design, year=year, notes=link.notes, scores=link.scores
    )


def about_captioner(folder: ModelFolder) -> About:
    """From the link that stands for it, or else from its config.json."""
    if folder.link is not None:
        return about_link(folder.link)
    with unusable(folder.source), quietly():
        kind, config = _configure(folder.path)
    tower = getattr(getattr(config, "vision_config", None) or getattr(config, "encoder", None), "model_type", "")
    label = _TOWERS.get(tower.split("_")[0], "vision tower")
    design = re.sub(r"(?<=\d)_(?=\d)", ".", type(config).__name__.removesuffix("Config")).replace("_", "-")
    return _about(kind, design, Path(_full_name(folder)).name, label, "what its own model card says")


def fetch(
    folder: ModelFolder, device: torch.device, progress: Callable[[float], object], tuned: ModelFolder | None = None
) -> tuple[Any, Any]:
    """Refuse all that its small files can tell, and then download the weights. Return its processor and tokenizer."""
    with unusable(folder.source):
        kind, config = _configure(folder.path)
        _check_room(config, device)
    fetch_processor(folder)
    with unusable((tuned or folder).source), quietly():
        processor, tokenizer = processors.open_processor(kind, folder.path, None if tuned is None else tuned.path)
        kind.check_processor(processor, config)
    fetch_network(folder, progress)
    return processor, tokenizer


def check_same_processor(base: ModelFolder, tuned: ModelFolder) -> None:
    with unusable(tuned.source), quietly():
        part = processors.changed_part(_configure(base.path)[0], base.path, tuned.path)
    if part:
        raise ModelError(f"“{tuned.source}” has its own {part}, and further training would use its base model's.")


def open_captioner(folder: ModelFolder, device: torch.device, tuned: ModelFolder | None = None) -> Model:
    """With the `tuned` adapters merged into its weights."""
    from captioner.models.hub.model import from_family  # It imports transformers, which a checkpoint may not need.

    processor, tokenizer = fetch(folder, device, lambda share: None, tuned)
    about = about_captioner(folder)
    with unusable(folder.source), quietly():
        kind, config = _configure(folder.path)
        network = _network(config, folder.path, device)
        revision = folder.path.name if folder.repo else _fingerprint(folder.path)
    with unusable((tuned or folder).source), quietly():
        if tuned is not None:
            adapters.merge(network, tuned.path)
            about = adapters.about_tuned(about, tuned)
            # Ours leave the vision tower alone, and so share its features. Those of others may not.
            revision += "" if (tuned.path / TUNING).exists() else f"+{_fingerprint(tuned.path)}"
        return from_family(kind(network, processor, tokenizer), about, _full_name(folder), revision)


def _network(config: Any, folder: Path, device: torch.device) -> Any:
    """transformers would drop a weight that has no place, and draw one that is missing at random."""
    options = {"config": config, "weights_only": True, "ignore_mismatched_sizes": True}  # It then reports those.
    network, report = pretrained(_network_class(config), folder, working_dtype(device), **options)
    if report["missing_keys"]:
        raise ModelError(f"its weights lack {min(report['missing_keys'])}, so it may be made for another task.")
    if unplaced := [key for key in report["unexpected_keys"] if not _CONSTANTS.search(key)]:
        raise ModelError(f"it has weights that fit no layer of a {type(network).__name__}, such as {min(unplaced)}.")
    if report["mismatched_keys"]:
        key, stored, expected = min(report["mismatched_keys"])
        raise ModelError(f"its weight {key} is {list(stored)}, but its {CONFIG} calls for {list(expected)}.")
    return network.to(device)


def _full_name(folder: ModelFolder) -> str:
    return folder.repo or str(folder.path.resolve())


def _about(kind: type[Family], design: str, name: str, tower: str, data: str) -> About:
    design, way = kind.design or design, "by cross-attention" if kind.crosses else "as tokens before its text"
    lacks: dict[View, str] = {"cell words": NO_TOKENS} if kind.crosses else {}
    lacks["context"] = "This model has no single context. Each of its many heads reads the photo on its own."
    return About(
        *(name, f"A {design} model for transformers, which reads the photo {way}", f"its own {tower}", data),
        search=SearchOptions(max_length=60 if kind.default_prompt else 30),
        design=design,
        year=kind.year,
        lacks=lacks,
        prompt=kind.default_prompt,
        map_note=maps.NOTE,
        is_large=True,
    )


def _configure(folder: Path) -> tuple[type[Family], Any]:
    """A repo can choose among transformers' own classes, and name no other code."""
    from transformers import CONFIG_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    settings = read_settings(folder)
    model_type = str(settings.get("model_type"))
    if settings.get("auto_map"):
        raise ModelError("it needs remote code, from its own repo, and captioner never runs any.")
    if model_type not in CONFIG_MAPPING:
        raise ModelError(f"its family is “{model_type[:40]}”, which this version of transformers does not know.")
    if CONFIG_MAPPING[model_type] not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ModelError(f"its family is “{model_type}”, which writes no text about a photo.")
    if settings.get("quantization_config"):
        raise ModelError("its weights are quantised. Name the repo that they were made from.")
    config = CONFIG_MAPPING[model_type].from_dict(plain_settings(settings))
    takes_tokens = "mm_encoder_outputs" in inspect.signature(_network_class(config).forward).parameters
    if model_type not in OLDER and (
        not takes_tokens or config.get_text_config().is_encoder_decoder or config.is_encoder_decoder
    ):
        raise ModelError(
            f"its family is “{model_type}”, to which transformers cannot hand a photo as tokens in its prompt."
        )
    return OLDER.get(model_type, Prompted), config


def _network_class(config: Any) -> Any:
    """As `AutoModelForImageTextToText` chooses it."""
    from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

    return MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]


def _check_room(config: Any, device: torch.device) -> None:
    with quietly():
        numbers = count_weights(_network_class(config), config)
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
