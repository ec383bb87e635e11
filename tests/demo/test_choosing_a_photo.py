"""Choosing a photo: a file, a drop, the webcam, or a teacher's examples."""

import base64
import json
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from demo import cli
from demo.examples import EXAMPLES, read_examples
from tests.made_up import CAT, encoded
from tests.running_app import (
    COFFEE,
    click,
    expect_captions,
    open_tab,
    serving,
    set_width,
    words,
)

OTHER_WAYS = "Other ways to add a photo"


def test_a_bad_file_gets_its_cause_and_the_last_photo_stays(visit, studio, tmp_path):
    page = visit()
    for name, data, message in [
        ("empty.jpg", b"", "“empty.jpg” is empty"),
        ("notes.txt", b"not a photo", "“notes.txt” is not an image"),
        ("half.jpg", CAT.read_bytes()[:9000], "“half.jpg” is cut off"),
        ("huge.jpg", bytes(50_000_001), "over the size limit of 50 MB"),
        ("vast.png", encoded(Image.new("1", (16_000, 16_000)), "PNG"), "250 megapixels"),
    ]:
        (tmp_path / name).write_bytes(data)
        page.locator(".picker input[type=file]").set_input_files(tmp_path / name)
        expect(page.locator(".picker .error")).to_contain_text(message)
    set_width(page, 1)
    expect_captions(page, studio, CAT, 1)
    page.get_by_role("button", name="Coffee cup").click()
    expect(page.locator(".picker .error")).to_be_empty()


@pytest.mark.parametrize("way", ["drop", "keys", "button"])
def test_dropping_and_pasting(visit, studio, way):
    page, data = visit(permissions=["clipboard-read", "clipboard-write"]), encoded(Image.open(COFFEE), "PNG")
    for title in ("Album", "Compare"):  # An album that is out of sight takes nothing.
        open_tab(page, title)
    file = page.evaluate_handle(
        "text => new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], 'cup.png', {type: 'image/png'})",
        base64.b64encode(data).decode(),
    )
    if way == "drop":
        transfer = file.evaluate_handle("file => { const t = new DataTransfer(); t.items.add(file); return t; }")
        page.dispatch_event("#left-panel", "drop", {"dataTransfer": transfer})
    else:
        file.evaluate("file => navigator.clipboard.write([new ClipboardItem({'image/png': file})])")
        page.keyboard.press("ControlOrMeta+V") if way == "keys" else click(page, OTHER_WAYS, "Paste")
    expect_captions(page, studio, data)


def test_the_webcam_takes_a_photo_and_turns_off(visit):
    page = visit(permissions=["camera"])
    click(page, OTHER_WAYS, "Webcam")
    page.wait_for_function("document.querySelector('video').videoWidth > 0")
    page.get_by_role("button", name="Take the photo").click()
    expect(page.locator(".examples [aria-pressed=true]")).to_have_count(0)
    expect(words(page, "right")).not_to_have_text(re.compile(r"\bcat\b"))
    assert not page.evaluate("document.querySelector('video').srcObject.active")


def test_the_released_examples_are_still_there_for_links():
    assert {"dog", "pasture", "horses", "coffee", "cat", "photographer", "astronaut", "rocket"} <= EXAMPLES.keys()


def test_the_listed_examples_are_credited_and_two_are_lessons(visit):
    listed = [example for example in EXAMPLES.values() if example.listed]
    assert sum(example.lesson for example in listed) == 2
    assert all(example.author and example.licence and example.source for example in EXAMPLES.values())
    page = visit("photo=astronaut")
    expect(page.locator(".examples").get_by_role("button")).to_have_count(len(listed) + 1)
    page.get_by_role("button", name="Horses in a field").click()
    expect(page.locator(".notice")).to_have_text(f"A lesson. {EXAMPLES['horses'].notice}")
    expect(page.locator(".examples").get_by_role("button")).to_have_count(len(listed))


def test_a_teachers_examples_take_the_place_of_ours(visit, studio, tmp_path):
    shutil.copy(CAT, tmp_path / "a cat.JPG")
    shutil.copy(COFFEE, tmp_path / "Café.jpg")
    about = {"Café.jpg": {"notice": "See <b>the spoon</b>."}}
    (tmp_path / "credits.json").write_text(json.dumps(about, ensure_ascii=False), "utf-8-sig")
    with serving(studio, read_examples(tmp_path)) as app:
        page = visit("", app.local_url)
        expect_captions(page, studio, COFFEE)
        expect(page.locator(".notice")).to_have_text("See <b>the spoon</b>.")
        page.get_by_role("button", name="a cat", exact=True).click()
        expect_captions(page, studio, CAT)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has 0"),
        ({"a.jpg": b"text"}, "“a.jpg” is not an image"),
        ({"a.jpg": b"", "a.png": b""}, "Two examples are called “a”"),
        ({"a.jpg": b"", "credits.json": b"{\n,"}, "line 2"),
        ({"a.jpg": b"", "credits.json": b'{"b": {}}'}, "names “b”"),
        ({"a.jpg": b"", "credits.json": b'{"a": {"notise": ""}}'}, "notise"),
    ],
)
def test_bad_examples_stop_the_start_with_their_cause(tmp_path, capsys, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert cli.main(["--examples", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
