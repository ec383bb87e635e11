"""Training on captions in other scripts, and on very many."""

import json
import os

import pytest
import torch

import captioner
from tests import made_up
from training.loop import run_folder
from training.losses import batches
from training.losses.objective import Objective


def data_set(folder, captions):
    """Each of eight photos has a caption for its colour, and the first has all the further ones."""
    folder.mkdir()
    rows = [f"{at}.png,{captions[at % 2]},{'val' if at > 5 else 'train'}" for at in range(8)]
    rows += [f"0.png,{text},train" for text in captions[2:]]
    (folder / "c.csv").write_text("\n".join(["image,caption,split", *rows]), encoding="utf-8")
    for at in range(8):
        made_up.shape_photo(made_up.COLOURS[at % 2], "square", 10 * at).save(folder / f"{at}.png")
    return folder


@pytest.mark.parametrize("captions", [("लाल चौकोर", "हरा चौकोर"), ("红色方块", "绿色方块")])
def test_a_model_writes_the_script_that_it_was_taught(tmp_path, tiny_encoder, captions):
    data, settings = data_set(tmp_path / "data", captions), ("--set", "batch_photos=1", "--set", "select=last")
    assert made_up.train(data, tmp_path / "run", tiny_encoder, "--epochs", 8, *settings) == 0
    assert captioner.load(tmp_path / "run").caption(data / "0.png").text in captions


def test_a_run_of_the_first_release_goes_on_with_its_own_words(tmp_path, tiny_encoder, monkeypatch, capsys):
    data, run = data_set(tmp_path / "data", ("startseq लाल 方块", "हरा")), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "joined_words", run_folder._first_tokenizer)
        assert made_up.train(data, run, tiny_encoder, "--epochs", 1) == 0
    settings = json.loads((run / "run.json").read_text())
    del settings["tokenizer"]
    (run / "run.json").write_text(json.dumps(settings))
    for epochs in (2, 3):
        capsys.readouterr()
        assert made_up.train(data, run, tiny_encoder, "--epochs", epochs) == 0
        assert "an older way to split words" in capsys.readouterr().err
    assert set(captioner.load(run).vocabulary.words) == {"startseq", "ल", "方块", "हर"}


def test_a_run_of_the_second_release_goes_on_with_its_own_words(tmp_path, tiny_encoder, monkeypatch):
    data, run = data_set(tmp_path / "data", ("a zq_dog", "black/white")), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "joined_words", run_folder.tokenize)
        assert made_up.train(data, run, tiny_encoder, "--epochs", 1) == 0
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | {"tokenizer": 2}))
    assert made_up.train(data, run, tiny_encoder, "--epochs", 2) == 0
    assert set(captioner.load(run).vocabulary.words) == {"a", "zq", "dog", "black", "white"}


def test_a_batch_with_very_many_captions_goes_in_parts_to_the_same_weights(tmp_path, tiny_encoder, monkeypatch):
    def forward(self, inputs, share, hints, original=Objective.forward):
        sizes.append(int(share.captions.lengths.sum()))
        return original(self, inputs, share, hints)

    data, sizes = data_set(tmp_path / "data", ["a red square", "a green square on white"] * 500), []
    settings = "--epochs", 2, "--set", "decoder.feature_dropout=0", "--set", "learning_rate=1e-4"
    monkeypatch.setattr(Objective, "forward", forward)
    assert made_up.train(data, tmp_path / "parts", tiny_encoder, *settings) == 0
    assert len(sizes) == 6 and max(sizes) <= 2000
    monkeypatch.setattr(batches, "_PART_TOKENS", 10**6)
    assert made_up.train(data, tmp_path / "whole", tiny_encoder, *settings) == 0
    parts, pooled = (made_up.weights(tmp_path / name, "state.safetensors") for name in ("parts", "whole"))
    torch.testing.assert_close(parts, pooled, rtol=1e-2, atol=2e-5)


def test_a_deleted_photo_is_named_and_restoring_it_is_enough(tmp_path, tiny_encoder, capsys):
    data, run = data_set(tmp_path / "data", ("a red square", "a green square")), tmp_path / "run"
    assert made_up.train(data, run, tiny_encoder, "--epochs", 1) == 0
    (data / "2.png").rename(tmp_path / "2.png")
    os.mkfifo(data / "2.png")
    assert made_up.train(data, run, tiny_encoder, "--epochs", 2) == 1
    assert "2.png” is a pipe" in (log := capsys.readouterr().err) and "restore what was deleted" in log
    (tmp_path / "2.png").replace(data / "2.png")
    assert made_up.train(data, run, tiny_encoder, "--epochs", 2) == 0
