import contextlib
import json
import shutil
import sys
import types

import pytest
import torch

import captioner
from captioner.checkpoint import labels
from captioner.checkpoint.format import load_checkpoint
from captioner.checkpoint.shipped import PAIR
from captioner.support.progress import Bar
from tests import made_up
from training import real_pair, train_cli
from training.features.cache import FeatureCache
from training.features.temporary import TemporaryFeatures
from training.real_pair_files import ModelFiles, can_improve, val_cider

TINY = [word for name, value in made_up.TINY_SETTINGS.items() for word in ("--set", f"{name}={value}")]
TO_LEARN = "--epochs", 5, "--set", "batch_photos=3", "--set", "patience=5"
WEAK_MAP = "--penalty", 1e9  # It gives every photo the same features, so a little training beats it.


@pytest.fixture(scope="module")
def other_encoder(tmp_path_factory):
    return made_up.encoder_folder(tmp_path_factory.mktemp("encoders") / "other", photos=9)


@pytest.fixture
def run(tiny_run, tiny_encoder, other_encoder, shapes, tmp_path, monkeypatch):
    """The road, from two models of shapes in place of the shipped ones."""
    for name in PAIR:
        shutil.copytree(tiny_run, tmp_path / "shipped" / name)
    monkeypatch.setattr(real_pair, "STARTERS", tmp_path / "shipped")
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    flags = ["--left", other_encoder, "--right", tiny_encoder, "--data", shapes, "--limit", 18, "--penalty", 10]
    flags += [*TINY, "--epochs", 1, "--set", "search.max_length=8"]
    return lambda out, *more: train_cli.main(["real-pair", *map(str, [*flags, "--out", tmp_path / out, *more])])


@contextlib.contextmanager
def stopped_in(monkeypatch, name, epoch):
    finish = made_up.trainer.Trainer._finish_epoch

    def stop(self, *arguments):
        if (self.recipe.name, self.progress.epoch + 1) == (name, epoch):
            raise KeyboardInterrupt
        return finish(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(made_up.trainer.Trainer, "_finish_epoch", stop)
        yield


def cached(tmp_path):
    return {folder.name: made_up.contents(folder) for folder in (tmp_path / "cache").iterdir()}


def test_it_states_its_costs_trains_anew_and_scores_on_test(run, other_encoder, tmp_path, capsys):
    assert run("pair", *TO_LEARN, *WEAK_MAP) == 0
    out, log = capsys.readouterr()
    assert [line.split()[0] for line in log.splitlines()[:5]] == ["Device:", "Downloads:", "Disk:", "Time,", "Step"]
    assert "Step 7 of 7: scoring enhanced" in log
    assert {path.name for path in (tmp_path / "pair").iterdir()} <= {*PAIR, ".lock"}
    assert cached(tmp_path) == {}
    model = captioner.load(tmp_path / "pair/baseline")
    scores = model.checkpoint.scores["test"]
    assert model.encoder.config.name == str(other_encoder) and scores.photos == 18
    assert scores.intervals["cider"][0] < scores.metrics["cider"] < scores.intervals["cider"][1]
    assert f"baseline on other: CIDEr {scores.text('cider')}" in out
    assert model.checkpoint.adapter is None and len(model.checkpoint.history) == 5
    assert labels.stand_in_label(model.checkpoint) == "other stands in for VGG-19."

    before = made_up.contents(tmp_path / "pair/baseline")
    assert run("pair") == 0 and "Step" not in capsys.readouterr().err
    assert run("pair", "--right", other_encoder) == 1 and "Delete that folder" in capsys.readouterr().err
    assert made_up.contents(tmp_path / "pair/baseline") == before


def test_an_interrupted_road_has_previews_and_ends_as_an_unbroken_one(run, shapes, tiny_model, tmp_path, monkeypatch):
    FeatureCache(tiny_model.encoder).fill([shapes / f"images/train-{number}.png" for number in range(60)])
    users_own = cached(tmp_path)
    assert run("whole", *TO_LEARN, *WEAK_MAP) == 0
    with stopped_in(monkeypatch, "baseline", epoch=5):
        assert run("broken", *TO_LEARN, *WEAK_MAP) == 130
    assert not (tmp_path / "broken/baseline").exists() and cached(tmp_path) != users_own

    moved, *epochs = map(load_checkpoint, sorted(tmp_path.glob("broken/.unfinished/baseline-preview-*")))
    ciders = [val_cider(preview) for preview in (moved, *epochs)]
    assert moved.adapter and epochs and ciders == sorted(set(ciders))
    assert ciders[-1] == max(epoch["cider"] for epoch in made_up.history(tmp_path / "whole/baseline")[:4])
    waiting = load_checkpoint(ModelFiles(tmp_path / "broken", "enhanced").latest_preview())
    assert waiting.adapter and waiting.scores["val"].photos == 18

    assert run("broken", *TO_LEARN, *WEAK_MAP) == 0 and cached(tmp_path) == users_own
    for name in PAIR:
        both = (made_up.weights(tmp_path / folder / name) for folder in ("whole", "broken"))
        torch.testing.assert_close(*both, rtol=0, atol=0)


@pytest.mark.parametrize("setting", ["learning_rate=1e-9", "min_word_count=1000"])
def test_a_moved_decoder_stays_where_training_does_not_beat_it(run, setting, tmp_path, capsys):
    assert run("pair", "--set", setting) == 0
    assert capsys.readouterr().err.count("so that one is kept") == 2
    kept = load_checkpoint(tmp_path / "pair/enhanced")
    assert kept.adapter and kept.scores["test"].metrics["cider"] > 0 and not can_improve(kept)


def test_photos_without_captions_give_maps_and_no_scores_until_captions_come(run, shapes, tmp_path, capsys):
    bare = shutil.copytree(shapes / "images", tmp_path / "bare")
    assert run("pair", "--data", bare, *WEAK_MAP) == 0
    assert capsys.readouterr().out.count("(adapted): not measured") == 2
    assert json.loads((tmp_path / "pair/enhanced/scores.json").read_text()) == {}
    assert cached(tmp_path) == {}
    assert run("pair", "--data", bare) == 0 and "Step" not in capsys.readouterr().err
    assert run("pair", *TO_LEARN) == 0 and "(adapted)" not in capsys.readouterr().out


def test_a_released_pair_is_replaced_only_by_a_better_one_of_its_own_data(run, shapes, tmp_path, monkeypatch, capsys):
    released, encoder = made_up.ROOT / "tests/released/real-pair/baseline", "timm/resnet18.a1_in1k"
    for name in PAIR:
        shutil.copytree(released, tmp_path / "pair" / name)
    flags = "--left", encoder, "--right", encoder, "--stride", 32, "--limit", 9, *TO_LEARN

    def unchanged():
        return [made_up.contents(tmp_path / "pair" / name) == made_up.contents(released) for name in PAIR]

    assert run("pair", *flags) == 1 and "learned from “data”" in capsys.readouterr().err
    assert unchanged() == [True, True]
    flags += "--data", shutil.copytree(shapes, tmp_path / "data")
    with stopped_in(monkeypatch, "enhanced", epoch=2):
        assert run("pair", *flags) == 130
    assert unchanged() == [False, True] and not list(tmp_path.glob("pair/.unfinished/*-preview-*"))
    (tmp_path / "pair/enhanced").replace(tmp_path / "pair/.unfinished/enhanced-replaced")  # as a kill could leave it
    with stopped_in(monkeypatch, "enhanced", epoch=3):
        assert run("pair", *flags) == 130
    assert unchanged() == [False, True]
    assert run("pair", *flags) == 0
    assert [load_checkpoint(tmp_path / "pair" / name).adapter for name in PAIR] == [None, None]


def test_a_moved_pair_that_training_does_not_beat_is_untouched(run, shapes, tmp_path):
    assert run("pair", "--data", shutil.copytree(shapes / "images", tmp_path / "bare")) == 0
    before = [made_up.contents(tmp_path / "pair" / name) for name in PAIR]
    assert run("pair", "--set", "learning_rate=1e-9") == 0
    assert [made_up.contents(tmp_path / "pair" / name) for name in PAIR] == before


def test_large_features_get_a_coarser_grid_unless_a_stride_is_given(run, tmp_path, monkeypatch):
    def grid(out, *flags):
        assert run(out, "--limit", 2, *flags) == 0
        return captioner.load(tmp_path / out / "baseline").encoder.shape[:2]

    monkeypatch.setattr(real_pair, "_PHOTO_BYTES", 1)
    assert grid("given", "--stride", 16) == (14, 14) and grid("chosen") == (7, 7)


def test_features_stay_that_another_run_has_built_on(tiny_model, shapes, tmp_path):
    cache, temporary = FeatureCache(tiny_model.encoder, tmp_path), TemporaryFeatures(tmp_path / "record.json")
    first, theirs, last = ([shapes / f"images/train-{number}.png"] for number in range(3))
    temporary.add(cache, first + last)
    cache.fill(first + theirs + last)
    before = cache.rows(theirs)
    temporary.delete()
    assert cache.stored_bytes() == 2 * cache.row_bytes and torch.equal(cache.rows(theirs), before)
    assert cache.lacking(first + theirs + last) == {cache.digests[last[0]]}


def test_a_rate_for_the_map_is_refused_before_any_work(run, tmp_path, capsys):
    assert run("pair", "--set", "map_learning_rate=0.1") == 1
    assert "Leave out map_learning_rate" in capsys.readouterr().err and not (tmp_path / "pair").exists()


def test_a_full_disk_is_named_before_any_work(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    assert run("pair", "--cache", tmp_path / "cache") == 1
    assert "which has 1.00kB free" in capsys.readouterr().err and not (tmp_path / "pair").exists()


def test_the_downloads_need_room_too(run, capsys, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=10**9))
    monkeypatch.setattr("training.pace.bytes_to_fetch", lambda name: 10**9)
    assert run("pair") == 1 and "needs 2.0" in capsys.readouterr().err


def test_a_bar_shows_in_a_notebook_and_not_in_a_log(capsys, monkeypatch):
    list(Bar(range(3), "Logged"))
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    list(Bar(range(3), "Watched"))
    list(Bar(range(3), "Hidden", disable=True))
    shown, logged = capsys.readouterr()
    assert "Watched: 100%" in shown and "Hidden" not in shown and not logged
