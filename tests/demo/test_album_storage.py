"""The album outlasts tabs, reloads, releases and a move to another browser."""

import base64
import io
import json
import os
import zipfile
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from demo import limits
from tests.demo.test_album import NAMES, RINGS, drop, field, listed, table
from tests.made_up import shape_photo
from tests.running_app import as_file, part, save, view
from training import open_data
from training.data.examples import checksum

LINK, RELEASED = "tab=album&left=tiny-nic&right=shapes-model", Path(__file__).parents[1] / "released"
MANY = [as_file(f"{at}.png", shape_photo("red", "ring", at)) for at in range(24)]
# A transaction that never ends keeps every other off the store of photos.
BLOCK_THE_SHELF = """new Promise((done) => { indexedDB.open("captioner").onsuccess = ({target}) => {
  const store = target.result.transaction("photos", "readwrite").objectStore("photos");
  const again = () => { store.count().onsuccess = again; done(); };
  again();
}})"""


@pytest.mark.parametrize(
    ("kind", "name"),
    [("to train on", "a.zip"), ("CSV", "a.csv"), ("COCO", "a.json"), ("text file", "a.zip"), ("XMP", "a.zip")],
)
def test_it_goes_on_in_another_browser_from_whatever_was_saved(visit, kind, name):
    photos = [RINGS[0] | {"name": "=steam train.png"}, *RINGS[1:]]
    drop(page := visit(LINK), *photos)
    expect(part(page, "count")).to_have_text("3 photos.")
    field(page, "=steam train.png").fill("=1984, a café.")
    page.get_by_role("button", name="Accept").first.click()
    before, saved = table(page), as_file(name, save(page, kind).path().read_bytes())

    drop(other := visit("tab=album&left=tiny-nic&right=tiny-lstnet"), *photos * (kind != "to train on"), saved)
    expect(part(other, "count")).to_have_text("3 photos, 1 edited, 1 accepted.")
    expect(part(other, "gallery").locator("li")).to_have_count(0)
    for old, new in zip(before, table(other), strict=True):
        if kind == "XMP" and old["model"]:  # It holds sentences.
            old["caption"] = f"{old['caption'].capitalize()}."
            old["checksum"] = checksum(old["caption"])
        assert new | {"log_prob": ""} == old | {"log_prob": ""}


def test_its_zip_has_one_split_for_datasets_and_three_for_the_trainer(visit, tmp_path):
    drop(page := visit(LINK), RINGS[0] | {"name": "steam train.png"}, RINGS[1] | {"name": "test.png"}, RINGS[2])
    expect(part(page, "count")).to_have_text("3 photos.")
    save(page, "to train on").save_as(file := tmp_path / "album.zip")
    assert {name.partition("/")[0] for name in zipfile.ZipFile(file).namelist()} == {"train"}
    assert open_data(file).split_sizes(None) == {"train": 1, "val": 1, "test": 1}


def test_a_zip_that_was_packed_again_opens_and_takes_the_place_of_no_edit(visit):
    drop(page := visit(LINK), *RINGS)
    field(page, "red.png").fill("older")
    expect(part(page, "count")).to_have_text("3 photos, 1 edited.")
    with zipfile.ZipFile(save(page, "to train on").path()) as ours, io.BytesIO() as content:
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as again:
            for name in ours.namelist():
                again.writestr(f"album/{name}", ours.read(name))
                again.writestr(f"__MACOSX/album/._{name}", b"0")
        field(page, "red.png").fill("newer")
        drop(page, as_file("again.zip", content.getvalue()))
    expect(part(page, "gallery").get_by_role("button", name="Adopt")).to_have_text(["older"])
    expect(listed(page)).to_have_text(NAMES)
    expect(field(page, "red.png")).to_have_value("newer")

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove red.png").click()
    drop(page, MANY[5] | {"name": "red.png"})  # It is another photo, and gets no saved caption.
    expect(part(page, "count")).to_have_text("3 photos.")


def test_two_tabs_add_and_type_at_once_and_lose_nothing(browser, address):
    with browser.new_context() as context:
        page, other = context.new_page(), context.new_page()
        for tab, width in ((page, 3), (other, 2)):
            tab.goto(f"{address}?{LINK}&beam={width}")
            expect(part(tab, "count")).to_have_text("No photos yet.")
        drop(page, *RINGS)
        field(other, "red.png").fill("")
        drop(page, *MANY)
        drop(other, MANY[0] | {"name": "late.png"})
        field(other, "red.png").press_sequentially(text := "the quick brown fox jumps over the lazy dog", delay=30)
        for tab in (page, other):
            expect(part(tab, "count")).to_have_text("28 photos, 1 edited.", timeout=90_000)
            expect(field(tab, "red.png")).to_have_value(text)


def test_leaving_too_soon_is_warned_of_and_names_the_photos_to_add_again(visit):
    drop(page := visit(LINK), RINGS[0])
    field(page, "red.png").click()
    expect(part(page, "count")).to_have_text("1 photo.")
    page.evaluate(BLOCK_THE_SHELF)
    drop(page, *RINGS[1:])
    expect(part(page, "count")).to_contain_text("2 to caption")
    warnings = []
    page.once("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    page.reload()
    expect(part(page, "absent")).to_contain_text("add these again: “green.png”, “blue.png”.")
    assert warnings == ["beforeunload"]
    drop(page, *RINGS[1:])
    expect(listed(page)).to_have_text(NAMES)
    expect(part(page, "absent")).to_be_hidden()


def test_commas_in_captions_count_as_no_values(address):
    rows = [{"image": f"{at}.png", "hash": "0" * 64, "caption": 'a "tag", [' * 50} for at in range(200)]
    body = {"asked": {"question": "album download", "kind": "csv"}, "attached": {"rows": rows}}
    assert "answer" in json.loads(httpx.post(f"{address}page/ask", json=body).text.splitlines()[-1])


def test_half_an_emoji_is_no_fault_in_a_field_or_a_file(visit):
    drop(page := visit(LINK), RINGS[0], as_file("a.json", rb'[{"file_name": "red.png", "caption": "a \ud83d ring"}]'))
    expect(part(page, "gallery").locator("li")).to_have_text(["a ? ring"])
    typed = "input => { input.value = 'a ring \\ud83d'; input.dispatchEvent(new Event('input')) }"
    for one in (part(page, "query"), field(page, "red.png")):
        one.evaluate(typed)
    expect(view(page, "album search")).to_have_attribute("data-phase", "fresh")
    assert table(page)[0]["caption"] == "a ring ?"


def test_a_zip_that_nobody_fetches_takes_its_room_at_once(address, monkeypatch):
    photo = RINGS[0]["buffer"] + bytes(300_000)
    monkeypatch.setattr(limits, "UPLOADS_BYTES", 1_000_000)
    digest = json.loads(httpx.post(f"{address}page/photo", content=photo).text.splitlines()[-1])["answer"]["hash"]
    body = {
        "asked": {"question": "album download", "kind": "data"},
        "attached": {"rows": [{"image": "a.png", "hash": digest, "caption": "a ring"}]},
    }
    for _ in range(5):
        httpx.post(f"{address}page/ask", json=body)
    kept = Path(os.environ["GRADIO_TEMP_DIR"]).rglob("download")
    assert 300_000 < sum(file.stat().st_size for file in kept) < 1_000_000


@pytest.mark.parametrize("source", ["browser", "zip"])
def test_an_album_of_version_0_2_opens_whole(visit, source):
    page, stored = visit("tab=album"), json.loads((RELEASED / "album-1.json").read_text())
    old = json.loads(stored["album"])
    if source == "zip":
        drop(page, RELEASED / "album-1.zip")
    else:
        page.evaluate(
            """({album, photos}) => new Promise((done) => { indexedDB.open("captioner", 1).onsuccess = ({target}) => {
              const transaction = target.result.transaction("photos", "readwrite");
              for (const [key, {file, ...rest}] of Object.entries(photos)) {
                const bytes = Uint8Array.from(atob(file), (letter) => letter.charCodeAt(0));
                transaction.objectStore("photos").put({...rest, file: new Blob([bytes])}, key);
              }
              localStorage["captioner album 1"] = album;
              transaction.oncomplete = done;
            }})""",
            stored,
        )
        page.reload()
        expect(page.get_by_role("slider", name="Beam width")).to_have_value("5")
        expect(part(page, "gallery").locator("li")).to_have_text(["a green hoop"])
    expect(part(page, "count")).to_have_text("3 photos, 1 edited.")
    page.reload()
    kept = [own.get("edit") or own["drafts"][old["models"][0]]["caption"] for own in old["photos"]]
    expect(part(page, "count")).to_have_text("3 photos, 1 edited.")
    assert [(row["image"], row["caption"]) for row in table(page)] == list(zip(NAMES, kept, strict=True))
    with zipfile.ZipFile(save(page, "to train on").path()) as saved:
        for own in old["photos"]:
            assert saved.read(f"train/{own['name']}") == base64.b64decode(stored["photos"][own["hash"]]["file"])
