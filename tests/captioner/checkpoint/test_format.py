import contextlib
import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import captioner
from captioner.checkpoint.card import card_text
from captioner.checkpoint.format import FILES, load_checkpoint, save_checkpoint
from captioner.encoders import describe_encoder, load_encoder
from tests import made_up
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
        ({"format_version": 3}, "Upgrade"),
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 100_000}, "at encoder.size"),
        ({"stride": 0}, "at encoder.stride"),
        ({"stride": 1, "size": 1024}, "far too large"),
        ({"grid": 5000}, "at encoder.grid"),
        ({"std": [1, 1, 0]}, "mean and std"),
        ({"mean": [0.5]}, "mean and std"),
        ({"name": "../../elsewhere"}, "must be a Hub repo, or a full path"),
        ({"name": "/etc", "revision": None}, "must be a Hub repo, or a full path"),
        ({"name": "hf-hub:eve/code", "carried": True}, "must be one of resnet101"),
    ],
)
def test_an_encoder_cannot_be_absurd_or_reach_out(folder, change, message):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"encoder": config["encoder"] | change}))
    with pytest.raises(captioner.ModelError, match=message):
        captioner.load(folder)


def test_a_billion_layers_are_not_built(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"architecture": "m2", "decoder": {"encoder_layers": 10**9}})
    )
    with pytest.raises(captioner.ModelError, match="at encoder_layers"):
        load_checkpoint(folder)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "seen.u32"])
def test_a_file_that_never_ends_is_refused(folder, file):
    (folder / file).unlink()
    os.mkfifo(folder / file)
    with pytest.raises(captioner.ModelError, match=f"{file}.*no plain file"):
        load_checkpoint(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 10**6}, "num_hidden_layers is over 64"),
        ({"hidden_size": 40_000}, "larger network than its weights"),
        ({"backbone": "hf-hub:eve/code"}, "none that captioner builds"),
        ({"attn_implementation": "eve/kernel", "_attn_implementation_internal": "eve/kernel"}, None),
    ],
)
def test_a_transformers_config_chooses_no_code_and_no_absurd_size(tmp_path, change, message):
    file = made_up.transformers_folder(tmp_path, "dinov2") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(captioner.ModelError, match=message) if message else contextlib.nullcontext():
        assert load_encoder(describe_encoder(str(tmp_path), 28)).backbone.model.config._attn_implementation == "sdpa"


def test_a_checkpoint_of_format_1_opens_whole():
    """Never write this folder anew: it stands for what users have stored."""
    folder = made_up.ROOT / "tests/released/checkpoint"
    model, expected = captioner.load(folder), json.loads((folder / "expected.json").read_text())
    result = model.caption(made_up.CAT)
    assert result.words == expected["words"]
    np.testing.assert_allclose(result.probabilities, expected["probabilities"], atol=2e-3)
    checkpoint = model.checkpoint
    assert checkpoint.scores["val"].intervals == {"cider": (1.0, 3.0)} and len(checkpoint.history) == 2
    assert "a red ring" in checkpoint.seen and checkpoint.config.data.terms == "Made up for this test."


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@given(data=st.data())
def test_any_change_gives_a_checkpoint_or_a_message(tmp_path_factory, data):
    folder = shutil.copytree(made_up.ROOT / "tests/released/checkpoint", tmp_path_factory.mktemp("changed") / "copy")
    file = folder / data.draw(
        st.sampled_from(["config.json"] * 6 + [name for name in FILES if (folder / name).exists()])
    )
    if file.suffix == ".json":
        whole = {"": json.loads(file.read_text())}
        holder, key = whole, ""
        while isinstance(holder[key], dict) and data.draw(st.integers(0, 9)):
            holder, key = holder[key], data.draw(st.sampled_from(sorted(holder[key]) or [""]))
            holder.setdefault(key, None)
        holder[key] = data.draw(_JSON)
        file.write_text(json.dumps(whole[""]))
    else:
        content, at = file.read_bytes(), data.draw(st.integers(0, 400))
        file.write_bytes(content[:at] + data.draw(st.binary(max_size=4)) + content[at + data.draw(st.integers(0, 4)) :])
    try:
        assert card_text(load_checkpoint(folder)).startswith("---")
    except captioner.CaptionerError as error:
        assert "is not a usable checkpoint" in str(error)
