"""A run never validates on what it learns, and a stored one goes on with the data as it first read them."""

import json
import shutil

import pytest

from tests import made_up
from tests.training.test_tuning import tune
from training.data import open_data
from training.loop.run_folder import SETTINGS


def shapes_in(folder, numbers):
    folder.mkdir()
    for at in numbers:
        made_up.shape_photo("red", "ring", at).save(folder / f"{at}.png")
        (folder / f"{at}.txt").write_text("A red ring.\n\nIt is round.<|im_end|>")
    return folder


def trained_on(run):
    config = json.loads(
        next(file for name in ("tuning.json", "config.json") if (file := run / name).exists()).read_text()
    )
    return config["data"]["photos"], config["data"]["captions"]


@pytest.mark.usefixtures("short_summary")
@pytest.mark.parametrize("kind", ["checkpoint", "adapters"])
def test_a_run_resumes_on_the_split_that_it_began_with(kind, tiny_encoder, tiny_captioner, tmp_path, monkeypatch):
    def train(out, epochs):
        if kind == "adapters":
            steady = "--set", "decay=0.9", "--set", "warmup_steps=2"  # Else they follow from the epochs.
            return tune(data, out, tiny_captioner("llava")[0], "--epochs", epochs, *steady)
        return made_up.train(data, out, tiny_encoder, "--epochs", epochs)

    data, old, new = shapes_in(tmp_path / "data", range(30)), tmp_path / "old", tmp_path / "new"
    training, val = (open_data(data).split(name) for name in ("train", "val"))
    shutil.copy(training[0].photo, val[0].photo)
    with monkeypatch.context() as patch:
        patch.setattr("training.loop.run_folder.READING", 1)
        assert train(old, 1) == 0
    settings = json.loads((old / SETTINGS).read_text())
    del settings["reading"]  # Such runs do not record it.
    (old / SETTINGS).write_text(json.dumps(settings))

    assert [train(old, 2), train(old, 3), train(new, 1), train(new, 2)] == [0] * 4
    assert len(made_up.history(old)) == 3 and trained_on(old) == (len(training), 2 * len(training))
    assert len(made_up.history(new)) == 2 and trained_on(new) == (len(training) + 1, len(training) + 1)


def test_val_leaves_out_what_another_data_set_trains_on(tiny_encoder, tmp_path, capsys):
    data, other = shapes_in(tmp_path / "data", range(30)), shapes_in(tmp_path / "other", range(30, 90))
    learned, val = open_data(data).split("train"), open_data(other).split("val")
    flags = "--epochs", 1, "--val-data", other
    shutil.copy(learned[0].photo, val[0].photo)
    assert made_up.train(data, tmp_path / "run", tiny_encoder, *flags) == 0
    assert json.loads((tmp_path / "run/scores.json").read_text())["val"]["photos"] == len(val) - 1
    for source, copy in zip(learned, val, strict=False):
        shutil.copy(source.photo, copy.photo)
    assert made_up.train(data, tmp_path / "none", tiny_encoder, *flags) == 1
    assert "is a training photo too" in capsys.readouterr().err
