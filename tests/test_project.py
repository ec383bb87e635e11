import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_a_space_installs_what_the_package_needs():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert listed == [line for line in needed if not line.startswith("gradio")]


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("captioner.loading", {"demo", "training", "gradio", "plotly"}),
        ("demo.cli, training.train_cli, training.eval_cli", {"torch", "gradio"}),
    ],
)
def test_what_an_import_pulls_in(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    assert unwanted.isdisjoint(loaded.stdout.split())
