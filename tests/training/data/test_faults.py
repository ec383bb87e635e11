"""What is ambiguous, missing or left unread in a data set is named."""

import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.made_up import read_split
from tests.training.data.caption_files import (
    CSV,
    RECORDS,
    ROWS,
    TOKENS,
    TRUTH,
    json_lines,
    photos,
    read,
    table,
    workbook,
    write,
)
from training.data import DataError, open_data


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"c.csv": "image,caption\na.jpg,A dog\nb.jpg,A dog, running\n"}, r"c\.csv”, line 3: 3 cells"),
        ({"c.csv": "a.jpg,A dog\nb.jpg,A dog, running\n"}, r"c\.csv”, line 2: both column 2 and column 3"),
        ({"c.csv": 'image,caption\n\na.jpg,"A dog\nb.jpg,A cat\n'}, r"c\.csv”, line 3: a quotation mark"),
        ({"c.csv": "Title\nimage,text,description\na.jpg,A,B\n"}, r"line 2: both “text” and “description”"),
        ({"c.csv": "image,caption,split\na.jpg,A dog,holdout\n"}, "line 2: the split “holdout”"),
        ({"c.csv": "image,caption,split\na.jpg,A dog,val\nb.jpg,A cat,\n"}, "line 3: no split"),
        ({"c.csv": "image,caption,split\na.jpg,A dog,val\na.jpg,A cat,train\n"}, "line 3: .* in val at .*line 2"),
        ({"c.csv": "image,caption\nx.jpg,A dog\n", "p/x.jpg": "1", "q/x.jpg": "22"}, r"line 2: “x\.jpg” could be"),
        ({"c.jsonl": '{"image": "a.jpg", "caption": "A"}\n{"image": \n'}, "line 2: this is not valid JSON"),
        ({"c.jsonl": '{"image": "a.jpg", "caption": 7}\n'}, "line 1: a caption must be text"),
        ({"c.jsonl": '{"image": "a.jpg", "label": "dog"}\n'}, "line 1: expected the names"),
        ({"c.json": '[{"image": "a.jpg", "en": "A dog", "de": "Ein Hund"}]'}, "entry 1: both “en” and “de”"),
        ({"c.json": json.dumps({"old": RECORDS, "new": RECORDS})}, "both “old” and “new”"),
        ({"c.json": '{"title": "My photos", "tags": ["a b"]}'}, "No captions were found"),
        ({"c.csv": f"image,caption\na.jpg,A dog\nb.jpg,{'x' * 200_000}\n"}, "line 3: a cell has over .* Shorten"),
        ({"c.parquet": b"PAR1"}, "cannot be read as Parquet"),
        ({"c.xls": b"PK"}, r"c\.xls” cannot be read as it is"),
        ({"c.token": TOKENS + "oops\n"}, "line 7: expected"),
        ({"c.token": TOKENS, "train.txt": "a.jpg", "val.txt": "b.jpg\na.jpg"}, r"val\.txt”, line 2: .* train split"),
        ({"train.csv": CSV, "test.csv": table(ROWS[2:3])}, r"train\.csv”, line 4: .* in test at .*test\.csv”, line 1"),
        ({"train/x.jpg": "", "train/x.txt": "A cat", "a.txt": "A dog"}, r"a\.txt”: no split is given"),
        (
            {"c.csv": "photo,caption,student\na.jpg,A dog,Ada\nb.jpg,A big, fat cat\n"},
            "line 3: the caption seems to go on",
        ),
        ({"c.csv": "Photo,What is it,Comment\na.jpg,A big fat cat,blurry\n"}, "line 1: both “What is it” and"),
        ({"c.csv": "image,comment,描述\na.jpg,ok,两只狗在跑\n"}, "line 1: both “描述” and"),
        ({"c.csv": "Photo,Comment,My caption\na.jpg,Far too dark to see,A cat\n"}, "line 1: both “My caption” and"),
        ({"c.csv": "C:/mon/a.jpg,A dog\nC:/tue/a.jpg,A cat\n"}, "line 2: .* can only mean"),
        ({"c.csv": b"image,caption\na.jpg,A\0dog\n"}, "line 2: this is not plain text"),
        ({"c.csv": CSV.encode("utf-16")[:-1]}, "this is not plain text"),
        ({"c.xlsx": b"PK"}, r"c\.xlsx” cannot be read as an Excel"),
        ({"one.csv": CSV, "two.csv": table(ROWS[:1])}, r"Both .*one\.csv.* and .*two\.csv"),
        ({"c.csv": CSV, "a.txt": "A dog"}, r"Both .*c\.csv.* and text files"),
        ({"a.txt": "A dog", "a.png": ""}, r"a\.txt”, line 1: this could describe"),
        ({"d.json": '{"images": [{"filename": "a.jpg", "sentences": 3}]}'}, r"at images\.0\.sentences"),
    ],
)
def test_what_is_ambiguous_is_named_by_file_and_line(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        read_split(write(tmp_path, photos() | files), "all")


def test_empty_captions_are_counted_and_listed(tmp_path, caplog):
    write(tmp_path, photos() | {"c.csv": "image,caption\na.jpg,A dog\na.jpg,#N/A\nb.jpg,\n,A cat\n"})
    assert read(tmp_path) == {"a.jpg": ("A dog",)}
    empty, nameless = (record.getMessage() for record in caplog.records if record.levelno == logging.WARNING)
    assert "(2)" in empty and "line 3" in empty and "line 4" in empty
    assert "(1)" in nameless and "line 5" in nameless


def test_a_missing_photo_is_not_replaced_by_a_namesake(tmp_path):
    rows = table([("file_name", "text"), ("a.jpg", "A dog"), ("b.jpg", "A cat")])
    write(tmp_path, {"train/metadata.csv": rows, "train/a.jpg": "", "test/b.jpg": ""})
    assert {example.photo for example in read_split(tmp_path, "all")} == {
        tmp_path / "train" / n for n in ("a.jpg", "b.jpg")
    }


@given(
    name=st.sampled_from(["c.csv", "c.jsonl", "train.txt", "c.json"]),
    parts=st.lists(st.sampled_from([*',;\t|"\n\n#0{}[]:\0', "a.jpg", "image", "caption", "split", "val", "A dog"])),
)
def test_any_file_gives_captions_or_a_message(tmp_path_factory, name, parts):
    folder = write(tmp_path_factory.mktemp("any"), photos() | {name: "".join(parts)})
    try:
        assert all(example.captions for example in read_split(folder, "all"))
    except DataError as error:
        assert folder.name in str(error)


def test_a_missing_folder_is_not_replaced_by_another(tmp_path):
    write(tmp_path, {"mon/a.jpg": "", "c.csv": "mon/a.jpg,A dog\ntue/a.jpg,A cat\n"})
    assert {example.photo.parent.name: example.captions for example in read_split(tmp_path, "all")} == {
        "mon": ("A dog",),
        "tue": ("A cat",),
    }


def test_a_first_record_without_a_caption_is_skipped_like_any_other(tmp_path, caplog):
    assert read(write(tmp_path, photos() | {"c.jsonl": json_lines([{"image": "d.jpg"}, *RECORDS])})) == TRUTH
    assert "captions (1)" in caplog.text and "line 1" in caplog.text


def test_one_photo_is_named_as_too_few(tmp_path):
    with pytest.raises(DataError, match="only one photo"):
        open_data(write(tmp_path, photos() | {"c.csv": table(ROWS[:1])})).split("val")


@given(
    st.recursive(
        st.sampled_from([None, 1, "a.jpg", "A dog", "gpt"]),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["image", "caption", "a.jpg", "from", "x"]), inner)
        ),
        max_leaves=8,
    )
)
def test_any_json_gives_captions_or_a_message(tmp_path_factory, value):
    folder = write(tmp_path_factory.mktemp("any"), photos() | {"c.json": json.dumps(value)})
    try:
        assert all(example.captions for example in read_split(folder, "all"))
    except DataError as error:
        assert folder.name in str(error)


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl"])
def test_ids_that_would_mean_other_rows_photos_give_way_to_names(tmp_path, name):
    rows = [{"image_id": at, "Datei": f"{at + 1}.jpg", "caption": f"Photo {at + 1}"} for at in range(3)]
    text = json_lines(rows) if name == "c.jsonl" else table([list(rows[0]), *(row.values() for row in rows)])
    write(tmp_path, {f"{at}.jpg": f"{at}.jpg" for at in (1, 2, 3)} | {name: text})
    assert read(tmp_path) == {f"{at}.jpg": (f"Photo {at}",) for at in (1, 2, 3)}


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"c.csv": CSV, "mine.xlsx": workbook(mine=[["Photo", "Caption"], ROWS[0]])}, "mine.xlsx” may hold some"),
        ({"c.csv": CSV, "a.caption": "A cat"}, "a.caption” may hold some"),
    ],
)
def test_captions_that_are_not_read_are_named(tmp_path, caplog, files, note):
    assert read(write(tmp_path, photos() | files)) == TRUTH and note in caplog.text


def test_a_large_file_that_is_not_read_is_named(tmp_path, caplog):
    files = {"c.csv": CSV, "mine.json": json.dumps(TRUTH) + " " * 20_000_000}
    assert read(write(tmp_path, photos() | files)) == TRUTH and "mine.json” may hold some" in caplog.text


def test_a_damaged_split_is_named_beside_a_sound_one(tmp_path, caplog):
    files = {"test.csv": CSV, "train.json": json.dumps(TRUTH)[:-9], "notes.json": "{"}
    assert read(write(tmp_path, photos() | files), "test") == TRUTH
    assert "train.json” is not valid JSON at line 1" in caplog.text and "notes.json" not in caplog.text
    with pytest.raises(DataError, match=r"train\.json” is not valid JSON"):
        read(tmp_path, "all")


@pytest.mark.parametrize("form", ["{}", "[{}]", '{{"caption": {}}}'])
def test_a_photo_that_is_a_key_several_times_keeps_every_caption(tmp_path, form):
    pairs = ", ".join(f'"{name}": {form.format(json.dumps(caption))}' for name, caption in ROWS)
    assert read(write(tmp_path, photos() | {"c.json": f"{{{pairs}}}"})) == TRUTH


def test_a_record_that_repeats_its_keys_keeps_every_caption(tmp_path):
    fields = (
        [f'"image": "{name}", "caption": {json.dumps(caption)}' for caption in captions]
        for name, captions in TRUTH.items()
    )
    lines = "".join(f"{{{', '.join(row)}}}\n" for row in fields)
    assert read(write(tmp_path, photos() | {"c.jsonl": lines})) == TRUTH
