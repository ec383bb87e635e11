"""Which photos are held out, mixed, or taken for adapting."""

import itertools

import pytest

from tests.made_up import read_split
from tests.training.data.caption_files import TRUTH, coco, photos, read, table, write
from tests.training.data.test_layouts import WITH_SPLITS
from training.data import DataError, mix, open_data, read_photos
from training.data.splits import SPLITS


def numbered(folder, numbers, file="c.csv"):
    return write(folder, {file: table((f"{number}.jpg", text) for number in numbers for text in ("A dog", "A cat"))})


def names(folder, split):
    return {example.photo.name for example in read_split(folder, split)}


def test_the_seeded_split_goes_by_photo_and_not_by_row_or_place(tmp_path):
    forward, other = numbered(tmp_path / "one", range(100)), numbered(tmp_path / "other", range(99, -1, -1))
    train, val, test = (names(forward, split) for split in ("train", "val", "test"))
    assert len(train) + len(val) + len(test) == len(train | val | test) == 100
    assert 4 <= len(val) <= 16 and 4 <= len(test) <= 16
    assert (names(other, "val"), names(other, "test")) == (val, test)


def test_adding_photos_never_holds_out_one_that_was_trained_on(tmp_path):
    trained = [names(numbered(tmp_path, range(count)), "train") for count in range(3, 60, 4)]
    assert all(fewer and fewer <= more for fewer, more in itertools.pairwise(trained))


def test_val_is_taken_from_train_and_no_test_split_is_invented(tmp_path):
    numbered(tmp_path, range(20), "train.csv")
    assert len(names(tmp_path, "train") ^ names(tmp_path, "val")) == 20
    with pytest.raises(DataError, match=r"no test split\. It has train, val.* from the name “train.csv”"):
        read_split(tmp_path, "test")


def test_mixed_data_sets_share_the_limit(tmp_path):
    data = [open_data(numbered(tmp_path / name, range(50))) for name in "pq"]
    assert len(mix(data, "train", None, boxes=False)) == 2 * len(data[0].split("train"))
    assert [example.photo.parent.name for example in mix(data, "train", 5, boxes=False)] == list("ppqqq")


def test_photos_for_adapting_need_no_captions_and_spare_the_test_split(tmp_path):
    assert len(read_photos(write(tmp_path / "bare", photos("deep/down") | {"notes.txt": b"\x81\x8d\x90"}), None)) == 3
    assert [photo.name for photo in read_photos(write(tmp_path / "set", WITH_SPLITS["coco"]), None)] == ["a.jpg"]


def test_a_stray_note_does_not_shrink_the_photos_for_adapting(tmp_path):
    assert (
        len(read_photos(write(tmp_path, photos("", [f"{n}.jpg" for n in range(9)]) | {"3.txt": "Blurred"}), None)) == 9
    )


def test_a_lone_coco_training_file_is_read_whole_and_split_for_training(tmp_path):
    write(tmp_path, photos() | {"captions_train.json": coco(TRUTH)})
    assert read(tmp_path, "train") == TRUTH
    assert [len(mix([open_data(tmp_path)], split, None, boxes=False)) for split in ("train", "val")] == [2, 1]


def dealt(folder):
    data = open_data(folder)
    return {split: {example.photo.name for example in data.split(split)} for split in SPLITS if data.has(split)}


def test_copies_of_a_photo_land_in_one_split_which_is_train_if_any_is_there(tmp_path):
    by_name = dealt(numbered(tmp_path, range(100)))
    train, val, test = (sorted(by_name[split]) for split in SPLITS)
    contents = {f"{number}.jpg": f"{number:03}" + "x" * 5000 for number in range(100)}  # One size, and one end.
    copies = {val[0]: train[0], test[0]: train[0], test[1]: val[1], test[2]: test[3]}
    write(tmp_path, contents | {name: contents[of] for name, of in copies.items()})
    assert dealt(tmp_path) == {
        "train": {*train, val[0], test[0]},
        "val": {*val[1:], test[1]},
        "test": set(test[2:]),
    }


def test_a_small_set_keeps_a_val_photo_that_is_no_copy(tmp_path):
    by_name = dealt(numbered(tmp_path, range(4)))
    single = min(by_name["train"])
    write(tmp_path, {f"{number}.jpg": "same" for number in range(4)} | {single: "another"})
    assert dealt(tmp_path) == {"train": {f"{number}.jpg" for number in range(4)} - {single}, "val": {single}}
    with pytest.raises(DataError, match=r"no test split.* are copies"):
        open_data(tmp_path).split("test")


@pytest.mark.parametrize("layout", ["a split column", "coco"])
def test_a_stated_split_gives_up_a_copy_of_a_training_photo(tmp_path, caplog, layout):
    write(tmp_path, WITH_SPLITS[layout])
    next(tmp_path.rglob("c.jpg")).write_text("a.jpg")
    assert dealt(tmp_path) == {"train": {"a.jpg", "c.jpg"}, "val": {"b.jpg"}}
    assert "1 photos leave the test split" in caplog.text
    with pytest.raises(DataError, match="are copies"):
        read_split(tmp_path, "test")


def test_photos_of_different_sizes_are_never_opened_to_find_copies(tmp_path, monkeypatch):
    write(numbered(tmp_path, range(30)), {f"{number}.jpg": "x" * (number + 1) for number in range(30)})
    monkeypatch.setattr("training.data.copies._tail", pytest.fail)
    assert len(dealt(tmp_path)) == 3
