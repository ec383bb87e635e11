"""A score is of the model's words, against people's, and says what it rests on."""

import json

import pytest

import training
from captioner.cli import command
from tests import made_up
from tests.training.data.caption_files import json_lines, parquet, table, workbook, write
from training import eval_cli
from training.data import DataError

TRUE = {"3.jpg": "one dog runs home", "5.jpg": "two cats sleep here", "8.jpg": "three cows eat hay"}
SAID = {"3.jpg": "one dog runs off", "5.jpg": "two cats sleep there", "8.jpg": "three cows eat grass"}  # BLEU-1 75
FORMS = {
    "r.json": json.dumps,
    "r.jsonl": json_lines,
    "r.csv": lambda rows: table([rows[0], *(row.values() for row in rows)]),
    "r.tsv": lambda rows: table([rows[0], *(row.values() for row in rows)], "\t"),
    "r.xlsx": lambda rows: workbook(mine=[list(rows[0]), *(list(row.values()) for row in rows)]),
    "r.parquet": parquet,
}


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Gives the report, or the message of a refusal."""
    monkeypatch.chdir(write(tmp_path, {"data/c.csv": table([("file_name", "caption"), *TRUE.items()])}))

    def run(rows, *flags, file="r.json"):
        write(tmp_path, {file: FORMS[file](rows) if file in FORMS else rows})
        failed = eval_cli.main(["--results", file, "--data", "data", "--json", *flags])
        out, err = capsys.readouterr()
        return err if failed else json.loads(out)

    return run


def results(form="{}", said=SAID):
    return [{"image_id": name, "caption": form.format(text)} for name, text in said.items()]


@pytest.mark.parametrize("file", FORMS)
@pytest.mark.parametrize("field", ["caption", "prediction", "Ausgabe"])
def test_results_are_read_in_every_form_that_data_has(score, file, field):
    rows = [{"image_id": int(name[0]), field: text, "set": "A"} for name, text in SAID.items()]
    assert score(rows, file=file)["bleu_1"] == 75
    assert score(json.dumps(results()), "--against", file, file="other.json")["against"]["bleu_1"] == 75


@pytest.mark.parametrize("file", FORMS)
@pytest.mark.parametrize("field", ["prediction", "text", "llava_7b"])
def test_two_fields_that_could_be_the_models_words_are_refused_until_one_is_named(score, file, field):
    rows = [{"image": name, "caption": TRUE[name], field: text} for name, text in SAID.items()]
    refusal = score(rows, file=file)
    assert f"both “caption” and “{field}”" in refusal and "--results-field" in refusal
    assert score(rows, "--results-field", field, file=file)["bleu_1"] == 75
    assert "has no column “typo”" in score(rows, "--results-field", "typo", file=file)
    both = score(json.dumps(results()), "--against", file, "--results-field", field, file="other.json")
    assert both["bleu_1"] == both["against"]["bleu_1"] == 75


@pytest.mark.parametrize("file", ["r.json", "r.csv"])
def test_an_id_may_be_written_with_a_point(score, file):
    assert (
        score([{"image_id": float(name[0]), "caption": text} for name, text in SAID.items()], file=file)["bleu_1"] == 75
    )


def test_a_prompt_and_a_reference_are_not_the_models_words(score):
    more = {"prompt": "Say what this is.", "model": "My tiny model"}
    rows = [{"image": name, "reference": TRUE[name], "text": text, **more} for name, text in SAID.items()]
    assert score(rows)["bleu_1"] == 75


def test_a_questions_id_means_the_photo_unless_it_may_only_count_the_rows(score):
    assert score([{"question_id": int(name[0]), "text": text} for name, text in SAID.items()])["bleu_1"] == 75
    refusal = score([{"question_id": at, "text": text} for at, text in enumerate(SAID.values(), 3)])
    assert "“question_id” may only count the rows" in refusal and "call it “image_id”" in refusal


@pytest.mark.parametrize("file", ["r.csv", "r.jsonl", "r.json"])
@pytest.mark.parametrize(
    "more", [{"log_prob": -3.5, "cut_off": False}, {"status": "accepted", "sha256": "ab" * 32, "checksum": "x0a1b2c3d"}]
)
def test_our_own_tables_are_results_and_data(score, file, more):
    rows = [{"image": name, "model": "baseline + m2", "caption": text, **more} for name, text in SAID.items()]
    assert score(rows, file=file)["bleu_1"] == 75
    assert {example.photo.name: example.captions[0] for example in training.open_data(file).split("all")} == SAID


@pytest.mark.parametrize(
    "form",
    [
        "{}<|im_end|>",
        "ASSISTANT: {}",
        "USER: <image>\nSay what you see. ASSISTANT: {}</s>",
        "User:<image>Was ist das?<end_of_utterance>\nAssistant: {}<end_of_utterance>",
        "[INST] <image>\nSay what you see. [/INST] {}",
        "<|im_start|>user\nSay it.<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>",
        "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
        "system\nYou are a helpful assistant.\nuser\nSay it.\nassistant\n{}",
        "<start_of_turn>user\nSay it.<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
        "<think>It may be a pet.</think>{}",
        "Question: what is this? Answer: {}",
        "Describe the photo briefly. {}",
        "<p>{}</p>",
        "\x1b[32m{}\x1b[0m",
    ],
)
def test_a_chats_markers_and_prompt_are_dropped_with_a_note(score, caplog, form):
    assert score(results(form))["bleu_1"] == 75 and "Dropping a chat's markers" in caplog.text


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("Beschreibe das Bild. {}", "begins with “Beschreibe das Bild.”"),
        ("ASSISTANT: Hi. USER: And? ASSISTANT: {}", "several answers"),
    ],
)
def test_a_chat_that_is_in_doubt_is_quoted(score, form, message):
    assert message in score(results(form))


def test_an_assistant_in_a_caption_is_a_word(score, caplog):
    assert score(results("a shop assistant: {}"))["length"] == pytest.approx(7) and "Dropping" not in caplog.text


def test_every_score_says_what_it_rests_on(score, tmp_path, capsys):
    images = [{"id": int(name[0]), "file_name": name, "width": 9, "height": 9} for name in (*TRUE, "9.jpg")]
    notes = [{"image_id": image["id"], "caption": TRUE.get(image["file_name"], "a cat")} for image in images]
    boxes = {
        "annotations": [{"image_id": 3, "category_id": 1, "bbox": [0, 0, 4, 4]}],
        "categories": [{"id": 1, "name": "dog"}],
    }
    files = {"captions_test.json": {"annotations": notes}, "instances_test.json": boxes}
    write(tmp_path / "data", {name: json.dumps({"images": images} | content) for name, content in files.items()})
    report = score(results(said=SAID | {"8.jpg": "</s>"}), "--report", "page.html")
    assert (report["photos"], report["left_out"], report["empty"]) == (3, 1, 1)
    counts = report["photos_by_score"]
    assert counts.keys() == report["intervals"].keys()
    assert [counts[key] for key in ("bleu_1", "cider", "chair_s", "chair_i", "object_recall")] == [3, 3, 1, 1, 1]
    assert eval_cli.main(["--results", "r.json", "--data", "data"]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "page.html").read_text("utf-8")):
        last_cells = {line.split()[0]: line.split()[-1] for line in text.splitlines() if line.strip()}
        assert (last_cells["BLEU-1"], last_cells["CHAIRs:"]) == ("3", "1")
        assert "Empty captions: 1 of 3" in text and "could not be scored: 1 more" in text


def test_results_that_are_the_references_are_refused(score):
    assert "scored against itself" in score(results(said=TRUE))


def test_a_model_is_not_scored_against_its_exported_drafts(tmp_path, capsys):
    for at, colour in enumerate(("red", "green", "blue")):
        made_up.shape_photo(colour, "ring", at).save(tmp_path / f"{at}.png")
    assert command.main(["caption", str(tmp_path), "--model", "baseline", "--export", "txt"]) == 0
    assert eval_cli.main(["baseline", "--data", str(tmp_path), "--split", "all"]) == 1
    assert "are baseline's own captions" in capsys.readouterr().err


def test_photos_with_the_albums_drafts_count_only_for_other_models(tiny_model, tmp_path):
    def scored(*authors):
        rows = [(f"{at}.png", f"shape number {at}", "draft" if by else "edited", by) for at, by in enumerate(authors)]
        write(tmp_path, {"c.csv": table([("image", "caption", "status", "model"), *rows])})
        return training.evaluate(tiny_model, training.open_data(tmp_path).split("all"), "mine").photos

    for at in range(3):
        made_up.shape_photo("red", "ring", at).save(tmp_path / f"{at}.png")
    model_name = tiny_model.about.name
    assert scored(model_name, "another", "") == 2
    with pytest.raises(DataError, match="2 of the 3 photos"):
        scored(model_name, model_name, "")


def test_references_without_spaces_between_their_words_are_refused(score, tmp_path):
    write(tmp_path, {"data/c.csv": table((name, "สุนัขสีน้ำตาลวิ่งเล่นอยู่บนชายหาด") for name in TRUE)})
    assert "Put spaces between the words" in score(results())


def test_saved_results_never_replace_a_table_that_reads_as_results(score, tmp_path):
    before = (tmp_path / "data/c.csv").read_bytes()
    assert "is no results file" in score(results(), "--save-results", "data/c.csv")
    assert (tmp_path / "data/c.csv").read_bytes() == before
