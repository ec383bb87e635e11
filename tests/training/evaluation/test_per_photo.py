"""Error analysis: the rows, the CSV and the HTML report."""

import csv
import json
import shutil

import pytest
from playwright.sync_api import expect

import training
from tests.made_up import TRAP, read_split
from training import eval_cli


def evaluate(*arguments):
    return eval_cli.main(list(map(str, arguments)))


@pytest.fixture
def results(tmp_path):
    """Every photo is called a red square. That is right for one in six."""
    texts = ["=a red square", f"a red square </script>{TRAP}", *["a red square on white"] * 34]
    (file := tmp_path / "theirs.json").write_text(
        json.dumps([{"image_id": at, "caption": text} for at, text in enumerate(texts)])
    )
    return file


def test_the_rows_add_up_to_the_scores_and_name_what_is_absent(results, tiny_run, tiny_model, shapes, tmp_path, capsys):
    out = tmp_path / "new" / "rows.csv"
    assert (
        evaluate(
            "--results",
            results,
            "--against",
            tiny_run,
            "--data",
            shapes,
            "--split",
            "test",
            "--per-photo",
            out,
            "--json",
        )
        == 0
    )
    report, rows = json.loads(capsys.readouterr().out), list(csv.DictReader(out.read_text().splitlines()))
    assert sum(float(row["cider"]) for row in rows) / 36 == pytest.approx(report["cider"], abs=1e-3)
    assert sum(float(row["difference"]) for row in rows) / 36 == pytest.approx(
        report["differences"]["cider"]["difference"], abs=1e-3
    )
    assert [row["absent"] for row in rows[:6]] == ["", "", "", "square", "square", "square"]
    assert (rows[0]["image"], rows[0]["caption"]) == ("test-0.png", "'=a red square")
    assert rows[0]["references"] == "A red square on white. | a red square on white paper"
    photo_rows = training.per_photo(tiny_model, read_split(shapes, "test"))
    assert [(row.image, row.said.caption, f"{row.said.cider:.4f}") for row in photo_rows] == [
        (row["image"], row["other_caption"], row["other_cider"]) for row in rows
    ]


@pytest.mark.parametrize("option", ["--per-photo", "--report"])
def test_only_its_own_files_are_replaced(option, results, shapes, tmp_path, capsys):
    start = "--results", results, "--data", shapes, "--split", "test", option
    assert evaluate(*start, tmp_path / "mine") == evaluate(*start, tmp_path / "mine") == 0
    before = results.read_bytes()
    assert evaluate(*start, results) == evaluate(*start, tmp_path) == 1
    assert "did not write it" in capsys.readouterr().err and results.read_bytes() == before


def test_the_report_stands_alone_sorts_and_keeps_text_as_text(browser, results, tiny_run, shapes, tmp_path):
    data, file = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "report.html"
    arguments = "--results", results, "--against", tiny_run, "--data", data, "--split", "test"
    assert evaluate(*arguments, "--report", file, "--per-photo", tmp_path / "rows.csv") == 0
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    shutil.rmtree(data)
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("data:", file.as_uri())) or faults.append(request.url))
    page.goto(file.as_uri())
    names = page.locator("figure > small")
    expect(page.locator("pre")).to_contain_text("difference")
    expect(names.first).to_have_text(min(rows, key=lambda row: float(row["cider"]))["image"])
    assert page.locator("figure img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 200
    page.get_by_label("Sort").select_option(label="Largest difference")
    expect(names.first).to_have_text(max(rows, key=lambda row: abs(float(row["difference"])))["image"])
    page.get_by_role("button", name="square 18").click()
    expect(names).to_have_count(18)
    page.get_by_role("button", name="square 18").click()
    page.get_by_label("Filter").fill("script")
    expect(page.locator("figure")).to_contain_text(f"</script>{TRAP}")
    assert faults == []
