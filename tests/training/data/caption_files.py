"""One small data set, and ways to write it down."""

import csv
import io
import json

import openpyxl
import pyarrow.parquet

from tests.made_up import read_split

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
