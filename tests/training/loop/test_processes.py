import json
import os
import socket
import subprocess
import sys

import pytest
import safetensors
import torch

from tests import made_up, two_processes

# 11 photos in batches of 5: shares of 3 and 2, and last a batch of one, which is too small to share.
SETTINGS = ("--limit", "11", "--epochs", "1", "--set", "batch_photos=5", "--set", "decoder.feature_dropout=0")
# Adam would blow rounding noise in a gradient of zero up to whole steps.
STILL = ("--set", "learning_rate=1e-9", "--set", "encoder_learning_rate=1e-9", "--set", "doubly_stochastic=1")
CASES = "enhanced", "fine-tuned", "lstnet", "nic"


@pytest.fixture(scope="module")
def all_runs(tmp_path_factory, tiny_encoder, tiny_run):
    """Two folders, with a run of each case. One launch does them all, since starting it takes longer than they do."""
    data = made_up.shapes_data(tmp_path_factory.mktemp("uneven"), train=11, val=7, test=7)
    content = json.loads((data / "captions_train.json").read_text())
    del content["annotations"][::3]  # The processes must get unequal numbers of captions and of words.
    (data / "captions_train.json").write_text(json.dumps(content))
    alone, shared = tmp_path_factory.mktemp("one"), tmp_path_factory.mktemp("two")

    def arguments(case, folder):
        tuned = case == "fine-tuned"
        recipe = f"{'enhanced' if tuned else case}-starter"
        more = [*SETTINGS, *STILL, "--set", f"finetune_blocks={int(tuned)}", "--cache", folder / "cache"]
        more += ["--set", "decoder.attention_dropout=0", "--set", "stride=32"] * (case == "lstnet")
        run = made_up.train_arguments(data, folder / "run", tiny_encoder, *more, recipe=recipe)
        return [str(folder), str(tiny_run), *run]

    for case in CASES:
        two_processes.main(*arguments(case, alone / case))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    command = [*torchrun, "-m", "tests.two_processes", json.dumps([arguments(case, shared / case) for case in CASES])]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    del environment["ACCELERATE_USE_CPU"]
    done = subprocess.run(command, cwd=made_up.ROOT, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return alone, shared


@pytest.fixture(params=CASES)
def runs(request, all_runs):
    return [folder / request.param for folder in all_runs]


def noted(folder, process):
    with safetensors.safe_open(folder / str(process), "pt") as file:
        return file.metadata()


def test_only_the_first_process_speaks(runs):
    assert [noted(runs[1], process)["logged"].count("in 2 processes") for process in (0, 1)] == [1, 0]


def test_two_processes_give_the_gradients_of_one(runs):
    alone, shared = runs
    expected = made_up.weights(alone, "0")
    assert {name.partition("/")[0] for name in expected} == {"0", "1", "2"}
    for process in "01":
        torch.testing.assert_close(made_up.weights(shared, process), expected, rtol=1e-3, atol=2e-6)
    assert made_up.history(shared / "run")[0]["loss"] == pytest.approx(made_up.history(alone / "run")[0]["loss"])


def test_evaluation_counts_each_photo_once(runs):
    alone, shared = runs
    assert [noted(shared, process)["captioned"] for process in (0, 1)] == ["4", "3"]
    assert json.loads(noted(shared, 0)["printed"]) == json.loads(noted(alone, 0)["printed"])
    assert noted(shared, 1)["printed"] == ""
    assert json.loads((shared / "run/scores.json").read_text())["val"]["photos"] == 7
