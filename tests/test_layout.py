"""Data goes one way, and so do the imports."""

import ast
import graphlib
import warnings

import pytest

import captioner
from tests.made_up import ROOT

PACKAGES = "captioner", "demo", "training"
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in PACKAGES
    for file in (ROOT / package).rglob("*.py")
}


def imports_of(module):
    """Those inside functions and those for the type checker count too."""
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom) and node.module in FILES:
            for alias in node.names:
                yield inner if (inner := f"{node.module}.{alias.name}") in FILES else node.module


@pytest.mark.parametrize("depth", [1, 2, None], ids=["packages", "stages", "modules"])
def test_there_is_no_circle_of_imports(depth):
    graph = {}
    for module in FILES:
        group = ".".join(module.split(".")[:depth])
        graph.setdefault(group, set()).update(
            {".".join(name.split(".")[:depth]) for name in imports_of(module)} - {group}
        )
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(PACKAGES)


def test_nothing_inherits_model():
    for module, file in FILES.items():
        classes = (node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ClassDef))
        assert not [node.name for node in classes if captioner.Model.__name__ in map(ast.unparse, node.bases)], module


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
def test_a_deprecation_in_our_own_code_fails_a_test(category):
    with pytest.raises(category):
        warnings.warn_explicit("old", category, "figures.py", 1, module="captioner.output.figures")
