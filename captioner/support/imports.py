"""`captioner.explain` and `training.data` need no import of their own, and cost nothing until they are used."""

import importlib
import importlib.util
from types import ModuleType


def subpackage(package: str, name: str) -> ModuleType:
    """For a package's `__getattr__`."""
    if name.startswith("_") or not name.isidentifier() or not importlib.util.find_spec(f"{package}.{name}"):
        raise AttributeError(f"module '{package}' has no attribute '{name}'")
    return importlib.import_module(f"{package}.{name}")
