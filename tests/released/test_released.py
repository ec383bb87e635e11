"""What users stored with versions 0.1 and 0.2. Never write the files beside this one anew."""

import json
import shutil
from pathlib import Path

import pytest

import captioner
from tests import made_up
from training import train_cli

HERE = Path(__file__).parent


def test_a_run_goes_on_to_the_losses_that_the_release_reached(tmp_path, monkeypatch):
    for folder in ("data", "run"):
        shutil.copytree(HERE / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    assert (
        train_cli.main(
            ["enhanced-starter", "--config", "run/settings.toml", "--data", "data", "--out", "run", "--epochs", "3"]
        )
        == 0
    )
    first, *later = made_up.history(tmp_path / "run")
    assert [first] == made_up.history(HERE / "run")
    assert [epoch["loss"] for epoch in later] == pytest.approx([2.00795, 1.88484], abs=2e-3)
    assert captioner.load("run").caption("data/0.png").words


def test_a_checkpoint_of_format_2_opens_whole(monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")
    monkeypatch.setattr("captioner.encoders.network._loaded", {})
    model = captioner.load(HERE / "checkpoint-2")
    expected = json.loads((HERE / "checkpoint-2/expected.json").read_text())
    result = model.caption(made_up.ROOT / "assets/examples/astronaut.jpg")
    assert (result.words, [one.word for one in result.named]) == (expected["words"], expected["named"])
    assert result.probabilities.tolist() == pytest.approx(expected["probabilities"], abs=2e-3)
    checkpoint = model.checkpoint
    assert checkpoint.scores["val"].intervals == {"cider": (1.0, 3.0)} and checkpoint.history == [
        {"epoch": 1, "loss": 2}
    ]
    assert "a dog" in checkpoint.seen and len(checkpoint.lexicon) == 5
