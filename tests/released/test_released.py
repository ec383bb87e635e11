"""What users stored with the releases. Never write the files beside this one anew."""

import json
import shutil
from pathlib import Path

import pytest

import captioner
from tests import made_up, stand_in_hub
from training import train_cli

HERE = Path(__file__).parent
PHOTO = HERE / "data/4.png"


@pytest.fixture
def in_fp32(monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")
    monkeypatch.setattr("captioner.encoders.network._loaded", {})


def train(*arguments, settings):
    changes = [word for setting in settings.split() for word in ("--set", setting)]
    return train_cli.main([*map(str, arguments), "--data", str(HERE / "data"), *changes])


def assert_as_released(folder, losses, log_prob):
    model = captioner.load(folder)
    assert [epoch["loss"] for epoch in model.about.history] == pytest.approx(losses, abs=2e-4)
    assert model.score(PHOTO, "a green wall").log_prob == pytest.approx(log_prob, abs=2e-3)
    assert "val" in model.about.scores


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


def test_adapters_open_and_their_run_goes_on_to_the_losses_that_the_release_reached(in_fp32, hub, tmp_path, capsys):
    # The run has recorded the repo's commit, which depends on the order of its files.
    hub.repos["ada/base"] = stand_in_hub.Repo(dict(sorted(made_up.contents(HERE / "adapters-base").items())))
    assert_as_released(HERE / "adapters", [6.95764], -68.98302)
    run = shutil.copytree(HERE / "adapters", tmp_path / "run")
    settings = (
        "decoder.rank=2 batch_photos=2 learning_rate=0.02 warmup_steps=0 anneal=false search.max_length=12 name_share=0"
    )
    assert train("smolvlm-tuned-starter", "--init", "ada/base", "--out", run, "--epochs", 3, settings=settings) == 0
    assert "Resuming with epochs done: 1" in capsys.readouterr().err
    assert_as_released(run, [6.95764, 4.88703, 3.70496], -50.21867)


def test_a_real_pairs_finished_half_opens_and_its_other_half_goes_on(in_fp32, tmp_path, capsys):
    """It was made from two tiny models in place of the shipped ones, and stopped after `enhanced`'s first epoch."""
    pair, encoder = shutil.copytree(HERE / "real-pair", tmp_path / "pair"), "timm/resnet18.a1_in1k"
    flags = "--out", pair, "--left", encoder, "--right", encoder, "--stride", 32, "--epochs", 2
    settings = "batch_photos=2 min_word_count=1 learning_rate=0.05 map_learning_rate=0.001 warmup_steps=0"
    assert train("real-pair", *flags, settings=settings) == 0
    assert "Resuming with epochs done: 1" in capsys.readouterr().err
    assert made_up.contents(pair / "baseline") == made_up.contents(HERE / "real-pair/baseline")
    assert_as_released(pair / "baseline", [1.98713, 1.87206], -7.45387)
    assert_as_released(pair / "enhanced", [2.01559, 1.98022], -7.71295)


def test_a_checkpoint_of_format_2_opens_whole(in_fp32):
    model = captioner.load(HERE / "checkpoint-2")
    expected = json.loads((HERE / "checkpoint-2/expected.json").read_text())
    result = model.caption(made_up.ROOT / "assets/examples/astronaut.jpg")
    assert (result.words, [name.word for name in result.named]) == (expected["words"], expected["named"])
    assert result.probabilities.tolist() == pytest.approx(expected["probabilities"], abs=2e-3)
    checkpoint = model.checkpoint
    assert checkpoint.scores["val"].intervals == {"cider": (1.0, 3.0)} and checkpoint.history == [
        {"epoch": 1, "loss": 2}
    ]
    assert "a dog" in checkpoint.seen and len(checkpoint.lexicon) == 5
