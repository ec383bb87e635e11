"""`captioner-train tune`, and what every run says of itself."""

import io
import shutil

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import captioner
from captioner.language.lexicon import RARE
from captioner.models.naming.slots import SlotNamer
from tests import made_up
from training import train_cli


def own_set(folder, shapes, count, word="hoop"):
    """One caption for each photo, with another word for "ring"."""
    folder.mkdir()
    for at, example in enumerate(made_up.read_split(shapes, "train")[:count]):
        shutil.copy(example.photo, folder)
        caption = example.captions[0].replace("ring", word).replace("white", "snow" if at == 3 else "white")
        (folder / f"{example.photo.stem}.txt").write_text(caption)
    return folder


def tune(data, out, init, *more):
    return train_cli.main(["tune", *map(str, ["--data", data, "--out", out, "--init", init, *more])])


def test_it_learns_a_new_word_keeps_the_rest_and_says_so(tiny_run, shapes, tmp_path, capsys):
    out = tmp_path / "my model"
    assert tune(own_set(tmp_path / "own", shapes, 150), out, tiny_run) == 0
    said = capsys.readouterr().out
    assert "Words learned: hoop." in said and "under 2 times: snow." in said and "before  a " in said
    assert f"captioner-demo --baseline {tiny_run} --enhanced '{out}' --open" in said
    examples = made_up.read_split(shapes, "test")
    captions = captioner.load(out).caption_many(example.photo for example in examples)
    wanted = [example.captions[1].replace("ring", "hoop").split()[:3] for example in examples]
    assert sum(caption.words[:3] == words for caption, words in zip(captions, wanted, strict=True)) >= 30


@pytest.mark.parametrize(("count", "status"), [(2, 1), (19, 1), (20, 0)])
def test_it_takes_twenty_photos(count, status, tiny_run, shapes, tmp_path, capsys):
    assert tune(own_set(tmp_path / "own", shapes, count), tmp_path / "out", tiny_run, "--epochs", 1) == status
    assert (f"needs 20 photos with captions, and “own” has {count}" in capsys.readouterr().err) == bool(status)


def test_a_word_past_the_cut_is_not_called_learned(tiny_run, tmp_path, capsys):
    for at in range(20):
        made_up.shape_photo("red", "ring", at).save(tmp_path / f"{at}.png")
        (tmp_path / f"{at}.txt").write_text(f"a hoop {'on white ' * 12}zorblat")
    assert tune(tmp_path, tmp_path / ".out", tiny_run, "--epochs", 1) == 0
    out = capsys.readouterr().out
    assert "Words learned: hoop." in out and "only after the cut at 24 tokens: zorblat." in out


def test_a_name_that_the_captions_pass_over_is_no_longer_forced(open_run, shapes, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SlotNamer, "best", lambda self, whole, banned=(): self.candidate("otter", whole))
        assert tune(own_set(tmp_path / "own", shapes, 24), tmp_path / "out", open_run, "--epochs", 1) == 0
    counts = {name.text: name.mentions for name in captioner.load(tmp_path / "out").namer.lexicon.names}
    assert (counts["otter"], counts["sheep"]) == (RARE, 0)


def test_a_run_warns_of_its_sizes_and_shows_its_captions_and_losses(tiny_run, shapes, tmp_path, capsys):
    data, out = own_set(tmp_path / "own", shapes, 40), tmp_path / "out"
    assert train_cli.main(["m2", *map(str, ["--init", tiny_run, "--data", data, "--out", out, "--epochs", 2])]) == 0
    said = capsys.readouterr().err
    assert "warm-up of 10000 steps outlasts" in said and "so its scores are mostly chance" in said
    assert "Leaving out 1 new words that occur under 5 times, such as snow" in said
    assert said.count("val loss") == 2 and ".png: a " in said
    board = EventAccumulator(str(out / "tensorboard")).Reload()
    assert {"val/loss", "val/doubly_stochastic", "train/doubly_stochastic"} <= set(board.Tags()["scalars"])
    assert 0 < board.Scalars("val/loss")[-1].value < 5
    assert Image.open(io.BytesIO(board.Images("val/photo_1")[1].encoded_image_string)).width == 240
    assert board.Tensors("val/caption_1")[1].tensor_proto.string_val[0].decode().strip() in said
