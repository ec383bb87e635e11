"""The same captions, in every layout and as people's programs save them."""

import json
import logging
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.training.data.caption_files import (
    CSV,
    KAGGLE_30K,
    RECORDS,
    ROWS,
    SPLITS,
    TOKENS,
    TRUTH,
    coco,
    json_lines,
    parquet,
    photos,
    read,
    stored,
    table,
    turns,
    workbook,
    write,
)
from training.data import DataError
from training.data.text import read_text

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
    "keyed by name": photos()
    | {"c.json": json.dumps({name[0]: {"captions": captions} for name, captions in TRUTH.items()})},
    "keyed by number": photos() | {"c.json": json.dumps(dict(enumerate(RECORDS)))},
    "under a key": photos() | {"c.json": json.dumps({"info": {"by": "A club"}, "annotations": RECORDS})},
    "keyed by photo under a key": photos() | {"c.json": json.dumps({"version": 1, "data": TRUTH})},
    "columns": photos() | {"c.json": json.dumps({"image": [n for n, _ in ROWS], "text": [text for _, text in ROWS]})},
    "nested captions": photos()
    | {
        "c.json": json.dumps(
            [{"img": {"path": n}, "all": [{"raw": t} for t in captions]} for n, captions in TRUTH.items()]
        )
    },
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
    | {"c.json": json.dumps([{"filename": name, "sentences": captions} for name, captions in TRUTH.items()])},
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
    "caption files": photos() | {f"{name[0]}.caption": "\n".join(captions) for name, captions in TRUTH.items()},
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
    assert ["c.xlsx” may hold" in warning for warning in warnings] == [True] * (layout == "clutter")


def test_one_file_can_be_named(tmp_path):
    write(tmp_path, photos("images") | {"annotations/one.csv": CSV, "annotations/two.csv": table(ROWS[:1])})
    assert read(tmp_path / "annotations/one.csv") == TRUTH


@given(text=st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    assert read_text(write(tmp_path_factory.mktemp("text"), {"t": text}) / "t") == text


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("cp1250", "Černý pes běží po louce"),
        ("cp1251", "собака бежит по пляжу"),
        ("cp1252", "Un café"),
        ("cp1252", "Ein Bär läuft über die Straße"),
        ("cp1252", "A dog’s ball at 20°"),
        ("cp1253", "Ένας σκύλος τρέχει"),
        ("cp1255", "כלב רץ על הדשא"),
        ("cp1256", "كلب يركض على العشب"),
        ("cp932", "メモです"),
        ("gbk", "两只狗在草地上跑"),
    ],
)
def test_a_windows_code_page_is_read_in_its_own_letters(tmp_path, encoding, caption):
    for name, text in {"c.csv": f"file_name,caption\na.jpg,{caption}\n", "a.txt": caption}.items():
        assert read(write(tmp_path / name, photos() | {name: text.encode(encoding)})) == {"a.jpg": (caption,)}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_down_a_file_is_read(tmp_path, encoding):
    text = "a.jpg,A dog runs on the beach\n" * 20_000 + "b.jpg,A café"
    assert read_text(write(tmp_path, {"t": text.encode(encoding)}) / "t") == text


def test_cocos_plain_names_win_over_longer_ones(tmp_path):
    others = {"captions_val_small.json": coco(["a.jpg"]), "captions_val2014_mine_results.json": "[]"}
    write(tmp_path, WITH_SPLITS["coco"] | others)
    assert [list(read(tmp_path, split)) for split in ("train", "val", "val_small")] == [["a.jpg"], ["b.jpg"], ["a.jpg"]]


@pytest.mark.parametrize("caption", ["काली गाय", "狗在跑", "กินข้าว"])
def test_a_table_without_headings_in_another_script(tmp_path, caption):
    assert read(write(tmp_path, photos() | {"c.csv": f"a.jpg,{caption}\n"})) == {"a.jpg": (caption,)}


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
