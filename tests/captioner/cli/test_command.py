"""`captioner caption` and `captioner models`."""

import csv
import io
import json
import sys

import pytest
from PIL import Image

import captioner
from captioner.checkpoint.shipped import OFFERED, starter_names
from captioner.cli import command as cli
from tests.made_up import encoded, shape_photo
from training.evaluation.results import read_results

RING, SQUARE = shape_photo("red", "ring"), shape_photo("blue", "square")


@pytest.fixture
def run(tiny_run, tmp_path, monkeypatch, capsys):
    """Runs `captioner caption` beside the folder photos/. Gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos/inner").mkdir(parents=True)
    RING.save("photos/000000000042.jpg")
    SQUARE.save("photos/inner/b.png")
    (tmp_path / "photos/notes.txt").write_text("not asked for")

    def run(*arguments, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        return cli.main(["caption", "--model", str(tiny_run), *arguments]), *capsys.readouterr()

    return run


def test_every_format_has_the_librarys_captions(run, tiny_model, tmp_path):
    paths = ["photos/000000000042.jpg", "photos/inner/b.png"]
    expected = [(path, tiny_model.caption(path, 2).text) for path in paths]
    out = {form: run("photos", "--beam-width", "2", "--format", form)[1] for form in ("text", "jsonl", "csv", "coco")}
    assert [tuple(line.split("\t")) for line in out["text"].splitlines()] == expected
    for rows in (map(json.loads, out["jsonl"].splitlines()), csv.DictReader(io.StringIO(out["csv"]))):
        assert [(row["image"], row["caption"]) for row in rows if row["model"] == "enhanced"] == expected
    (tmp_path / "results.json").write_text(out["coco"])
    assert read_results(tmp_path / "results.json") == {"42": expected[0][1], "b.png": expected[1][1]}


def test_a_caption_that_meets_the_length_limit_is_marked(run):
    for limit, is_cut in (("2", True), ("20", False)):
        status, out, errors = run("photos/inner", "--max-length", limit, "--format", "jsonl")
        assert (status, json.loads(out)["cut_off"], "--max-length" in errors) == (0, is_cut, is_cut)
        assert len(json.loads(out)["caption"].split()) <= int(limit)
        head, row = csv.reader(io.StringIO(run("photos/inner", "--max-length", limit, "--format", "csv")[1]))
        assert (head[-1], row[-1]) == ("cut_off", json.dumps(is_cut))


def test_it_goes_on_past_bad_inputs_and_then_fails(run, tmp_path):
    (tmp_path / "photos/0.jpg").write_bytes(b"")
    (tmp_path / "empty").mkdir()
    status, out, errors = run("gone.jpg", "photos", "empty", "--format", "coco")
    assert status == 1 and len(json.loads(out)) == 2
    for message in ("“gone.jpg” does not exist", "“photos/0.jpg” is empty", "no photos in “empty”", "3 of 5 inputs"):
        assert message in errors


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "PPM", "HEIF"])
def test_a_piped_photo(run, kind):
    status, out, _ = run("-", piped=encoded(RING, kind))
    assert status == 0 and out.startswith("-\ta red ring")


def test_a_piped_photo_whose_size_is_a_line_break(run):
    assert run("-", piped=encoded(RING.resize((522, 300)), "GIF"))[1].startswith("-\ta red ring")


@pytest.mark.parametrize(
    "piped",
    [b"photos/inner\nphotos/000000000042.jpg\n", b"\xef\xbb\xbfphotos/inner/b.png \r\n \r\nphotos/000000000042.jpg"],
)
def test_a_piped_list_of_paths(run, piped):
    status, out, _ = run(piped=piped)
    assert status == 0 and [line.split()[3] for line in out.splitlines()] == ["square", "ring"]


def test_a_bad_option_is_refused_before_any_output(run):
    for arguments, message in [
        (("--beam-width", "99"), "1 to 20"),
        (("--max-length", "0"), "1 to 600"),
        (("--skip-existing",), "--export"),
        (("--require", "rign"), "ring"),
        (("--out", "x"), "--export"),
        (("--out", __file__, "--export", "gif"), "takes a folder"),
    ]:
        status, out, errors = run("photos", "--format", "csv", *arguments)
        assert (status, out) == (1, "") and message in errors


def test_each_caption_is_written_before_the_next_is_made_and_an_interrupt_leaves_valid_json(run, monkeypatch, capsys):
    original, written = captioner.Model.caption, []

    def caption(*arguments, **options):
        written.append(capsys.readouterr().out)
        if len(written) == 2:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(captioner.Model, "caption", caption)
    status, rest, _ = run("photos", "--format", "coco")
    assert status == 130 and "red ring" in written[1] and len(json.loads("".join(written) + rest)) == 1


def test_file_names_stay_text(run):
    for name in ("=cmd|calc.png", "two\nlines\x1b[2J.png", "\udcff.png"):
        RING.save(name)
    assert len(run(".")[1].splitlines()) == 5
    assert "'=cmd|calc.png" in [row["image"] for row in csv.DictReader(io.StringIO(run(".", "--format", "csv")[1]))]


def test_exports_overwrite_nothing(run, tmp_path):
    RING.save("photos/b.jpg")
    kinds = (f"--export={kind}" for kind in ("gif", "png", "json"))
    status, _, errors = run("photos/b.jpg", "photos/inner", "--out", "kept", *kinds)
    assert status == 0 and "Saved photos/b.jpg as kept/b-caption.gif" in errors
    first, second = (json.loads((tmp_path / f"kept/{name}.json").read_text()) for name in ("b-caption", "b-caption-2"))
    assert "ring" in first["words"] and "square" in second["words"]
    assert Image.open("kept/b-caption.gif").n_frames > len(first["words"])
    assert Image.open("kept/b-caption-2.png").format == "PNG"


def test_models_lists_the_starters_and_the_default_is_the_best_on_val(capsys):
    assert cli.main(["models"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[1 : len(starter_names()) + 1]] == starter_names()
    scores = {
        name: captioner.models.loading.load_checkpoint_of(name).scores["val"].metrics["cider"]
        for name in starter_names()
    }
    assert max(scores, key=scores.get) == OFFERED.default and any(
        line.startswith(f"{OFFERED.default} *") for line in lines
    )
