import json
import shutil

import numpy as np
import pytest

import captioner
from captioner.checkpoint import load_checkpoint, save_checkpoint
from tests.made_up import shape_photo

PHOTO = shape_photo("red", "ring")


@pytest.fixture
def folder(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "copy")


def test_save_then_load_changes_nothing(tiny_model, tmp_path):
    save_checkpoint(tiny_model.checkpoint, tmp_path)
    again = captioner.load(tmp_path)
    assert again.caption(PHOTO).to_dict() == tiny_model.caption(PHOTO).to_dict()
    assert again.vocabulary.words == tiny_model.vocabulary.words
    for field in ("config", "scores", "history"):
        assert getattr(again.checkpoint, field) == getattr(tiny_model.checkpoint, field)


@pytest.mark.parametrize(("bits", "share"), [(8, 0.4), (16, 0.6)])
def test_narrow_weights_are_small_and_close(tiny_model, tiny_run, tmp_path, bits, share):
    save_checkpoint(tiny_model.checkpoint, tmp_path, bits=bits)
    assert (tmp_path / "model.safetensors").stat().st_size < share * (tiny_run / "model.safetensors").stat().st_size
    exact, rounded = (model.score(PHOTO, "a red ring on white") for model in (tiny_model, captioner.load(tmp_path)))
    np.testing.assert_allclose(rounded.probabilities, exact.probabilities, atol=0.02)


@pytest.mark.parametrize("file", ["config.json", "vocabulary.json", "model.safetensors"])
def test_a_missing_or_cut_off_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:40])
    with pytest.raises(captioner.ModelError, match=file):
        load_checkpoint(folder)
    (folder / file).unlink()
    with pytest.raises(captioner.ModelError, match=f"has no {file}"):
        load_checkpoint(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"format_version": None}, "not written by captioner"),
        ({"architecture": "os.system"}, "architecture “os.system” is unknown"),
        ({"decoder": {"gate": "open"}}, "at gate"),
        ({"decoder": {"hidden": -1}}, "config.json"),
        ({"feature_size": 10**12}, "call for"),
        ({"search": {"beam_width": 99}}, "beam width"),
        ({"gadget": {}}, "at gadget: no such setting"),
        ({"decoder": {"hiden": 32}}, "at hiden: no such setting"),
        ({"encoder": None}, "at encoder"),
    ],
)
def test_a_wrong_config_is_named(folder, change, message):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(captioner.ModelError, match=message):
        load_checkpoint(folder)


def test_an_encoder_of_the_wrong_width_is_named(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"encoder": {"name": "timm/resnet18.a1_in1k"}}))
    with pytest.raises(captioner.ModelError, match="gives 512"):
        captioner.load(folder)


def test_a_vocabulary_of_the_wrong_size_is_named(folder):
    (folder / "vocabulary.json").write_text('["one", "two"]')
    with pytest.raises(captioner.ModelError, match=r"vocabulary\.json call for"):
        load_checkpoint(folder)
