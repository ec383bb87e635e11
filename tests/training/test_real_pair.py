import json
import shutil
import sys
import types

import pytest
import torch

import captioner
from captioner.checkpoint import labels
from captioner.checkpoint.shipped import PAIR
from captioner.support.progress import Bar
from tests import made_up
from training import real_pair, train_cli


@pytest.fixture(scope="module")
def other_encoder(tmp_path_factory):
    return made_up.encoder_folder(tmp_path_factory.mktemp("other") / "resnet10t", "resnet10t")


@pytest.fixture
def run(tiny_run, tiny_encoder, other_encoder, shapes, tmp_path, monkeypatch):
    """The road, from two models of shapes in place of the shipped ones."""
    for name in PAIR:
        shutil.copytree(tiny_run, tmp_path / "shipped" / name)
    monkeypatch.setattr(real_pair, "STARTERS", tmp_path / "shipped")
    flags = ["--left", other_encoder, "--right", tiny_encoder, "--data", shapes, "--limit", 36, "--penalty", 10]
    return lambda out, *more: train_cli.main(["real-pair", *map(str, [*flags, "--out", tmp_path / out, *more])])


def test_it_states_its_costs_trains_the_maps_and_scores_on_test(run, other_encoder, tmp_path, capsys, monkeypatch):
    adapt, fitted = real_pair.adapt.adapt, []

    def keep_the_map(init, encoder, data, out, **options):
        adapt(init, encoder, data, out, **options)
        fitted.append(captioner.load(out).checkpoint.adapter.linear.weight)

    monkeypatch.setattr(real_pair.adapt, "adapt", keep_the_map)
    assert run("pair") == 0
    out, log = capsys.readouterr()
    assert [line.split()[0] for line in log.splitlines()[:5]] == ["Device:", "Downloads:", "Disk:", "Time,", "Step"]
    assert {path.name for path in (tmp_path / "pair").iterdir()} <= {*PAIR, ".lock"}
    model = captioner.load(tmp_path / "pair/baseline")
    scores = model.checkpoint.scores["test"]
    assert model.encoder.config.name == str(other_encoder) and scores.photos == 36
    assert scores.intervals["cider"][0] < scores.metrics["cider"] < scores.intervals["cider"][1]
    assert f"baseline on resnet10t (adapted): CIDEr {scores.text('cider')}" in out
    assert not torch.equal(model.checkpoint.adapter.linear.weight, fitted[0])
    assert "Captions then trained the map" in labels.adapter_label(model.checkpoint)
    assert labels.stand_in_label(model.checkpoint) == "resnet10t stands in for VGG-19."

    before = made_up.contents(tmp_path / "pair/baseline")
    assert run("pair") == 0 and "Step" not in capsys.readouterr().err
    assert run("pair", "--right", other_encoder) == 1 and "Delete that folder" in capsys.readouterr().err
    assert made_up.contents(tmp_path / "pair/baseline") == before


def test_an_interrupted_road_ends_as_an_unbroken_one(run, tmp_path, monkeypatch):
    assert run("whole", "--epochs", 2) == 0
    finish = made_up.trainer.Trainer._finish_epoch

    def stop_in_the_second_epoch(self, *arguments):
        if self.progress.epoch == 1:
            raise KeyboardInterrupt
        return finish(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(made_up.trainer.Trainer, "_finish_epoch", stop_in_the_second_epoch)
        assert run("broken", "--epochs", 2) == 130
    assert not (tmp_path / "broken/baseline").exists() and run("broken", "--epochs", 2) == 0
    for name in PAIR:
        both = (made_up.weights(tmp_path / folder / name) for folder in ("whole", "broken"))
        torch.testing.assert_close(*both, rtol=0, atol=0)


def test_photos_without_captions_give_maps_and_no_scores(run, shapes, tmp_path, capsys):
    assert run("pair", "--data", shutil.copytree(shapes / "images", tmp_path / "bare")) == 0
    assert capsys.readouterr().out.count("(adapted): not measured") == 2
    assert json.loads((tmp_path / "pair/enhanced/scores.json").read_text()) == {}


def test_a_full_disk_is_named_before_any_work(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    assert run("pair", "--cache", tmp_path / "cache") == 1
    assert "which has 1.00kB free" in capsys.readouterr().err and not (tmp_path / "pair").exists()


def test_a_bar_shows_in_a_notebook_and_not_in_a_log(capsys, monkeypatch):
    list(Bar(range(3), "Logged"))
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    list(Bar(range(3), "Watched"))
    list(Bar(range(3), "Hidden", disable=True))
    shown = capsys.readouterr().err
    assert "Watched: 100%" in shown and "Logged" not in shown and "Hidden" not in shown
