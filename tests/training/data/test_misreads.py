"""Files that are ambiguous, endless or damaged, and words that the scores keep whole."""

import io
import json
import random
import zipfile

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

import captioner
from captioner.language.metrics import benchmark_tokens
from captioner.language.vocabulary import Vocabulary
from tests import made_up
from training import eval_cli
from training.data import DataError, chosen_columns, open_data

ROWS = [{"image": "a.jpg", "file": "b.jpg", "caption": "a draft of it", "Légende FR": "un chien"}]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file


def captions(source):
    return [(example.photo.name, example.captions) for example in open_data(source).split("all")]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "json", "xlsx", "parquet"])
def test_columns_can_be_named_in_every_kind_of_table(tmp_path, ending):
    table, file = [list(ROWS[0]), list(ROWS[0].values())], tmp_path / f"list.{ending}"
    if ending == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist(ROWS), file)
    elif ending == "xlsx":
        file.write_bytes(workbook(table).getvalue())
    else:
        texts = {"csv": "\n".join(map(",".join, table)), "jsonl": json.dumps(ROWS[0]), "json": json.dumps(ROWS)}
        file.write_text(texts[ending], "utf-8")
    with chosen_columns("image", "légende fr"):
        assert captions(file) == captions(tmp_path) == [("a.jpg", ("un chien",))]
    with chosen_columns("image", "legend"), pytest.raises(DataError, match=r"has no column “legend”.*Légende FR"):
        captions(file)


def test_a_fixed_layout_refuses_a_chosen_column(shapes):
    with chosen_columns(caption="caption_de"), pytest.raises(DataError, match="--caption-column is for tables"):
        captions(shapes)


def test_an_ambiguous_table_names_the_flag_that_settles_it(tmp_path, capsys):
    (tmp_path / "list.csv").write_text("file_name,text,description\na.jpg,a red ring,a photo by me")
    (results := tmp_path / "results.jsonl").write_text('{"image_id": "a.jpg", "caption": "a red ring"}')
    flags = ["--results", str(results), "--data", str(tmp_path / "list.csv"), "--split", "all", "--json"]
    assert eval_cli.main(flags) == 1 and "--caption-column" in capsys.readouterr().err
    assert eval_cli.main([*flags, "--caption-column", "text"]) == 0
    assert json.loads(capsys.readouterr().out)["bleu_1"] == 100


@pytest.mark.parametrize(
    "far",
    [
        '<row r="1000000000000"><c><v>1</v></c></row>',
        "".join(f'<row r="{at}"><c r="XFD{at}"><v>1</v></c></row>' for at in range(3, 999)),
    ],
    ids=["row", "column"],
)
def test_a_workbook_with_far_cells_is_refused_by_its_limit(tmp_path, far):
    plain = zipfile.ZipFile(workbook([["file_name", "caption"], ["a.jpg", "a dog"]]))
    with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as changed:
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(b"</sheetData>", f"{far}</sheetData>".encode()))
    with pytest.raises(DataError, match="over 1,100,000 empty cells"):
        captions(tmp_path / "far.xlsx")


def test_damaged_parquet_gives_a_message(tmp_path):
    rows = [{"file_name": f"{at}.jpg", "caption": f"a café number {at}"} for at in range(9)]
    parquet.write_table(pyarrow.Table.from_pylist(rows), file := tmp_path / "a.parquet", compression="none")
    whole, chance, faults = file.read_bytes(), random.Random(0), []
    for _ in range(200):
        (damaged := bytearray(whole))[chance.randrange(len(whole))] ^= 0x80
        file.write_bytes(damaged)
        try:
            captions(file)
        except DataError as error:
            faults.append(str(error))
    assert len(faults) > 50 and all("a.parquet" in fault for fault in faults)


def write_texts(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.jpg").write_text(name)
        (folder / f"{name}.txt").write_text(text)
    return dict(captions(folder))


@pytest.mark.parametrize(
    "text",
    [
        "A dog runs.\n\nIt is wet.",
        "A dog. It runs.\n\nIt is wet",
        "**Subject:**\nA dog.",
        "A dog runs on\nthe beach.\n\nIt is wet.",
    ],
)
def test_a_description_in_paragraphs_is_one_caption(tmp_path, caplog, text):
    captions = write_texts(tmp_path, a=text, b="A cat. It sits.\nIt is dry. It purrs.", c="A cow.\nA brown cow.")
    assert [captions[name] for name in ("a.jpg", "c.jpg")] == [(text,), ("A cow.", "A brown cow.")]
    assert len(captions["b.jpg"]) == 1 and "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "A dog.\nA wet dog.\n\n",
        "a dog\n\na wet dog",
        "A dog.\nA wet dog.\n\nA pup.",
        "A dog. It runs.\nA pup. It is wet.",
    ],
)
def test_a_list_of_captions_stays_a_list(tmp_path, caplog, text):
    assert write_texts(tmp_path, a=text) == {"a.jpg": tuple(filter(None, text.split("\n")))}
    assert "WARNING" not in caplog.text


def test_two_text_files_for_one_photo_are_both_read_and_named(tmp_path, caplog):
    (tmp_path / "a.jpg.txt").write_text("dog, wet")
    assert write_texts(tmp_path, a="A dog.") == {"a.jpg": ("dog, wet", "A dog.")}
    assert "a.jpg.txt” and “" in caplog.text


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
@pytest.mark.parametrize(
    ("asked", "question", "answered", "answer"),
    [
        ("text", "What can you see lying in the snow here?", "answer", "A dog."),
        ("text", "Describe it.", "answer", "a wet dog runs on the beach"),
        ("text", "What can you see lying in the snow here?", "Antwort", "A dog."),
        ("question", "What can you see lying in the snow here?", "answer", "dog"),
    ],
)
def test_questions_are_never_learned_as_captions(tmp_path, ending, asked, question, answered, answer):
    row = {"image": "a.jpg", asked: question, answered: answer}
    file = tmp_path / f"list.{ending}"
    file.write_text(json.dumps(row) if ending == "jsonl" else f"{','.join(row)}\n{','.join(row.values())}")
    with pytest.raises(DataError, match=r"both .* could hold the caption.*--caption-column"):
        captions(file)
    with chosen_columns(caption=answered):
        assert captions(file) == [("a.jpg", (answer,))]


@pytest.mark.parametrize("more", [{}, {"prompt": "Say in one short sentence what is in this picture."}])
def test_a_text_with_no_rival_is_the_caption(tmp_path, more):
    (tmp_path / "list.jsonl").write_text(json.dumps({"image": "a.jpg", "text": "Who let the dog out?"} | more))
    assert captions(tmp_path) == [("a.jpg", ("Who let the dog out?",))]


@pytest.mark.parametrize("question", ["What is here?", "Describe this photo in as much detail as you can."])
@pytest.mark.parametrize(
    "fields",
    [
        lambda asked, said: {"caption": said, "prompt": asked},
        lambda asked, said: {"talk": [{"from": "human", "value": f"<image>\n{asked}"}, {"from": "gpt", "value": said}]},
        lambda asked, said: {"talk": [{"from": "Visitor", "value": asked}, {"from": "GPT ", "value": said}]},
        lambda asked, said: {"talk": [{"from": "user", "value": asked}, {"from": "bot", "value": said}]},
        lambda asked, said: {
            "messages": [
                {"role": "system", "content": "You are of great help to all."},
                {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": asked}]},
                {"role": "assistant", "content": [{"type": "text", "text": said}]},
            ]
        },
    ],
)
def test_a_caption_keeps_the_prompt_that_it_answers(tmp_path, fields, question):
    made_up.shape_photo("red", "ring").save(tmp_path / "a.jpg")
    (tmp_path / "list.jsonl").write_text(json.dumps({"image": "a.jpg"} | fields(question, "A red ring.")))
    [example] = open_data(tmp_path).split("all")
    assert (example.captions, example.prompts) == (("A red ring.",), (question,))


def test_references_lose_a_chats_markers(tmp_path):
    assert write_texts(tmp_path, a="ASSISTANT: A dog.<|im_end|>") == {"a.jpg": ("A dog.",)}


def test_scoring_says_if_captions_spell_a_word_of_the_references_apart(tmp_path, capsys):
    (tmp_path / "list.csv").write_text("file_name,caption\na.jpg,a zq_dog")
    (results := tmp_path / "results.json").write_text('[{"image_id": "a.jpg", "caption": "a zq dog"}]')
    assert eval_cli.main(["--results", str(results), "--data", str(tmp_path / "list.csv"), "--split", "all"]) == 0
    assert "writes “zq_dog” in parts" in capsys.readouterr().err


def test_a_new_model_learns_words_as_the_scores_split_them_and_an_old_one_keeps_its_own(tiny_encoder, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for at in range(8):
        made_up.shape_photo("red", "ring", at).save(photos / f"{at}.png")
        (photos / f"{at}.txt").write_text(text := "A zq_dog, 3.5 m and black/white.")
    assert made_up.train(photos, tmp_path / "run", tiny_encoder, "--epochs", "1") == 0
    model = captioner.load(tmp_path / "run")
    assert model.score(made_up.CAT, text).words == benchmark_tokens(text)
    assert "zq_dog" in model.caption(made_up.CAT, require="zq_dog").words
    assert model.vocabulary.split("m/a") == ["m", "a"]
    assert Vocabulary(["black", "white"]).split("black/white 3.5mm") == ["black", "white", "3", "5mm"]
