"""A saved caption goes to the photo that it was written for, and a person's words are never lost."""

import csv
import io
import json
import zipfile

import pytest
from playwright.sync_api import expect

from demo.tabs import album
from tests.demo.test_album import RINGS, drop, field, listed, table
from tests.demo.test_album_storage import LINK, MANY, RELEASED
from tests.running_app import as_file, held, part, pick, save, set_width

NAME, SECOND = "IMG_0001.png", "IMG_0001 (2).png"
RED, GREEN, BLUE = (ring | {"name": NAME} for ring in RINGS)
KINDS = {"to train on": "a.zip", "CSV": "a.csv", "COCO": "a.json", "text file": "a.zip", "XMP": "a.zip"}
OLD = RELEASED / "album-2"


def saved(page, kind):
    return as_file(KINDS[kind], save(page, kind).path().read_bytes())


def expect_count(page, text):
    expect(part(page, "count")).to_have_text(text)


def other_words(page):
    return part(page, "gallery").locator("li").filter(has_text="Discard").locator("button:first-child")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def empty(page):
    page.once("dialog", lambda dialog: dialog.accept())
    click(page, "Empty the album")
    expect_count(page, "No photos yet.")


def with_captions(file, *captions):
    """The table, as a spreadsheet saves it after those captions were typed into its first rows."""
    rows = list(csv.reader(io.StringIO(file["buffer"].decode("utf-8-sig"))))
    for row, caption in zip(rows[1:], captions, strict=False):
        row[2] = caption
    csv.writer(text := io.StringIO(), delimiter=";").writerows(rows)
    return as_file(file["name"], text.getvalue().encode())


@pytest.fixture
def page(visit):
    """Two cameras' photos of one name, both corrected."""
    drop(page := visit(LINK), RED, GREEN)
    expect_count(page, "2 photos.")
    field(page, NAME).fill("The red one.")
    field(page, SECOND).fill("The green one.")
    return page


def test_corrections_follow_their_photos_in_any_order(page):
    for file in [saved(page, kind) for kind in KINDS]:
        empty(page)
        drop(page, GREEN, RED)
        drop(page, file)
        expect(field(page, NAME)).to_have_value("The green one.")
        expect(field(page, SECOND)).to_have_value("The red one.")
        expect_count(page, "2 photos, 2 edited.")


@pytest.mark.parametrize("name", [NAME, "IMG_0001.PNG"])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_zips_captions_go_to_its_own_photos_and_it_adds_none_twice(page, name, is_old):
    file = OLD / "photos.zip" if is_old else saved(page, "to train on")
    empty(page)
    drop(page, MANY[7] | {"name": name})
    expect_count(page, "1 photo.")
    draft = field(page, name).input_value()
    for last in ("once.csv", "twice.csv"):
        drop(page, file)
        expect_count(page, "4 photos, 2 edited, 1 accepted." if is_old else "3 photos, 2 edited.")
        drop(page, as_file(last, b"nothing"))  # It is read after the zip.
        expect(part(page, "faults")).to_contain_text(last)
    with zipfile.ZipFile(save(page, "to train on").path()) as archive:
        rows = map(json.loads, archive.read("train/metadata.jsonl").splitlines())
        said = [(archive.read(f"train/{row['file_name']}"), row["caption"].lower().strip(".")) for row in rows]
    assert said[:3] == [(MANY[7]["buffer"], draft), (RED["buffer"], "the red one"), (GREEN["buffer"], "the green one")]
    assert len(said) == 3 + is_old


def test_its_own_zip_changes_nothing(page):
    before = table(page)
    drop(page, saved(page, "to train on"), as_file("last.zip", b"PK"))
    expect(part(page, "faults").locator("p")).to_contain_text(["last.zip"])
    expect_count(page, "2 photos, 2 edited.")
    assert table(page) == before


def test_a_save_without_its_photos_waits_in_sight_for_those_very_photos(page):
    file = saved(page, "CSV")
    empty(page)
    drop(page, file)
    expect(part(page, "waiting")).to_contain_text("2 captions without a photo")
    page.reload()
    drop(page, BLUE)
    expect(part(page, "waiting")).to_contain_text("saved for another photo of this name")
    expect_count(page, "1 photo.")
    drop(page, GREEN | {"name": "renamed.png"})
    expect(field(page, "renamed.png")).to_have_value("The green one.")
    expect(part(page, "waiting").locator(".sentence")).to_have_text(["“The red one.”"])


@pytest.mark.parametrize("file", ["table.csv", "results.json", "txt.zip", "xmp.zip"])
def test_a_save_without_hashes_goes_by_a_sure_name_and_else_asks(visit, file):
    drop(page := visit(LINK), GREEN, RED, RINGS[2], old := as_file(file, (OLD / file).read_bytes()))
    expect(part(page, "waiting")).to_contain_text("2 captions without a photo")
    expect_count(page, "3 photos, 1 accepted.")
    part(page, "waiting").locator("li").filter(has_text="red one").get_by_role("button", name=f"to {SECOND}").click()
    expect(field(page, SECOND)).to_have_value("The red one." if "xmp" in file else "the red one")

    empty(page)
    drop(page, GREEN, old)  # The file shows that there were two of this name.
    expect(part(page, "waiting")).to_contain_text("3 captions without a photo")
    expect_count(page, "1 photo.")


def test_an_album_that_version_0_2_stored_opens_whole(visit):
    page = visit("tab=album")
    page.evaluate(
        """async ({records, photos}) => {
          const write = (name, store, values) => new Promise((done) => {
            indexedDB.open(name, 1).onsuccess = ({target}) => {
              const transaction = target.result.transaction(store, "readwrite");
              for (const [key, value] of Object.entries(values)) transaction.objectStore(store).put(value, key);
              transaction.oncomplete = done;
            };
          });
          for (const photo of Object.values(photos))
            photo.file = new Blob([Uint8Array.from(atob(photo.file), (letter) => letter.charCodeAt(0))]);
          await write("captioner", "photos", photos);
          await write("captioner album 2", "records", records);
        }""",
        json.loads((OLD / "browser.json").read_text()),
    )
    page.reload()
    expect(part(page, "waiting").locator(".sentence")).to_have_text(["“a late one”"])
    expect(part(page, "gallery").get_by_role("button", name="Adopt")).to_have_text(["a blue hoop", "undone words"])
    old = csv.DictReader((OLD / "table.csv").read_text("utf-8-sig").splitlines())
    assert all(before.items() <= now.items() for before, now in zip(old, table(page), strict=True))


def test_a_row_edited_in_a_spreadsheet_is_a_persons_on_any_photo(visit):
    drop(page := visit(LINK), *RINGS)
    expect_count(page, "3 photos.")
    file = with_captions(saved(page, "CSV"), "typed over a draft", "typed over another")
    page.get_by_role("button", name="Accept").nth(1).click()
    drop(page, file)
    expect_count(page, "3 photos, 2 edited.")
    set_width(page, 1)
    assert [(row["caption"], row["status"]) for row in table(page)[:2]] == [
        ("typed over a draft", "edited"),
        ("typed over another", "edited"),
    ]
    expect(other_words(page)).to_have_count(0)


def test_a_draft_from_a_file_without_checksums_outlasts_a_change_of_beam(visit):
    drop(page := visit(LINK), RINGS[0], RINGS[1])
    expect_count(page, "2 photos.")
    rows = (
        f"red.png,shapes-model,maybe typed,draft\ngreen.png,shapes-model,{field(page, 'green.png').input_value()},draft"
    )
    drop(page, as_file("old.csv", f"image,model,caption,status\n{rows}".encode()))
    expect(field(page, "red.png")).to_have_value("maybe typed")
    assert [bool(row["checksum"]) for row in table(page)] == [False, True]
    set_width(page, 1)
    expect(other_words(page)).to_have_text(["maybe typed"])


@pytest.mark.parametrize("together", [True, False])
def test_an_older_and_a_newer_save_both_stay(page, together):
    older = saved(page, "CSV") | {"name": "older.csv"}
    field(page, NAME).fill("Newer words.")
    newer = saved(page, "CSV")
    empty(page)
    drop(page, RED, GREEN, as_file("list.csv", f"image,caption\n{SECOND},x y".encode()), RINGS[2])
    drop(page, as_file("blue.txt", b"a hoop"))
    for files in [[older, newer]] if together else [[older], [newer]]:
        drop(page, *files)
    expect(part(page, "faults")).to_contain_text(f"several captions for “{NAME}”")
    click(page, "Remove the references")
    click(page, "Adopt “Newer words.”")
    expect(field(page, NAME)).to_have_value("Newer words.")
    expect(other_words(page)).to_have_text(["The red one."])


def test_no_row_of_undos_and_adoptions_loses_a_correction(visit):
    drop(page := visit(LINK), RINGS[0], as_file("red.txt", b"A hoop.\nA loop."))
    expect_count(page, "1 photo.")
    (box := field(page, "red.png")).fill("first")
    click(page, "Undo")
    box.fill("k")
    click(page, "Undo")
    expect(other_words(page)).to_have_text(["first", "k"])
    click(page, "Discard “k”")
    click(page, "Adopt “first”")
    click(page, "Adopt “A hoop.”")
    box.fill("A hoop. More")
    click(page, "Adopt “A loop.”")
    page.reload()
    expect(other_words(page)).to_have_text(["first", "A hoop. More"])
    click(page, "Undo")
    expect(box).to_have_value("A hoop. More")


def test_no_saved_caption_is_cut_short_in_silence(page):
    drop(page, with_captions(saved(page, "CSV"), long := "many words " * 200 + "end", "far more " * 1000))
    expect(other_words(page)).to_have_text([long])
    expect(part(page, "faults")).to_contain_text(f"over 5,000 characters for “{SECOND}”")


def test_enter_comes_to_each_card_once_while_a_ranking_moves_them(visit, monkeypatch):
    drop(page := visit(LINK), *MANY[:4])
    expect_count(page, "4 photos.")
    sheet = "image,caption\n0.png,a red ring on white paper\n1.png,a red ring\n2.png,nothing at all\n3.png,a red thing"
    with held(monkeypatch, album, "score_against"):
        drop(page, as_file("list.csv", sheet.encode()))
        pick(page, "cider", "Sort")
        expect(part(page, "ranking")).to_contain_text("0 of 4")
        field(page, "0.png").press("Enter")
    expect(part(page, "ranking")).to_be_hidden()
    expect(listed(page).first).to_have_text("2.png")
    seen = []
    for key in ("Enter", "Enter", "Enter", "Shift+Enter", "Shift+Enter"):
        page.keyboard.press(key)
        seen.append(page.evaluate("document.activeElement.ariaLabel").removeprefix("Caption of "))
    assert seen == ["2.png", "3.png", "3.png", "2.png", "1.png"]


def test_an_xmp_has_its_photos_whole_name_so_that_it_replaces_no_raw_photos(page):
    names = zipfile.ZipFile(save(page, "XMP").path()).namelist()
    assert names == [f"{NAME}.xmp", f"{SECOND}.xmp", "README-captions.txt"]


def zipped(**files):
    with io.BytesIO() as content:
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in files.items():
                archive.writestr(name, member)
        return as_file("mine.zip", content.getvalue())


def test_a_hash_decides_inside_a_zip_and_without_the_other_columns(page):
    file = saved(page, "CSV")
    empty(page)
    drop(page, zipped(**{NAME: GREEN["buffer"], SECOND: RED["buffer"], "a.csv": file["buffer"]}))
    expect(field(page, NAME)).to_have_value("The green one.")
    rows = csv.reader(io.StringIO(with_captions(file, "typed")["buffer"].decode()), delimiter=";")
    drop(page, as_file("few.csv", "\n".join(",".join([row[0], row[2], *row[5:]]) for row in rows).encode()))
    expect(part(page, "gallery").locator("figure").last.get_by_label("Discard “typed”")).to_be_visible()


def test_in_a_zip_a_rows_folder_counts(visit):
    sheet = f"image,caption\nb/{NAME},in b\na/{NAME},in a\nelsewhere/blue.png,not in a"
    photos = {f"top/a/{NAME}": RED["buffer"], f"top/b/{NAME}": GREEN["buffer"], "top/a/blue.png": BLUE["buffer"]}
    drop(page := visit(LINK), zipped(**photos, **{"top/list.csv": sheet}))
    expect(part(page, "waiting").locator(".sentence")).to_have_text(["“not in a”"])
    expect(listed(page)).to_have_text([NAME, "blue.png", SECOND])
    expect(part(page, "gallery").locator("li")).to_have_text(["in a", "in b"])


def test_an_edit_in_a_table_without_checksums_shows_by_its_drafts_probability(visit):
    drop(page := visit(LINK), RED)
    expect_count(page, "1 photo.")
    rows = csv.reader(io.StringIO(with_captions(saved(page, "CSV"), "typed")["buffer"].decode()), delimiter=";")
    old = as_file("old.csv", "\n".join(",".join(row[:5]) for row in rows).encode())
    drop(page, old)
    expect_count(page, "1 photo, 1 edited.")
    empty(page)
    drop(page, RED, old)
    expect_count(page, "1 photo, 1 edited.")


def test_saving_and_emptying_name_the_words_that_no_file_holds(page):
    page.get_by_role("button", name="Undo").first.click()
    click(page, "Save")
    expect(part(page, "left-out")).to_contain_text(f"not your other captions on “{NAME}”")
    page.keyboard.press("Escape")
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    click(page, "Empty the album")
    assert f"not your other captions on “{NAME}”" in asked[0]
