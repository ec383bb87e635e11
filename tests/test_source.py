"""Rules for the source that no linter checks."""

import re

import pytest

from captioner.checkpoint.shipped import STARTERS
from tests.made_up import ROOT

NAMES = r"smolvlm|m2-open|\b(OPEN|TUNED|LARGE|BEST|SMALL|SMOLVLM\w*)\b"
STORED_ARCHITECTURE = 'captioner/decoders/m2_open.py: architecture = "m2-open"'  # It is in users' checkpoints.
PATCHING = r"\bunittest\b|\bmock\b|monkeypatch|__class__\s*=[^=]|[\"']__class__[\"']|\._attn_implementation\s*=[^=]"


def lines_with(pattern, *packages):
    """Outside the shipped models' folders, their list and their recipes."""
    files = [
        file
        for package in packages
        for file in sorted((ROOT / package).rglob("*"))
        if file.suffix in (".py", ".js", ".ts", ".html", ".css", ".toml")
        and not file.is_relative_to(STARTERS)
        and file.name != "recipes.toml"
    ]
    return [
        f"{file.relative_to(ROOT).as_posix()}: {line.strip()}"
        for file in files
        for line in file.read_text(encoding="utf-8").splitlines()
        if re.search(pattern, line)
    ]


def test_no_source_file_knows_a_shipped_model_by_name():
    assert lines_with(NAMES, "captioner", "demo", "training") == [STORED_ARCHITECTURE]


@pytest.mark.parametrize("package", ["captioner", "demo", "training"])
def test_no_code_of_others_is_patched(package):
    assert lines_with(PATCHING, package) == []


def test_the_checkpoint_package_does_not_import_the_models():
    assert lines_with(r"captioner\.models|from captioner import", "captioner/checkpoint") == []
