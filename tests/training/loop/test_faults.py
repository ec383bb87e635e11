"""Kills, full disks, NaNs and failing metrics."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import types

import pytest
import torch
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import captioner
from tests import made_up
from tests.made_up import FEW, history, weights
from training.loop import trainer
from training.losses import objective

SETTINGS = ("--limit", "48", "--epochs", "2", "--set", "save_every=0", "--set", "decoder.dropout=0.2")
# Runs the command again and again, and kills it without warning: in turn at each write that it makes durable.
KILLER = """
import os, signal, sys
import training.loop.launch
from training.train_cli import main

for attempt in range(99):
    if (child := os.fork()) == 0:
        left = [attempt + 1]
        def fsync(descriptor):
            left[0] -= 1
            if not left[0]:
                os.kill(os.getpid(), signal.SIGKILL)
        os.fsync = fsync
        os._exit(main(sys.argv[1:]))
    print(status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    if status >= 0:
        break
"""


@pytest.fixture(scope="module")
def unbroken(shapes, tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert made_up.train(shapes, folder, tiny_encoder, *SETTINGS) == 0
    return folder


def assert_same_run(folder, unbroken):
    for file in ("model.safetensors", "state.safetensors"):
        torch.testing.assert_close(weights(folder, file), weights(unbroken, file), rtol=0, atol=0)
    assert history(folder) == history(unbroken)


def fail_at(monkeypatch, owner, name, call, error):
    calls, original = itertools.count(1), getattr(owner, name)

    def failing(*arguments, **options):
        if next(calls) == call:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_again_and_again_it_ends_with_the_same_weights(shapes, tiny_encoder, tmp_path, unbroken):
    arguments = made_up.train_arguments(shapes, tmp_path / "run", tiny_encoder, *SETTINGS, "--cache", tmp_path / "new")
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    done = subprocess.run(
        [sys.executable, "-c", KILLER, *arguments], cwd=made_up.ROOT, env=environment, capture_output=True
    )
    *kills, last = map(int, done.stdout.split())
    assert (set(kills), last) == ({-signal.SIGKILL}, 0) and len(kills) > 6, done.stderr
    assert_same_run(tmp_path / "run", unbroken)
    curve = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("val/cider")
    assert [event.step for event in curve] == [4, 8]


@pytest.mark.parametrize("step", [2, 5])
def test_ctrl_c_costs_nothing(shapes, tiny_encoder, tmp_path, monkeypatch, unbroken, step):
    fail_at(monkeypatch, trainer.Trainer, "_train_step", step, KeyboardInterrupt)
    assert [made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS) for _ in range(2)] == [130, 0]
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("write", [3, 8, 10, 13])  # the state, then the weights, the scores and the config
def test_a_full_disk_leaves_the_last_checkpoint_whole(shapes, tiny_encoder, tmp_path, monkeypatch, capsys, write):
    made_up.script_scores(monkeypatch, [10, 20, 20])
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS, "--epochs", "1") == 0
    before = made_up.contents(tmp_path)
    fail_at(monkeypatch, os, "fsync", write, OSError(errno.ENOSPC, "No space left on device"))
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS) == 1
    assert "No space left on device. What was saved" in capsys.readouterr().err
    after = made_up.contents(tmp_path)
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in ("model.safetensors", "scores.json", "history.json"))
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS) == 0
    assert captioner.load(tmp_path).checkpoint.scores["val"].metrics["cider"] == 20


def test_the_room_for_the_run_is_checked_first(shapes, tiny_encoder, tmp_path, monkeypatch, capsys, unbroken):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS) == 1
    assert "The run needs" in capsys.readouterr().err


@pytest.mark.parametrize("only_the_gradient", [False, True])
def test_a_nan_leaves_the_run_as_it_was(
    shapes, tiny_encoder, tmp_path, monkeypatch, capsys, unbroken, only_the_gradient
):
    def nan_loss(predictions, smoothing):
        return (0 * predictions.logits.sum()).sqrt() if only_the_gradient else predictions.logits.sum() * torch.nan

    run = shutil.copytree(unbroken, tmp_path / "run")
    monkeypatch.setattr(objective, "word_loss", nan_loss)
    assert made_up.train(shapes, run, tiny_encoder, *SETTINGS, "--epochs", "3") == 1
    assert "diverged" in capsys.readouterr().err
    assert_same_run(run, unbroken)


@pytest.mark.parametrize(
    ("ciders", "kept"), [([30, KeyError(), float("nan"), 20], 1), ([KeyError(), 5, 9, 1], 3), ([KeyError()] * 4, 4)]
)
def test_a_failing_metric_costs_only_its_score(shapes, tiny_encoder, tmp_path, monkeypatch, capsys, ciders, kept):
    seen = made_up.script_scores(monkeypatch, ciders)
    assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW, "--epochs", "4", "--set", "patience=2") == 0
    assert "could not be scored" in capsys.readouterr().err and len(history(tmp_path)) == 4
    torch.testing.assert_close(captioner.load(tmp_path).decoder.state_dict(), seen[kept - 1], rtol=0, atol=0)


def test_two_commands_cannot_share_a_folder(shapes, tiny_encoder, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW) == 1
    assert "Another command is training" in capsys.readouterr().err


def test_a_run_that_lacks_the_optional_records_resumes(shapes, tiny_encoder, tmp_path, capsys, unbroken):
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS, "--epochs", "1") == 0
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["init"]
    for name in ("teacher_forcing", "finetune_blocks", "encoder_learning_rate", "precision", "save_every"):
        del stored["recipe"][name]
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS, "--set", "teacher_forcing=false") == 1
    assert "a different run" in capsys.readouterr().err
    assert made_up.train(shapes, tmp_path, tiny_encoder, *SETTINGS) == 0
    assert_same_run(tmp_path, unbroken)
