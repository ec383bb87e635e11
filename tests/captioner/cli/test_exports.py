"""Captions as files beside their photos."""

import errno
import os
from xml.etree import ElementTree

import pytest
from PIL import ExifTags, Image

from captioner.cli import command
from captioner.models.model import Model
from captioner.output import sidecars
from captioner.output.sidecars import sidecar
from tests.made_up import contents, shape_photo
from training import open_data

PHOTOS = {"a.png": "red", "a.jpg": "green", "b.png": "blue", "inner/b.png": "red"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos" / "inner").mkdir(parents=True)
    for name, colour in PHOTOS.items():
        shape_photo(colour, "square").save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def export(model, *arguments):
    return command.main(["caption", "--model", *map(str, [model, *arguments])])


def test_the_trainer_reads_the_text_files_and_nothing_is_overwritten(tiny_run, folder, capsys):
    (folder / "b.png.txt").write_text("a blue thing of mine")
    before = contents(folder)
    assert export(tiny_run, folder, "--export", "txt", "--export", "xmp") == 1
    assert "b.png.txt” exists, and was left as it is" in capsys.readouterr().err
    after = contents(folder)
    assert after.items() >= before.items()
    assert after.keys() - before.keys() == {"a.png.txt", "a.jpg.txt", "a.png.xmp", "a.jpg.xmp", "b.xmp"}
    examples = open_data(folder).split("all")
    assert {one.photo.relative_to(folder).as_posix(): one.captions[0].split()[1] for one in examples} == PHOTOS


def test_another_folder_gets_the_photos_own_subfolders(tiny_run, folder, tmp_path):
    assert export(tiny_run, folder, "--export", "txt", "--out", tmp_path / "out") == 0
    assert "blue" in (tmp_path / "out/b.txt").read_text() and "red" in (tmp_path / "out/inner/b.txt").read_text()
    assert not list(folder.rglob("*.txt"))


@pytest.mark.parametrize(
    ("kind", "owners"), [("xmp", "a.xmp"), ("xmp", "A.XMP"), ("txt", "a.txt"), ("txt", "a.caption")]
)
def test_no_twin_gets_a_draft_that_would_hide_the_owners_file(tiny_run, folder, kind, owners, capsys):
    (folder / owners).write_text("mine")
    (folder / f"B.PNG.{kind.upper()}").write_text("mine too")
    before = contents(folder)
    assert export(tiny_run, folder, "--export", kind, "--full-names") == 1
    assert capsys.readouterr().err.count(f"{owners}” exists") == 2 and contents(folder) == before
    assert (folder / f"inner/b.png.{kind}").exists()


@pytest.mark.parametrize(
    ("inside", "is_kept"), [("xmp", True), ("Her first DIGITAL CAMERA", True), ("OLYMPUS DIGITAL CAMERA   ", False)]
)
def test_a_description_inside_the_photo_is_not_hidden(tiny_run, tmp_path, inside, is_kept):
    (exif := Image.Exif())[ExifTags.Base.ImageDescription] = inside
    own = {"xmp": sidecar("Grandma", "xmp")} if inside == "xmp" else {"exif": exif}
    shape_photo("red", "ring").save(tmp_path / "a.jpg", **own)
    assert export(tiny_run, tmp_path, "--export", "xmp") == is_kept == (not (tmp_path / "a.xmp").exists())


def test_a_raws_name_stays_free_and_a_rerun_adds_the_kind_that_is_missing(tiny_run, folder):
    for name in ("b.CR2", "b.txt"):
        (folder / name).write_text("mine")
    assert export(tiny_run, folder / "b.png", "--export", "txt", "--export", "xmp", "--skip-existing") == 0
    assert sorted(file.name for file in folder.glob("b.*")) == ["b.CR2", "b.png", "b.png.xmp", "b.txt"]


def test_a_rerun_after_a_full_disk_captions_only_the_rest_and_lists_each_folder_once(tiny_run, folder, monkeypatch):
    def full(text, kind):
        if "green" in text:
            raise OSError(errno.ENOSPC, "No space left on device")
        return text.encode()

    with monkeypatch.context() as patch:
        patch.setattr(sidecars, "sidecar", full)
        assert export(tiny_run, folder, "--export", "txt") == 1 and not (folder / "a.jpg.txt").exists()
    (folder / "b.txt").write_text("")
    calls, caption, listdir = [], Model.caption, os.listdir
    monkeypatch.setattr(Model, "caption", lambda *given, **more: calls.append("model") or caption(*given, **more))
    monkeypatch.setattr(os, "listdir", lambda path=".": calls.append(path) or listdir(path))
    assert export(tiny_run, folder, "--export", "txt", "--skip-existing") == 0
    assert (calls.count("model"), calls.count(folder)) == (2, 1) and "blue" in (folder / "b.txt").read_text()


def test_two_folders_stay_apart_under_out_and_a_network_drives_own_are_passed_over(tiny_run, tmp_path):
    for name in ("mon", "tue", "tue/@eaDir", "tue/#recycle"):
        (tmp_path / name).mkdir()
        shape_photo("red", "ring").save(tmp_path / name / "IMG_1.jpg")
    assert (
        export(tiny_run, tmp_path / "mon", tmp_path / "tue", "--export", "txt", "--out", out := tmp_path / "out") == 0
    )
    assert sorted(out.rglob("*.txt")) == [out / "mon/IMG_1.txt", out / "tue/IMG_1.txt"]


@pytest.mark.parametrize(
    ("caption", "sentence"),
    [("a dog", "A dog."), ("é <b> & {x}\n\x00y", "É <b> & {x} y."), ("Is it “Tom?”", "Is it “Tom?”")],
)
def test_xmp_has_a_sentence_as_description_and_alt_text(caption, sentence):
    root = ElementTree.fromstring(sidecar(caption, "xmp"))
    fields = (
        "{http://purl.org/dc/elements/1.1/}description",
        "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}AltTextAccessibility",
    )
    assert [root.findtext(f".//{field}/{{*}}Alt/{{*}}li") for field in fields] == [sentence] * 2


def test_a_rerun_makes_whatever_is_missing_and_no_second_copy(tiny_run, folder, tmp_path, capsys):
    out, kinds = tmp_path / "out", [f"--export={kind}" for kind in ("txt", "png", "gif", "json")]
    assert export(tiny_run, folder, *kinds, "--out", out) == 0
    whole = contents(out)
    assert len(list(out.glob("*-caption*"))) == 3 * len(PHOTOS)
    for lost in ("a-caption.png", "b-caption-2.gif", "b-caption-2.json", "b.txt"):
        (out / lost).unlink()
    (out / "a-caption-2.png").write_bytes(b"")
    for captioned in (4, 0):
        capsys.readouterr()
        assert export(tiny_run, folder, *kinds, "--out", out, "--skip-existing") == 0
        assert contents(out) == whole and len(capsys.readouterr().out.splitlines()) == captioned


@pytest.mark.parametrize("kind", ["png", "gif", "json"])
def test_a_namesakes_file_does_not_pass_for_the_photos_own(tiny_run, folder, tmp_path, kind):
    options = "--export", kind, "--out", (out := tmp_path / "out"), "--skip-existing"
    for photos in (["inner/b.png"], ["b.png"], ["b.png"], ["b.png", "inner/b.png"]):
        assert export(tiny_run, *(folder / name for name in photos), *options) == 0
    assert contents(out).keys() == {f"b-caption.{kind}", f"b-caption-2.{kind}"}
    if kind != "json":
        Image.open(out / f"b-caption.{kind}").verify()


def test_a_picture_without_a_hash_goes_by_its_number(tiny_run, folder, tmp_path):
    (out := tmp_path / "out").mkdir()
    shape_photo("red", "ring").save(out / "b-caption.png")
    assert export(tiny_run, folder / "b.png", folder / "inner", "--export", "png", "--out", out, "--skip-existing") == 0
    assert contents(out).keys() == {"b-caption.png", "b-caption-2.png"}


def test_a_cut_caption_is_not_saved_as_a_whole_one(tiny_run, folder, capsys):
    before = contents(folder)
    assert export(tiny_run, folder / "b.png", "--export", "txt", "--export", "xmp", "--max-length", 2) == 1
    assert contents(folder) == before and "--max-length" in capsys.readouterr().err


@pytest.mark.parametrize("options", [[], ["--export", "txt", "--export", "xmp"]])
def test_no_other_model_stands_in_for_the_default(hub, folder, options, monkeypatch, capsys):
    monkeypatch.setattr("captioner.encoders.network._loaded", {})
    before = contents(folder)
    assert command.main(["caption", str(folder), *options]) == 1
    out, errors = capsys.readouterr()
    assert not out and "--model m2." in errors and contents(folder) == before
