"""The same captions, in every layout and as people's programs save them."""

import csv
import io
import itertools
import json
import logging
import unicodedata

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.made_up import read_split
from training.data import DataError, mix, open_data, read_photos
from training.data.text import read_text

TRUTH = {
    "a.jpg": ("Un café, très chaud.", 'A "stop" sign; red'),
    "b.jpg": ("A dog",),
    "c.jpg": ("One", "Two men", "Three of them"),
}
SPLITS = {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}
ROWS = [(name, caption) for name, captions in TRUTH.items() for caption in captions]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def photos(folder="", names=TRUTH):
    return {f"{folder}/{name}".lstrip("/"): name for name in names}


def table(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def coco(names):
    images = [{"id": ord(name[0]), "file_name": name} for name in names]
    notes = [{"image_id": ord(name[0]), "caption": caption} for name, caption in ROWS if name in names]
    return json.dumps({"images": images, "annotations": notes})


def read(folder, split="all"):
    """Each photo's captions, by the name that the photo's file holds."""
    return {example.photo.read_text(): example.captions for example in read_split(folder, split)}


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(records)), content := io.BytesIO())
    return content.getvalue()


def stored(name, path=None):
    return {"bytes": name.encode(), "path": path}


def turns(name, text):
    asked = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "What is this?"}]}
    return {"images": [name], "messages": [asked, {"role": "assistant", "content": [{"type": "text", "text": text}]}]}


RECORDS = [{"image": name, "caption": text} for name, text in ROWS]
TOKENS = "".join(f"{name}#{number}\t{caption}\n" for number, (name, caption) in enumerate(ROWS))
KAGGLE_30K = "image_name| comment_number| comment\n" + "".join(
    f"{name}| {number}{'  ' if name == 'b.jpg' else '|'} {caption}\n" for number, (name, caption) in enumerate(ROWS)
)
CSV = table([("file_name", "caption"), *ROWS])
IN_SPLIT_FOLDERS = {f"{split}/{name}": name for name, split in SPLITS.items()}

WITH_SPLITS = {
    "records under splits": photos()
    | {"c.json": json.dumps({split: [{"image": name, "text": TRUTH[name]}] for name, split in SPLITS.items()})},
    "records under COCO's names": photos("images")
    | {f"captions_{split}.json": json.dumps({name: TRUTH[name]}) for name, split in SPLITS.items()},
    "a sheet for each split": photos()
    | {"c.xlsx": workbook(**{split: [row for row in ROWS if row[0] == name] for name, split in SPLITS.items()})},
    "the Hub's parquet": {
        f"data/{split}-0000{shard}-of-00002.parquet": parquet(
            [{"image": stored(name, name), "text": TRUTH[name]}] * (1 - shard)
        )
        for name, split in SPLITS.items()
        for shard in (0, 1)
    },
    "coco": {f"captions_{split}.json": coco([name]) for name, split in SPLITS.items()} | photos("images"),
    "coco under other names": {f"{split}/_notes.json": coco([name]) for name, split in SPLITS.items()}
    | IN_SPLIT_FOLDERS,
    "karpathy": photos("val2014")
    | {
        "dataset.json": json.dumps(
            {
                "images": [
                    {
                        "filepath": "val2014",
                        "filename": name,
                        "split": SPLITS[name].replace("train", "restval"),
                        "sentences": [{"raw": caption, "tokens": ["x"]} for caption in captions],
                    }
                    for name, captions in TRUTH.items()
                ]
            }
        )
    },
    "flickr8k": photos("Flicker8k_Dataset", [*TRUTH, "unlisted.jpg"])
    | {
        "Flickr8k_text/Flickr8k.token.txt": TOKENS + "unlisted.jpg#0\tA cat\ngone.jpg.1#0\tA cat\n",
        "Flickr8k_text/Flickr8k.lemma.token.txt": TOKENS.replace("men", "man"),
        "Flickr8k_text/ExpertAnnotations.txt": "a.jpg\tb.jpg#2\t1\t1\t2\n",
        "Flickr8k_text/Flickr_8k.trainImages.txt": "a.jpg\r\n",
        "Flickr8k_text/Flickr_8k.devImages.txt": "b.jpg\n",
        "Flickr8k_text/Flickr_8k.testImages.txt": "c.jpg",
    },
    "flickr30k": {f"flickr30k-images/{ord(name[0])}.jpg": name for name in TRUTH}
    | {"results_20130124.token": "".join(f"{ord(name[0])}.jpg#0\t{caption}\n" for name, caption in ROWS)}
    | {f"{split}.txt": f"{ord(name[0])}\n" for name, split in SPLITS.items()},
    "imagefolder": IN_SPLIT_FOLDERS
    | {
        f"{split}/metadata.jsonl": json_lines([{"file_name": name, "text": TRUTH[name]}])
        for name, split in SPLITS.items()
    },
    "imagefolder with one table": IN_SPLIT_FOLDERS
    | {"metadata.csv": table([("file_name", "text"), *((f"{SPLITS[name]}/{name}", text) for name, text in ROWS)])},
    "a split column": photos()
    | {"c.csv": table([("Split", "image", "caption"), *((SPLITS[row[0]].upper(), *row) for row in ROWS)])},
    "a table for each split": photos("pictures")
    | {f"{split}.csv": table(row for row in ROWS if row[0] == name) for name, split in SPLITS.items()},
    "text files": IN_SPLIT_FOLDERS
    | {"cover.png": ""}
    | {f"{split}/{name[0]}.txt": "\n".join(TRUTH[name]) for name, split in SPLITS.items()},
}
WITHOUT_SPLITS = {
    "a list of records": photos() | {"c.json": json.dumps(RECORDS, indent=1), "config.json": '{"title": "My set"}'},
    "a record on each line of a list": photos()
    | {"c.json": "[\n" + ",\n".join(json.dumps({"file_name": n, "caption": text}) for n, text in ROWS) + "\n]"},
    "a list that is called JSON Lines": photos() | {"c.jsonl": json.dumps(RECORDS)},
    "a list of pairs": photos() | {"c.json": json.dumps(ROWS)},
    "keyed by photo": photos() | {"c.json": json.dumps(TRUTH)},
    "keyed by name": photos() | {"c.json": json.dumps({name[0]: {"captions": own} for name, own in TRUTH.items()})},
    "keyed by number": photos() | {"c.json": json.dumps(dict(enumerate(RECORDS)))},
    "under a key": photos() | {"c.json": json.dumps({"info": {"by": "A club"}, "annotations": RECORDS})},
    "keyed by photo under a key": photos() | {"c.json": json.dumps({"version": 1, "data": TRUTH})},
    "columns": photos() | {"c.json": json.dumps({"image": [n for n, _ in ROWS], "text": [text for _, text in ROWS]})},
    "nested captions": photos()
    | {"c.json": json.dumps([{"img": {"path": n}, "all": [{"raw": t} for t in own]} for n, own in TRUTH.items()])},
    "turns": photos() | {"c.jsonl": json_lines(turns(*row) for row in ROWS)},
    "turns with from and value": photos()
    | {
        "c.json": json.dumps(
            [
                {"image": n, "talk": [{"from": "human", "value": "Say it."}, {"from": "gpt", "value": t}]}
                for n, t in ROWS
            ]
        )
    },
    "turns by other speakers": photos()
    | {
        "c.jsonl": json_lines(
            {"image": n, "chat": [{"speaker": "User", "text": "Say it."}, {"speaker": "Bot", "text": t}]}
            for n, t in ROWS
        )
    },
    "records with Karpathy's names": photos()
    | {"c.json": json.dumps([{"filename": name, "sentences": own} for name, own in TRUTH.items()])},
    "columns in different orders": photos()
    | {
        "c.json": json.dumps(
            {"image": dict(enumerate(n for n, _ in ROWS)), "text": {at: ROWS[at][1] for at in reversed(range(6))}}
        )
    },
    "other field names": photos() | {"c.jsonl": json_lines({"key": "x-1", "bild": n, "satz": t} for n, t in ROWS)},
    "a name and a caption": photos() | {"c.txt": "".join(f"{name}  {text}\n" for name, text in ROWS)},
    "a name without its ending": photos() | {"c.txt": "".join(f"{name[0]} {text}\n" for name, text in ROWS)},
    "other tags": photos() | {"c.txt": "".join(f"{name}#enc#0 {text}\n" for name, text in ROWS)},
    "tokens without endings": photos() | {"c.txt": TOKENS.replace(".jpg", "")},
    "caption files": photos() | {f"{name[0]}.caption": "\n".join(own) for name, own in TRUTH.items()},
    "excel": photos()
    | {"c.xlsx": workbook(notes=[["Taken in May"]], mine=[["My set"], [], ["Photo", "Caption"], *ROWS])},
    "parquet with a row for each caption": {"c.parquet": parquet({"jpg": stored(n), "caption": t} for n, t in ROWS)},
    "parquet in shards": {
        f"{at:04}.parquet": parquet([{"image": stored(n), "text": TRUTH[n]}]) for at, n in enumerate(TRUTH)
    },
    "parquet beside the photos": photos() | {"metadata.parquet": parquet(RECORDS)},
    "kaggle flickr8k": photos("Images") | {"captions.txt": table([("image", "caption"), *ROWS])},
    "kaggle flickr30k": photos("f/f") | photos("f/f/f") | {"f/results.csv": KAGGLE_30K, "f/f/results.csv": KAGGLE_30K},
    "tsv": photos() | {"c.tsv": table([("image", "caption"), *ROWS], "\t")},
    "json lines": photos() | {"c.jsonl": "\n" + json_lines({"Image": name, "Caption": text} for name, text in ROWS)},
    "semicolons": photos() | {"c.csv": table([("Bild", "Beschreibung"), *ROWS], ";")},
    "a token file from a spreadsheet": photos() | {"t.csv": table(((f"{n}#0", text) for n, text in ROWS), ";")},
    "no heading": photos() | {"c.csv": table(ROWS)},
    "columns swapped": photos() | {"c.csv": table([("caption", "path"), *(row[::-1] for row in ROWS)])},
    "byte-order mark and CRLF": photos() | {"c.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig")},
    "old Mac lines": photos() | {"c.csv": CSV.replace("\n", "\r")},
    "windows-1252": photos() | {"c.csv": CSV.encode("cp1252")},
    "utf-16": photos() | {"c.txt": table([("image", "caption"), *ROWS], "\t").encode("utf-16")},
    "title and empty rows": photos()
    | {"c.csv": table([("My captions", ""), (), (" File Name ", "CAPTION", ""), *ROWS[:2], ("", ""), *ROWS[2:], ()])},
    "a column for each caption": photos()
    | {"c.csv": table([("photo", "caption_1", "caption_2", "caption_3"), *((k, *v) for k, v in TRUTH.items())])},
    "lists in cells": photos() | {"c.csv": table([("filename", "raw"), *((k, list(v)) for k, v in TRUTH.items())])},
    "numpy's lists": photos()
    | {"c.csv": table([("file", "caption"), *((k, f"[{' '.join(map(repr, v))}]") for k, v in TRUTH.items())])},
    "more columns": photos()
    | {"c.csv": table([("", "file_name", "caption", "description"), *((1, *row, "a remark") for row in ROWS)])},
    "upper-case files": {name.upper(): name for name in TRUTH} | {"c.csv": CSV},
    "names without endings": photos() | {"c.csv": CSV.replace(".jpg", "")},
    "another computer's paths": photos("p") | {"c.csv": table((f"C:\\Users\\me\\{name}", text) for name, text in ROWS)},
    "accents as macOS stores them": {unicodedata.normalize("NFD", f"é{name}"): name for name in TRUTH}
    | {"c.csv": table((f"é{name}", text) for name, text in ROWS)},
    "text files with endings": photos()
    | {f"{name}.TXT": "\r\n\r\n".join(captions).encode("utf-8-sig") for name, captions in TRUTH.items()},
    "clutter": photos()
    | {
        "c.csv": CSV,
        "notes.txt": "Taken in May",
        "more.txt": "メモです".encode("shift_jis"),
        "._c.csv": CSV + "x",
        "results.json": '[{"image_id": 1, "caption": "x y", "file_name": "a.jpg"}]',
        "c.xlsx": workbook(old=ROWS[:1]),
    },
}


@pytest.mark.parametrize("layout", WITH_SPLITS)
def test_a_layout_with_splits(tmp_path, layout):
    write(tmp_path, WITH_SPLITS[layout])
    for name, split in SPLITS.items():
        assert read(tmp_path, split) == {name: TRUTH[name]}


@pytest.mark.parametrize("layout", WITHOUT_SPLITS)
def test_a_layout_without_splits(tmp_path, layout, caplog):
    assert read(write(tmp_path, WITHOUT_SPLITS[layout])) == TRUTH
    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert ["c.xlsx” seems to hold" in warning for warning in warnings] == [True] * (layout == "clutter")


def test_one_file_can_be_named(tmp_path):
    write(tmp_path, photos("images") | {"annotations/one.csv": CSV, "annotations/two.csv": table(ROWS[:1])})
    assert read(tmp_path / "annotations/one.csv") == TRUTH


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
            {"c.csv": "photo,caption,pupil\na.jpg,A dog,Ada\nb.jpg,A big, fat cat\n"},
            "line 3: the caption seems to go on",
        ),
        ({"c.csv": "Photo,What is it,Comment\na.jpg,A big fat cat,blurry\n"}, "line 1: both “What is it” and"),
        ({"c.csv": "image,comment,描述\na.jpg,ok,两只狗在跑\n"}, "line 1: both “描述” and"),
        ({"c.csv": "Photo,Comment,My caption\na.jpg,Far too dark to see,A cat\n"}, "line 1: both “My caption” and"),
        ({"c.csv": "C:/mon/a.jpg,A dog\nC:/tue/a.jpg,A cat\n"}, "line 2: .* can only mean"),
        ({"c.csv": b"image,caption\na.jpg,A\0dog\n"}, "line 2: this is not plain text"),
        ({"c.csv": "image,caption\na.jpg,メモです\n".encode("shift_jis")}, "line 2: this is not plain text"),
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


def numbered(folder, numbers, file="c.csv"):
    return write(folder, {file: table((f"{number}.jpg", text) for number in numbers for text in ("A dog", "A cat"))})


def names(folder, split):
    return {example.photo.name for example in read_split(folder, split)}


def test_the_seeded_split_goes_by_photo_and_not_by_row_or_place(tmp_path):
    one, other = numbered(tmp_path / "one", range(100)), numbered(tmp_path / "other", range(99, -1, -1))
    train, val, test = (names(one, split) for split in ("train", "val", "test"))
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


@given(text=st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    assert read_text(write(tmp_path_factory.mktemp("text"), {"t": text}) / "t") == text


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


def test_a_stray_note_does_not_shrink_the_photos_for_adapting(tmp_path):
    assert (
        len(read_photos(write(tmp_path, photos("", [f"{n}.jpg" for n in range(9)]) | {"3.txt": "Blurred"}), None)) == 9
    )


def test_cocos_plain_names_win_over_longer_ones(tmp_path):
    others = {"captions_val_small.json": coco(["a.jpg"]), "captions_val2014_mine_results.json": "[]"}
    write(tmp_path, WITH_SPLITS["coco"] | others)
    assert [list(read(tmp_path, split)) for split in ("train", "val", "val_small")] == [["a.jpg"], ["b.jpg"], ["a.jpg"]]


def test_a_lone_coco_training_file_is_read_whole_and_split_for_training(tmp_path):
    write(tmp_path, photos() | {"captions_train.json": coco(TRUTH)})
    assert read(tmp_path, "train") == TRUTH
    assert [len(mix([open_data(tmp_path)], split, None, boxes=False)) for split in ("train", "val")] == [2, 1]


def test_a_missing_folder_is_not_replaced_by_another(tmp_path):
    write(tmp_path, {"mon/a.jpg": "", "c.csv": "mon/a.jpg,A dog\ntue/a.jpg,A cat\n"})
    assert {example.photo.parent.name: example.captions for example in read_split(tmp_path, "all")} == {
        "mon": ("A dog",),
        "tue": ("A cat",),
    }


def test_a_first_record_without_a_caption_is_skipped_like_any_other(tmp_path, caplog):
    assert read(write(tmp_path, photos() | {"c.jsonl": json_lines([{"image": "d.jpg"}, *RECORDS])})) == TRUTH
    assert "captions (1)" in caplog.text and "line 1" in caplog.text


@pytest.mark.parametrize("caption", ["काली गाय", "狗在跑", "กินข้าว"])
def test_a_table_without_headings_in_another_script(tmp_path, caption):
    assert read(write(tmp_path, photos() | {"c.csv": f"a.jpg,{caption}\n"})) == {"a.jpg": (caption,)}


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
        ({"c.csv": CSV, "mine.xlsx": workbook(mine=[["Photo", "Caption"], ROWS[0]])}, "mine.xlsx” seems to hold some"),
        ({"c.csv": CSV, "a.caption": "A cat"}, "a.caption” seems to hold some"),
        (
            {"c.jsonl": json_lines({"image": n, "text": t, "answer": f"{t}, and a good deal more"} for n, t in ROWS)},
            "both “answer” and “text”",
        ),
    ],
)
def test_captions_that_are_not_read_are_named(tmp_path, caplog, files, note):
    assert read(write(tmp_path, photos() | files)) == TRUTH and note in caplog.text


def test_each_split_may_have_a_layout_of_its_own(tmp_path):
    write(tmp_path, photos() | {"train.json": json.dumps({"a.jpg": "A dog"}), "test.csv": "b.jpg,A cat\n"})
    assert read(tmp_path, "all") == {"a.jpg": ("A dog",), "b.jpg": ("A cat",)}


def test_parquet_rows_keep_their_own_splits_and_a_damaged_shard_is_refused(tmp_path):
    rows = [{"file_name": name, "caption": TRUTH[name], "split": split} for name, split in SPLITS.items()]
    write(tmp_path, photos() | {"test-0000.parquet": parquet(rows)})
    for name, split in SPLITS.items():
        assert read(tmp_path, split) == {name: TRUTH[name]}
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        read(write(tmp_path, {"0001.parquet": b"PAR1"}))
