import json
import shutil
import types

import pytest

import captioner
from captioner import CaptionerError
from captioner.checkpoint.shipped import STARTERS
from tests import made_up, stand_in_coco
from training.data import DataError, download, open_data, read_photos, remote

ANNOTATIONS = "annotations/annotations_trainval2014.zip"


@pytest.fixture(scope="module")
def files():
    return stand_in_coco.release(2014, train=range(24), val=range(50, 63)) | stand_in_coco.release(
        2017, train=range(6), val=range(6, 12)
    )


@pytest.fixture
def server(files, tmp_path, monkeypatch):
    with stand_in_coco.serve(dict(files)) as server:
        monkeypatch.setenv("CAPTIONER_COCO_URL", server.url)
        monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(download, "_PAUSE_SECONDS", 0)
        yield server


def paths(server):
    return sorted(path for path, _ in server.requests)


def test_the_training_photos_come_as_one_archive_and_only_once(server, tmp_path):
    for _ in range(2):
        examples = open_data("coco2014").split("train")
    assert paths(server) == [ANNOTATIONS, "zips/train2014.zip"]
    assert [example.photo.read_bytes() for example in examples] == [
        server.files[f"train2014/{key:012}.jpg"] for key in range(24)
    ]
    assert not [*tmp_path.rglob("*.zip"), *tmp_path.rglob("*.part")]


def test_a_limit_fetches_only_the_photos_needed(server):
    examples = open_data("coco2014").split("train", 5)
    assert paths(server) == [ANNOTATIONS, *(f"train2014/{example.id:012}.jpg" for example in examples)]
    assert len(examples) == 5


def test_val_and_test_are_apart_and_have_boxes(server):
    val, test = (open_data("coco2014").split(split, photos=False) for split in ("val", "test"))
    assert sorted(example.id for example in val + test) == [*range(50, 61), 62]  # The starters learned from photo 61.
    assert all(example.boxes[0].category == "ring" for example in val + test)
    assert paths(server) == [ANNOTATIONS]


def test_coco_starter_fetches_the_listed_photos_from_either_folder(server, tmp_path, monkeypatch):
    (tmp_path / "ids.json").write_text(json.dumps({"train": [1, 4, 7], "val": [8], "test": [9]}))
    monkeypatch.setattr(remote, "STARTER_IDS", tmp_path / "ids.json")
    assert [example.id for example in open_data("coco-starter").split("train")] == [1, 4, 7]
    assert paths(server)[1:] == [f"train2017/{1:012}.jpg", f"train2017/{4:012}.jpg", f"val2017/{7:012}.jpg"]


def test_the_listed_ids_are_as_many_as_the_starters_had():
    ids, scores = (
        json.loads(remote.STARTER_IDS.read_text()),
        json.loads((STARTERS / "enhanced/scores.json").read_text()),
    )
    trained_on = json.loads((STARTERS / "enhanced/config.json").read_text())["data"]["photos"]
    assert [len(ids[split]) for split in ids] == [trained_on, scores["val"]["photos"], scores["test"]["photos"]]
    assert len({key for split in ids.values() for key in split}) == sum(map(len, ids.values()))


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_goes_on_where_it_stopped(server, tmp_path, honours_ranges):
    server.stop_at, server.honours_ranges = 1000, honours_ranges
    with pytest.raises(DataError, match="same command goes on"):
        download.download(f"{server.url}/{ANNOTATIONS}", tmp_path / "a.zip")
    assert not (tmp_path / "a.zip").exists()
    server.stop_at = None
    download.download(f"{server.url}/{ANNOTATIONS}", tmp_path / "a.zip")
    assert server.requests[-1] == (ANNOTATIONS, 1000 if honours_ranges else 0)
    assert (tmp_path / "a.zip").read_bytes() == server.files[ANNOTATIONS]


@pytest.mark.parametrize("surplus", [b"", b"too much"])
def test_a_part_that_is_whole_or_too_long(server, tmp_path, surplus):
    (tmp_path / "a.zip.part").write_bytes(server.files[ANNOTATIONS] + surplus)
    download.download(f"{server.url}/{ANNOTATIONS}", tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == server.files[ANNOTATIONS]


@pytest.mark.parametrize("name", ["../outside.json", "/outside.json", "annotations\\..\\..\\outside.json"])
def test_an_archive_cannot_write_outside_its_folder(server, tmp_path, name):
    (tmp_path / "a.zip").write_bytes(stand_in_coco.zipped({"fine.json": "{}", name: "{}"}))
    with pytest.raises(DataError, match="outside the folder"):
        download.unpack(tmp_path / "a.zip", tmp_path / "inner", lambda name: True)
    assert not list(tmp_path.rglob("*.json"))


def test_a_damaged_archive_is_fetched_anew(server, files):
    server.files[ANNOTATIONS] = files[ANNOTATIONS].replace(b"A red ring", b"A rod ring")
    with pytest.raises(DataError, match="Bad CRC"):
        open_data("coco2014").split("train", 1)
    server.files[ANNOTATIONS] = files[ANNOTATIONS]
    assert open_data("coco2014").split("train")[0].captions == ("A red ring.",)


def test_refusals_are_named(server, monkeypatch):
    server.content_type = "text/html"
    with pytest.raises(DataError, match="a web page came"):
        open_data("coco2014").split("val")
    del server.files[ANNOTATIONS]
    with pytest.raises(DataError, match="404 Not Found"):
        open_data("coco2014").split("val")


def test_the_room_is_checked_before_the_photos_come(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1_000_000))
    with pytest.raises(CaptionerError, match=r"train2014\.zip.* needs 7\.92MB .* 1\.00MB free"):
        open_data("coco2014").split("train")
    assert paths(server) == [ANNOTATIONS]


def test_training_on_it_credits_it_and_skips_a_photo_that_is_gone(server, tiny_encoder, tmp_path, capsys):
    gone = open_data("coco2014").split("train", 12, photos=False)[0].photo.name
    del server.files[f"train2014/{gone}"]
    assert made_up.train("coco2014", tmp_path / "run", tiny_encoder, "--limit", "12", "--epochs", "1") == 0
    data = captioner.load(tmp_path / "run").checkpoint.config.data
    assert (data.name, data.photos, data.terms) == ("MS-COCO", 11, remote.COCO_TERMS)
    assert gone in capsys.readouterr().err


def test_photos_that_are_gone_stay_a_matter_of_skipping(server):
    for key in range(50, 62):
        del server.files[f"val2014/{key:012}.jpg"]
    for _ in range(2):
        assert sum(example.photo.exists() for example in open_data("coco2014").split("val2014")) == 1


def test_adapting_fetches_no_annotations(server, tmp_path, monkeypatch):
    (tmp_path / "ids.json").write_text(json.dumps({"train": [7, 1, 4]}))
    monkeypatch.setattr(remote, "STARTER_IDS", tmp_path / "ids.json")
    photos = read_photos("coco-starter", None)
    assert [(photo.parent.name, int(photo.stem)) for photo in photos if photo.exists()] == [
        ("val2017", 7),
        ("train2017", 1),
        ("train2017", 4),
    ]
    assert all(path.endswith(".jpg") for path in paths(server))


def test_the_second_address_is_used_only_when_the_first_fails_and_is_named(server, monkeypatch, caplog):
    monkeypatch.delenv("CAPTIONER_COCO_URL")
    with stand_in_coco.serve({ANNOTATIONS: server.files[ANNOTATIONS]}) as first:
        monkeypatch.setattr(remote, "_SERVERS", (first.url, server.url))
        data = open_data("coco2014")
        before = data.to_download(2)
        data.split("train", photos=False)
        assert not server.requests and "Trying" not in caplog.text
        assert all(example.photo.exists() for example in data.split("train", 2))
    assert f"Trying {server.url} instead" in caplog.text
    assert (before, data.to_download(2)) == (253_000_000 + 6 * 165_000, 4 * 165_000)
