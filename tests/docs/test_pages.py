"""What the pages point to is there."""

import argparse
import re

import pytest

from captioner.cli import command
from demo import cli
from tests.docs.manual import PAGES, prose
from tests.made_up import ROOT
from training import eval_cli, train_cli


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(page))
    assert links
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in prose(PAGES[0])] == []


def test_every_page_that_the_source_names_is_there():
    folders = "assets", "benchmarks", "captioner", "demo", "training"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".js")]
    named = {page for file in files for page in re.findall(r"docs/[\w-]+\.md", file.read_text(encoding="utf-8"))}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_no_example_hides_in_a_block_that_is_not_run():
    fences = {line.strip() for page in PAGES for line in re.findall(r".*```.*", page.read_text(encoding="utf-8"))}
    assert fences <= {"```", "```python", "```sh", "```bat", "```csv"}


def test_every_flag_in_the_prose_is_some_commands(monkeypatch):
    flags, add_argument = set(), argparse._ActionsContainer.add_argument

    def noting(parser, *names, **options):
        flags.update(names)
        return add_argument(parser, *names, **options)

    monkeypatch.setattr(argparse._ActionsContainer, "add_argument", noting)
    for module in (command, cli, eval_cli, train_cli):
        with pytest.raises(SystemExit, match="0"):
            module.main(["--help"])
    assert {flag for page in PAGES for flag in re.findall(r"`(--[\w-]+)", prose(page))} <= flags


def test_the_map_names_every_folder_and_no_other():
    sections = re.findall(r"^## `(\w+)`(.*?)(?=^## )", prose(ROOT / "docs/map.md"), re.DOTALL | re.MULTILINE)
    named = {ROOT / package / folder for package, text in sections for folder in re.findall(r"`([\w/]+/)`", text)}
    packages = [ROOT / package for package in ("captioner", "training", "demo")]
    with_code = {file.parent for package in packages for file in package.rglob("*") if file.suffix in (".py", ".js")}
    assert with_code - named == set(packages) and all(folder.is_dir() for folder in named)
