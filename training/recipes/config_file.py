"""Settings in TOML: read from --config, and saved with each run."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic
import tomlkit

from captioner.support.errors import OptionError, describe_invalid
from training.data.text import read_text
from training.recipes.named import flatten


class Inputs(pydantic.BaseModel):
    """What a run needs besides its recipe. Each is also a flag of the command."""

    data: list[str] = []
    val_data: str | None = None
    out: Path | None = None
    cache: Path | None = None
    init: str | None = None
    base: str | None = None
    limit: pydantic.PositiveInt | None = None
    data_name: str | None = None
    data_terms: str = ""

    @pydantic.field_validator("data", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


def read_settings(file: Path) -> tuple[Inputs, dict[str, Any]]:
    """The inputs, and the changes to the recipe under dotted names."""
    if not file.is_file():
        raise OptionError(f"The settings file “{file}” does not exist.")
    try:
        settings = tomllib.loads(read_text(file))
        inputs = Inputs.model_validate(settings)
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"“{file}” is not valid TOML: {error}.") from error
    except pydantic.ValidationError as error:
        raise OptionError(f"“{file}” is wrong {describe_invalid(error)}") from error
    return inputs, flatten({key: value for key, value in settings.items() if key not in Inputs.model_fields})


def settings_toml(inputs: Inputs, recipe: Mapping[str, Any]) -> bytes:
    """A file that --config takes. It names no output folder, so that it can repeat the run in another."""
    given = inputs.model_dump(mode="json", exclude={"out", "cache"}, exclude_defaults=True)
    return tomlkit.dumps(given | dict(recipe)).encode()
