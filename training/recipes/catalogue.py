"""Reads recipes.toml. It needs no torch, so that `captioner-train --help` can list the recipes at once."""

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from captioner.checkpoint.shipped import PAIR

_FILE = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text(encoding="utf-8"))


@dataclasses.dataclass(frozen=True)
class Entry:
    help: str
    architecture: str
    settings: Mapping[str, Any]  # the fields of `Recipe`
    init: str | None = None  # the Hub captioner whose adapters it trains
    limit: int | None = None  # the default of --limit
    # For --ship:
    next_stage: str | None = None  # the recipe that goes on from this one's result
    shipped_length_penalty: float | None = None  # chosen on val. By default, the one that training used.
    shipped_beam_width: int | None = None  # likewise


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    nested = {key: _merged(first.get(key, {}), table) for key, table in second.items() if isinstance(table, Mapping)}
    return {**first, **second, **nested}


def _table(name: str) -> dict[str, Any]:
    table, inherited = dict((_FILE["parts"] | _FILE["recipes"] | _FILE["adapters"])[name]), dict[str, Any]()
    for base in table.pop("based_on", []):
        inherited = _merged(inherited, _table(base))
    return _merged(inherited, table)


def _entry(name: str) -> Entry:
    settings: dict[str, Any] = {"decoder": {}} | _table(name)
    about = {field.name: settings.pop(field.name) for field in dataclasses.fields(Entry) if field.name in settings}
    return Entry(**about, settings=settings)


CATALOGUE = {name: _entry(name) for name in _FILE["recipes"]}
ADAPTERS = {name: _entry(name) for name in _FILE["adapters"]}
# For `captioner-train pair`:
PAIR_RECIPE, PAIR_DATA, PAIR_OUT = "enhanced-starter", "coco-starter", Path("runs/pair")
PAIR_ENCODERS = tuple(CATALOGUE[name].settings["encoder"] for name in PAIR)
# For `captioner-train real-pair`: the epochs of each starter recipe, as chosen on val.
REAL_PAIR_EPOCHS = {"baseline": 8, "enhanced": 6}
# Version 0.2 trained each moved decoder with its map. A run that it began can go on only with these.
MAP_RUN_PHOTOS = 2500
MAP_RUN_SETTINGS = {
    "epochs": 1,
    "learning_rate": 5e-5,
    "map_learning_rate": 1e-4,
    "warmup_steps": 20,
    "label_smoothing": 0.1,
    "doubly_stochastic": 0.1,
    "average": 0.99,
    "select": "last",
}
