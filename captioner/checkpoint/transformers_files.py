"""The files of a captioner for transformers, and what to say when they cannot be used."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from captioner.checkpoint.format import CONFIG
from captioner.support.errors import CaptionerError, ModelError, describe_invalid
from captioner.support.files import MAX_JSON_BYTES, read_at_most

PROCESSOR, IMAGES, TOKENIZER = "processor_config.json", "preprocessor_config.json", "tokenizer_config.json"
VOCABULARIES = "tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model"
TOKENS = *VOCABULARIES, TOKENIZER, "merges.txt", "special_tokens_map.json", "added_tokens.json"
TEMPLATES = PROCESSOR, "chat_template.json", "chat_template.jinja"  # in the order that transformers prefers
PROCESSOR_FILES = *TOKENS, IMAGES, *TEMPLATES
ELSEWHERE = "To score its captions all the same, write them to a file and give that to `captioner-eval --results`."


def read_settings(folder: Path) -> dict[str, Any]:
    """Its config.json. Empty if that cannot be read, and the checkpoint's reader then says what is wrong."""
    try:
        settings = json.loads(read_at_most(folder / CONFIG, MAX_JSON_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def read_record(kind: Any, file: Path) -> Any:
    """A JSON file that lies beside them, as an instance of `kind`."""
    try:
        return pydantic.TypeAdapter(kind).validate_json(read_at_most(file, MAX_JSON_BYTES))
    except pydantic.ValidationError as error:
        raise ModelError(f"{file.name} is wrong {describe_invalid(error)}") from error
    except OSError as error:
        raise ModelError(f"{file.name} cannot be read ({error}).") from error


@contextlib.contextmanager
def unusable(source: str) -> Iterator[None]:
    """An error in the block becomes one that names the model and the cause."""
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
