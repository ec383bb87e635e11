"""The reader's computer: the files that the examples speak of, in a scratch folder."""

import shutil
import types

import pytest
import torch
from torch import nn

import captioner
from tests import made_up
from tests.captioner.importers.test_importers import WONG, their_decoder, word_map
from tests.made_up import CAT, COLOURS, ROOT
from tests.running_app import COFFEE


@pytest.fixture(scope="package")
def shipped_models():
    """While these are held, their encoders load only once, and the stand-in Hub is never asked for them."""
    captioner.judge(CAT, ["a cat"])
    yield [captioner.load(name) for name in ("baseline", "enhanced", "m2", "m2-open")]


@pytest.fixture(scope="package")
def readers_files(tiny_encoder, tiny_run, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    for name, photo in {"photo.jpg": CAT, "a.jpg": CAT, "b.jpg": COFFEE}.items():
        shutil.copy(photo, folder / name)
    shutil.copytree(ROOT / "assets/examples", folder / "assets/examples")
    shutil.copytree(tiny_encoder, folder / "tiny-encoder")
    shutil.copytree(tiny_run, folder / "tiny-model")

    for name in ("holiday", "lists", "my-photos"):
        (folder / name).mkdir()
    shutil.copy(COFFEE, folder / "holiday/coffee.jpg")
    made_up.shape_photo("red", "ring").save(folder / "holiday/ring.heic")

    rows = ["file_name,caption,split"]
    for at, split in enumerate(["train"] * 16 + ["val", "test"] * 2):
        made_up.shape_photo(COLOURS[at % 3], "ring", at).save(folder / f"my-photos/{at}.png")
        rows.append(f"{at}.png,one {COLOURS[at % 3]} ring,{split}")
    (folder / "my-photos/captions.csv").write_text("\n".join(rows))
    shutil.make_archive(folder / "album", "zip", folder / "my-photos")
    made_up.shapes_data(folder / "flickr8k", train=4, val=2, test=2)
    (folder / "settings.toml").write_text('data = ["my-photos", "coco-starter"]\n[decoder]\ndropout = 0.4\n')

    (folder / "lists/names.txt").write_text("ring\notter\n")
    made_up.wordnet_folder(folder / "wordnet", {"ring": (6,), "otter": (5,)})

    classes = types.SimpleNamespace(DecoderWithAttention=nn.Module, Attention=nn.Module)
    torch.save(their_decoder(classes, WONG, tiny_model.encoder.feature_size).state_dict(), folder / "model.pth")
    word_map(WONG, folder)
    (folder / "words.json").rename(folder / "word_dict.json")
    return folder


@pytest.fixture
def scratch(readers_files, shipped_models, tmp_path, monkeypatch):
    """The working folder. It has a cache of its own, since the app opens on any real pair that it finds there."""
    monkeypatch.chdir(folder := shutil.copytree(readers_files, tmp_path / "reader"))
    monkeypatch.setenv("CAPTIONER_CACHE", str(folder / ".cache/captioner"))
    return folder
