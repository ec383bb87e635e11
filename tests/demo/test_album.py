"""The Album tab."""

import csv
import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from captioner.explain import score_against
from demo import limits
from demo.studio import Studio
from demo.tabs import album
from tests.made_up import TRAP, encoded, shape_photo
from tests.running_app import PHONE, as_file, enter, held, open_tab, part, pick, save, serving, set_width, words
from training import open_data

NAMES = ["red.png", "green.png", "blue.png"]
RINGS = [as_file(name, shape_photo(name[:-4], "ring")) for name in NAMES]


def drop(page, *files):
    page.locator("#album input[type=file]").set_input_files(files)


def listed(page):
    return part(page, "gallery").locator("small")


def field(page, name):
    return page.get_by_label(f"Caption of {name}")


def table(page):
    return list(csv.DictReader(save(page, "CSV").path().read_text("utf-8-sig").splitlines()))


@pytest.fixture
def page(visit):
    page = visit("tab=album&left=tiny-nic&right=shapes-model")
    drop(page, *RINGS)
    expect(part(page, "count")).to_have_text("3 photos.")
    return page


def test_it_captions_searches_and_downloads_past_bad_files(visit):
    page, names = visit("tab=album"), ["=1+1.png", f"{TRAP}.png", "c.png"]
    pick(page, "shapes-model", "Album's model")
    photos = [ring | {"name": name} for ring, name in zip(RINGS, names, strict=True)]
    drop(page, photos[0], as_file("notes.doc", b"no photo"), photos[1])
    expect(part(page, "count")).to_have_text("2 photos.")
    drop(page, photos[2], as_file("empty.jpg", b""), photos[0])
    expect(listed(page)).to_have_text(names)
    expect(part(page, "faults").locator("p")).to_contain_text(["“notes.doc” is not an image", "“empty.jpg”"])
    enter(page, "query", "a blue ring")
    expect(part(page, "gallery").locator("figure").first).to_contain_text(re.compile(r"%.*a blue ring.*c\.png"))
    rows = table(page)
    assert [row["image"] for row in rows] == ["'=1+1.png", *names[1:]] and "green" in rows[1]["caption"]
    assert [entry["image_id"] for entry in json.loads(save(page, "COCO").path().read_text())] == names
    expect(part(visit("tab=album"), "count")).to_have_text("No photos yet.")


def test_it_has_a_limit_and_cancel_keeps_what_was_captioned(visit, tiny_model, monkeypatch):
    monkeypatch.setattr(limits, "ALBUM_PHOTOS", 3)
    photos = [as_file(f"{at}.png", shape_photo("red", "ring", at)) for at in range(5)]
    with serving(studio := Studio({"baseline": tiny_model, "enhanced": tiny_model}, judge=False)) as app:
        page = visit("tab=album", app.local_url)
        drop(page, photos[0])
        expect(part(page, "count")).to_have_text("1 photo.")
        with held(monkeypatch, studio, "features"):
            drop(page, *photos[1:])
            expect(part(page, "faults")).to_contain_text("at most 3 photos, so 2 more were left out")
            set_width(page, 5)
            expect(part(page, "gallery")).to_contain_text("Outdated: enhanced, beam width 3")
            expect(page.get_by_role("button", name="Save")).to_be_disabled()
            page.get_by_role("button", name="Cancel").click()
        expect(part(page, "count")).to_have_text("1 photo.")
        expect(part(page, "gallery")).not_to_contain_text("Outdated")


def test_a_photo_opens_in_compare_under_the_albums_models_and_back_returns(page, studio):
    said = [studio.models[name].caption(RINGS[1]["buffer"], 3).text for name in ("tiny-nic", "shapes-model")]
    expect(part(page, "gallery").locator("figure").nth(1).locator(".sentence")).to_have_text(said)
    open_tab(page, "Compare")
    pick(page, "tiny-hard", "Right model")
    open_tab(page, "Album")
    expect(part(page, "gallery")).not_to_contain_text("tiny-hard")
    enter(page, "filter", "GREE")
    expect(listed(page)).to_have_text(["green.png"])
    page.get_by_role("button", name="Open green.png in Compare").click()
    for side, text in zip(("left", "right"), said, strict=True):
        expect(words(page, side)).to_have_text(text)
    page.go_back()
    expect(listed(page)).to_have_text(["green.png"])


def test_edits_by_keyboard_outlast_a_reload_and_another_model_and_reach_every_download(page, tmp_path, caplog):
    field(page, "red.png").focus()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("=a hoop, <b> & é")
    page.keyboard.press("Enter")
    page.keyboard.type(" too")
    page.reload()
    expect(part(page, "count")).to_have_text("3 photos, 2 edited.")
    page.get_by_role("button", name="Undo").last.press("Enter")
    page.keyboard.press("Enter")  # Redo
    expect(field(page, "green.png")).to_have_value(re.compile(" too$"))
    page.keyboard.press("Enter")
    pick(page, "tiny-nic", "Album's model")
    expect(field(page, "red.png")).to_have_value("=a hoop, <b> & é")
    page.get_by_role("button", name="Remove blue.png").press("Enter")
    expect(part(page, "count")).to_have_text("2 photos, 1 edited.")
    draft = field(page, "green.png").input_value()

    rows = table(page)
    assert [(row["caption"], row["status"], row["model"]) for row in rows] == [
        ("'=a hoop, <b> & é", "edited", ""),
        (draft, "draft", "tiny-nic"),
    ]
    assert [entry["status"] for entry in json.loads(save(page, "COCO").path().read_text())] == ["edited", "draft"]
    texts, xmps = (zipfile.ZipFile(save(page, kind).path()) for kind in ("text file", "XMP"))
    assert (
        texts.read("red.txt").decode() == "=a hoop, <b> & é\n"
        and "&lt;b&gt; &amp; é." in xmps.read("red.png.xmp").decode()
    )
    assert "red.png: edited\ngreen.png: a draft by tiny-nic" in texts.read("README-captions.txt").decode()
    save(page, "to train on").save_as(tmp_path / "album.zip")
    examples = open_data(tmp_path / "album.zip").split("all")
    assert {(one.photo.read_bytes(), one.captions) for one in examples} == {
        (RINGS[0]["buffer"], ("=a hoop, <b> & é",)),
        (RINGS[1]["buffer"], (draft,)),
    }

    assert "1 of 2 captions are a model's unedited drafts" in caplog.text

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Empty the album").click()
    expect(listed(page)).to_have_count(2)


def test_a_captions_file_gives_references_and_orders_by_cider(page):
    drop(page, as_file("list.csv", b"nothing here"))
    expect(part(page, "faults")).to_contain_text("“list.csv” has no rows with a photo and a caption")
    sheet = f"Image;Caption\r\nRED.PNG;a red ring on white\r\nblue.png;café {TRAP}\r\nlate.png;a green square\r\n"
    drop(page, as_file("list.csv", sheet.encode("cp1252")))
    pick(page, "cider", "Sort")
    expect(listed(page)).to_have_text(["blue.png", "red.png", "green.png"])
    expect(part(page, "gallery").locator("li")).to_have_text([f"café {TRAP}", "a red ring on white"])
    cider = score_against(field(page, "red.png").input_value(), ["a red ring on white"])["cider"]
    expect(part(page, "gallery").locator(".badge").nth(1)).to_have_text(f"CIDEr {cider:.0f}")
    page.reload()
    drop(page, as_file("late.png", encoded(shape_photo("green", "square"), "PNG")))
    expect(part(page, "waiting")).to_contain_text("For late.png, from “list.csv”. Which photo is it?")
    page.get_by_role("button", name="Give 1 to the photo of its name").click()
    expect(part(page, "sheets")).to_contain_text("References for 3 photos, from “list.csv”.")
    drop(page, as_file("notes.json", b"{}"))
    expect(part(page, "faults")).to_contain_text("notes.json")
    drop(page, as_file("green.txt", b"a hoop"))
    expect(part(page, "sheets")).to_contain_text("References for 4 photos, from 2 files.")


def test_two_photos_of_one_name_stay_apart_and_disagreement_comes_first(visit, studio):
    page, photos = visit("tab=album&left=tiny-lstnet&right=shapes-model"), [ring | {"name": "a.png"} for ring in RINGS]
    drop(page, *photos)
    expect(listed(page)).to_have_text(["a.png", "a (2).png", "a (3).png"])
    expect(part(page, "count")).to_have_text("3 photos.")
    pick(page, "disagreement", "Sort")
    shares = []
    for ring in RINGS:
        one, two = (
            {*studio.models[name].caption(ring["buffer"], 3).words} - {"a"} for name in ("tiny-lstnet", "shapes-model")
        )
        shares.append(len(one ^ two) / len(one | two))
    badges = [f"{share:.0%} differ" if share else "the same" for share in sorted(shares, reverse=True)]
    expect(part(page, "gallery").locator(".badge")).to_have_text(badges)
    drop(page, as_file("a.txt", b"but which one"))
    expect(part(page, "waiting").get_by_role("button", name="Give “but which one” to")).to_have_count(3)
    expect(part(page, "gallery").locator("li")).to_have_count(0)


def test_drafts_keep_to_the_albums_own_settings_and_an_accepted_one_to_none(page, studio):
    drafts = [field(page, name).input_value() for name in NAMES]
    open_tab(page, "Compare")
    set_width(page, 1)
    open_tab(page, "Album")
    expect(page.get_by_role("slider", name="Beam width")).to_have_value("3")
    page.get_by_role("button", name="Accept").first.click()
    field(page, "green.png").press("ControlOrMeta+Enter")
    expect(field(page, "blue.png")).to_be_focused()
    pick(page, "tiny-lstnet", "Album's model")
    set_width(page, 2)
    other = studio.models["tiny-lstnet"].caption(RINGS[2]["buffer"], 2).text
    expect(part(page, "count")).to_have_text("3 photos, 2 accepted.")
    assert [(row["caption"], row["model"], row["status"]) for row in table(page)] == [
        (drafts[0], "shapes-model", "accepted"),
        (drafts[1], "shapes-model", "accepted"),
        (other, "tiny-lstnet", "draft"),
    ]


def test_save_says_which_photos_and_offers_those_on_screen(page):
    enter(page, "query", "a blue ring")
    expect(listed(page).first).to_have_text("blue.png")
    field(page, "red.png").fill("a hoop")
    enter(page, "filter", "png b")
    page.get_by_role("button", name="Save", exact=True).click()
    choice = page.get_by_label("Which photos to save")
    expect(choice.locator("option")).to_have_text(["All 3 photos, as added", "The 1 shown, in this order"])
    page.keyboard.press("Escape")
    assert [row["image"] for row in table(page)] == NAMES
    enter(page, "filter", "")
    page.get_by_role("button", name="Save", exact=True).click()
    choice.select_option("shown")
    choice.press("Escape")
    assert [row["image"] for row in table(page)] == listed(page).all_inner_texts() != NAMES


def test_a_ranking_says_that_it_is_unfinished_and_enter_goes_back_for_the_worst(page, monkeypatch):
    with held(monkeypatch, album, "score_against"):
        drop(page, as_file("list.csv", b"image,caption\nred.png,a red ring\ngreen.png,a ring\nblue.png,nothing"))
        pick(page, "cider", "Sort")
        expect(part(page, "ranking")).to_contain_text("0 of 3 photos so far")
        field(page, "red.png").focus()
    expect(part(page, "ranking")).to_be_hidden()
    expect(listed(page).first).to_have_text("blue.png")
    page.keyboard.press("Enter")
    expect(field(page, "blue.png")).to_be_focused()


def test_a_reference_can_be_adopted_and_undo_brings_the_edit_back(page):
    field(page, "red.png").fill("mine")
    drop(page, as_file("red.txt", b"A crimson hoop."), as_file("bad.xmp", b"<x"), as_file("bad.zip", b"PK"))
    expect(part(page, "faults").locator("p")).to_have_count(2)
    for name in ("“bad.xmp” is damaged", "“bad.zip” is damaged"):
        expect(part(page, "faults")).to_contain_text(name)
    drop(page, as_file("more.csv", b"image,caption\nred.png,A loop."))
    page.get_by_role("button", name="Adopt “A loop.”").click()
    page.get_by_role("button", name="Adopt “A crimson hoop.”").dblclick()
    expect(field(page, "red.png")).to_have_value("A crimson hoop.")
    page.get_by_role("button", name="Undo").click()
    expect(field(page, "red.png")).to_have_value("mine")


def test_on_a_phone_choose_a_photo_adds_to_it_in_sight(visit):
    page = visit("tab=album&left=tiny-nic&right=shapes-model", **PHONE)
    page.locator(".picker input[type=file]").set_input_files(RINGS)
    expect(part(page, "count")).to_have_text("3 photos.")
    expect(part(page, "gallery").locator("img").first).to_be_in_viewport(ratio=0.5)
