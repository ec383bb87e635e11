"""How a Hub captioner reads photos and text: its image processor, its tokenizer and its chat template."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from captioner.checkpoint.format import CONFIG
from captioner.checkpoint.tensors import MAX_BINARY_BYTES
from captioner.checkpoint.transformers_files import (
    IMAGES,
    PROCESSOR,
    PROCESSOR_FILES,
    TEMPLATES,
    TOKENIZER,
    TOKENS,
    VOCABULARIES,
)
from captioner.models.hub.family import Family
from captioner.models.hub.prompted import Prompted
from captioner.support.errors import ModelError
from captioner.support.files import MAX_JSON_BYTES, json_bytes, read_at_most


def open_processor(kind: type[Family], folder: Path, adapters: Path | None = None) -> tuple[Any, Any]:
    """The processor and its tokenizer. Whichever part the `adapters` were saved with takes the place of the model's."""
    if adapters is None or not _present(adapters, PROCESSOR_FILES):
        return _open(kind, folder)
    with tempfile.TemporaryDirectory() as scratch:
        _combine(folder, adapters, Path(scratch))
        processor, tokenizer = _open(kind, Path(scratch))
    if issubclass(kind, Prompted):
        processor.chat_template = _template(folder, adapters)
    return processor, tokenizer


def changed_part(kind: type[Family], folder: Path, adapters: Path) -> str | None:
    """The name of a part that the adapters have otherwise than the model in `folder`."""

    def parts(processor: Any, tokenizer: Any) -> dict[str, Any]:
        return {
            "chat template": getattr(processor, "chat_template", None),
            "tokenizer": tokenizer.get_vocab(),
            "image processor": getattr(processor, "image_processor", processor).to_json_string(),
        }

    plain, tuned = parts(*open_processor(kind, folder)), parts(*open_processor(kind, folder, adapters))
    return next((name for name in plain if plain[name] != tuned[name]), None)


def _open(kind: type[Family], folder: Path) -> tuple[Any, Any]:
    import transformers

    needed = {"processor": (PROCESSOR, IMAGES), "tokenizer": VOCABULARIES}
    if lacking := [part for part, names in needed.items() if not _present(folder, names)]:
        raise ModelError(
            f"it has weights but no {' or '.join(lacking)} files. Take them from the model that it was trained from, "
            'with transformers.AutoProcessor.from_pretrained("that model").save_pretrained("this folder").'
        )
    local = {"local_files_only": True, "trust_remote_code": False}
    reader: Any = transformers.AutoProcessor if issubclass(kind, Prompted) else transformers.AutoImageProcessor
    processor = reader.from_pretrained(folder, **local)
    tokenizer = getattr(processor, "tokenizer", None) or transformers.AutoTokenizer.from_pretrained(folder, **local)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ModelError("it lacks its tokenizer's files.")
    return processor, tokenizer


def _combine(folder: Path, adapters: Path, out: Path) -> None:
    """transformers reads all parts from one folder. Files of two tokenizers must not meet there."""
    replaced = TOKENS if _present(adapters, VOCABULARIES) else ()
    kept = _present(folder, (name for name in (CONFIG, *PROCESSOR_FILES) if name not in replaced))
    for file in (*kept, *_present(adapters, PROCESSOR_FILES)):
        (out / file.name).write_bytes(read_at_most(file, MAX_BINARY_BYTES))
    if (adapters / IMAGES).exists() and not (adapters / PROCESSOR).exists() and (out / PROCESSOR).exists():
        settings = _settings(out / PROCESSOR)
        settings.pop("image_processor", None)  # It would be read in place of the adapters' file.
        (out / PROCESSOR).write_bytes(json_bytes(settings))


def _template(folder: Path, adapters: Path) -> str | None:
    """One that only the adapters have. A copy of the model's says nothing, and may be its tokenizer's, for text."""
    everywhere = *TEMPLATES, TOKENIZER
    known = _templates(folder, everywhere)
    new = [template for template in _templates(adapters, everywhere) if template not in known]
    return next(iter(new + _templates(folder, TEMPLATES)), None)


def _templates(folder: Path, names: Iterable[str]) -> list[str]:
    texts = (
        _settings(file).get("chat_template") if file.suffix == ".json" else file.read_text("utf-8")
        for file in _present(folder, names)
    )
    return [text for text in texts if text and isinstance(text, str)]


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(read_at_most(file, MAX_JSON_BYTES))


def _present(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]
