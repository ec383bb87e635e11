"""From a plain module to a model that does all that ours do."""

import json
import logging
import re
import sys
import types

import numpy as np
import pytest
from IPython.display import DisplayHandle
from torch import nn

import captioner
from captioner import CaptionerError, ModelError, OptionError, explain
from tests import made_up, own_decoders
from tests.own_decoders import Blunt, mine_but
from training import lab
from training.disk import locked
from training.features import cache

PHOTO = made_up.shape_photo("red", "ring")


class Mine(own_decoders.Mine):
    """The tiny encoder's cells differ so little that it would take many epochs to notice them."""

    def __init__(self, feature_size, vocabulary_size):
        super().__init__(feature_size, vocabulary_size)
        self.norm = nn.BatchNorm1d(feature_size)

    def start(self, cells):
        return super().start(self.norm(cells.mean(1))[:, None])


class Changed(Mine):
    def logits(self, hidden):
        return self.output(hidden.relu())


@pytest.fixture(scope="module")
def train(shapes, tiny_encoder):
    def train(module, out, **settings):
        usual = {"limit": 12, "epochs": 1, "encoder": str(tiny_encoder), "min_word_count": 1, "warmup_steps": 0}
        return lab.train(module, shapes, out, **usual | settings)

    return train


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab") / "mine"
    return folder, train(Mine, str(folder), limit=96, epochs=6, batch_photos=8, learning_rate=0.02)


def test_it_learns_to_read_the_photo(run, shapes):
    _, model = run
    assert made_up.shapes_named_right(model, shapes) >= 24
    assert (model.about.name, model.about.notes, len(model.about.history)) == ("Mine", (), 6)


def test_steering_and_the_explanations_work(run):
    _, model = run
    caption = model.caption(PHOTO, 4)
    assert model.caption(PHOTO, prefix="a blue", require=["square"]).words[:3] == ["a", "blue", "square"]
    assert not model.caption(PHOTO, hide=[[1, 0]]).attention[..., :3].any()
    assert model.score(PHOTO, caption.text).log_prob == pytest.approx(caption.log_prob, abs=1e-4)
    assert explain.search_tree(model, PHOTO, 4).n_best[0].caption.text == caption.text
    assert np.abs(explain.integrated_gradients(model, PHOTO, caption).maps[1]).sum() > 0.1
    assert len(explain.neighbours(model, "red", 3)) == 3
    with pytest.raises(OptionError, match="Mine returns one map for each word"):
        explain.head_effects(model, PHOTO, caption, 1)


def test_the_checkpoint_is_plain_data_and_opens_only_with_its_class(run):
    folder, model = run
    assert {file.suffix for file in folder.glob("*.*")} <= {".json", ".safetensors", ".md", ".toml", ".u32", ""}
    assert json.loads((folder / "config.json").read_text())["decoder"] == {"name": "Mine"}
    assert "decoder=Mine" in (folder / "README.md").read_text(encoding="utf-8")
    assert captioner.load(folder, decoder=Mine).caption(PHOTO).log_prob == model.caption(PHOTO).log_prob
    with pytest.raises(ModelError, match=r"holds no code.*load\(folder, decoder=Mine\)"):
        captioner.load(folder)
    with pytest.raises(ModelError, match="Blunt is not the class that it was trained with: they differ in embedding"):
        captioner.load(folder, decoder=Blunt)
    with pytest.raises(ModelError, match="the weights fit, but it computes something else"):
        captioner.load(folder, decoder=Changed)
    with pytest.raises(ModelError, match="Leave out the argument decoder"):
        captioner.load("baseline", decoder=Mine)


def test_a_second_run_begins_anew_keeps_the_first_and_encodes_nothing(train, tmp_path, monkeypatch, capsys):
    train(Mine, tmp_path / "mine")
    first = made_up.contents(tmp_path / "mine")
    assert re.search(r"Epoch 1: loss \d.*CIDEr.*\n  val-\d+\.png: \w", capsys.readouterr().err)
    monkeypatch.setattr(cache, "encode_photos", lambda *arguments: pytest.fail("It encodes again."))

    assert len(train(Changed, tmp_path / "mine").about.history) == 1
    assert f"is now in “{tmp_path / 'mine-1'}”" in (printed := capsys.readouterr().err) and "Epoch 1:" in printed
    assert made_up.contents(tmp_path / "mine-1") == first != made_up.contents(tmp_path / "mine")

    assert train(Blunt, tmp_path / "mine").caption(PHOTO).attention is None
    assert captioner.load(tmp_path / "mine-2", decoder=Changed).about.name == "Changed"
    assert logging.getLogger("training").propagate and not logging.getLogger("training").handlers


@pytest.mark.parametrize(
    ("module", "settings", "message"),
    [
        (mine_but(attend=Mine.scores), {}, "does not sum to 1"),
        (Mine, {"learning_rat": 0.1}, "no setting “learning_rat”. Try learning_rate"),
        (Mine, {"epochs": 0}, "at epochs"),
        (Mine, {"limit": 0}, "The limit is a number of photos"),
    ],
)
def test_a_refused_call_leaves_the_earlier_run_in_its_place(train, run, module, settings, message):
    with pytest.raises(CaptionerError, match=message):
        train(module, run[0], **settings)
    assert list(run[0].parent.iterdir()) == [run[0]]


def test_no_other_folder_is_moved(train, run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CaptionerError, match="is no training run"):
        train(Mine, tmp_path)
    with locked(run[0]), pytest.raises(CaptionerError, match="Another command is training"):
        train(Mine, run[0])
    assert (tmp_path / "notes.txt").exists() and run[0].exists()


def test_a_notebook_gets_a_table_of_photos_that_grows(train, tmp_path, monkeypatch, capsys):
    shown = []
    monkeypatch.setitem(sys.modules, "ipykernel", sys.modules.get("ipykernel", types.ModuleType("ipykernel")))
    for method in ("display", "update"):
        monkeypatch.setattr(DisplayHandle, method, lambda self, value, raw: shown.append(value["text/html"]))
    train(Mine, tmp_path / "mine", limit=17, batch_photos=1)
    assert [re.findall(r"<th>(\d+)", table) for table in shown] == [[], ["0"], ["0", "16"]]
    assert shown[-1].count("<img") == 4
    printed = capsys.readouterr()
    assert "Epoch 1/1" in printed.out and "val loss" in printed.out and ".png" not in printed.out and not printed.err
