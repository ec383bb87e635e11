"""The judge and the shipped m2-open, on the real SigLIP, which is downloaded from the Hub on first use."""

import json
import shutil

import pytest

import captioner
from captioner.cli import command as cli
from captioner.encoders import network
from captioner.explain import judging
from demo.examples import EXAMPLES
from tests.made_up import CAT
from training import eval_cli

COFFEE, ASTRONAUT = EXAMPLES["coffee"].path, EXAMPLES["astronaut"].path


@pytest.fixture(scope="module")
def model():
    return captioner.load("m2-open")


@pytest.fixture
def no_siglip(monkeypatch):
    def refusing(config, *more, original=network._folder, **options):
        if "siglip" in config.name:
            raise captioner.ModelError(f"Cannot fetch “{config.name}”.")
        return original(config, *more, **options)

    monkeypatch.setattr(network, "_folder", refusing)
    monkeypatch.setattr(network, "_loaded", {})
    judging.load_judge.cache_clear()


def test_it_names_what_coco_never_showed(model):
    features = model.encode(ASTRONAUT)
    assert [name.word for name in model.caption(features).named] == ["astronaut"]
    assert "astronaut" not in model.caption(features, naming=False).words
    assert "quokka" in model.caption(features, require=["quokka"]).words


def test_a_true_sentence_beats_a_false_one_whose_noun_is_doubted():
    true, false = captioner.judge(COFFEE, ["A cup of coffee on a table.", "Two Elephants on a table"])
    assert true.score > false.score and (true.doubted, false.doubted) == ([], ["elephants"])


def test_a_long_text_is_judged_sentence_by_sentence():
    true, false = "A striped cat with green eyes looks at the camera.", "An elephant drives a red bus."
    one, other, long, ending = captioner.judge(CAT, [true, false, f"{true} " * 9, f"{true} " * 9 + false])
    assert long.score == pytest.approx(one.score, abs=1e-3) and "elephant" in ending.doubted
    assert ending.score == pytest.approx(0.9 * one.score + 0.1 * other.score, abs=1e-3)


def test_it_takes_captions_and_features_and_shares_m2_opens_encoder(model, tiny_model):
    assert judging.load_judge("cpu").encoder is model.encoder
    features = model.encode(CAT)
    caption = model.caption(features)
    assert captioner.judge(features, [caption]) == captioner.judge(CAT, caption.text)
    with pytest.raises(captioner.OptionError, match="needs the photo"):
        captioner.judge(tiny_model.encode(CAT), ["a cat"])


@pytest.mark.parametrize("sentences", [["???"], [3], None])
def test_what_is_no_sentence_is_refused(sentences):
    with pytest.raises(captioner.OptionError, match="sentences of one word or more"):
        captioner.judge(CAT, sentences)


def test_any_models_album_can_be_searched_by_it(tiny_model):
    album = captioner.Album(tiny_model)
    for photo in (CAT, COFFEE, ASTRONAUT):
        album.add(photo)
    assert [album.search(text, by="judge")[0].index for text in ("a spacesuit", "an espresso", "a pet")] == [2, 1, 0]
    with pytest.raises(captioner.OptionError, match="“likelihood” or by “judge”"):
        album.search("a cat", by="luck")


def test_the_command_judges_photos_without_captions_and_says_whom_it_favours(tiny_run, tmp_path, capsys):
    for photo in (CAT, COFFEE):
        shutil.copy(photo, tmp_path)
    assert eval_cli.main(["m2-open", "--data", str(tmp_path), "--judge", "--against", str(tiny_run), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    verdicts = [captioner.judge(photo, captioner.load("m2-open").caption(photo))[0] for photo in (CAT, COFFEE)]
    assert report["judge"] == pytest.approx(sum(verdict.score for verdict in verdicts) / 2, abs=0.2)
    assert report["differences"]["judge"]["difference"] > 5 and "cider" not in report
    assert report["judge_note"] == "The judge has the same encoder as m2-open, and so favours it."


def test_the_command_judges_one_photo(capsys):
    assert eval_cli.main(["m2-open", "--data", str(CAT), "--judge", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["photos"] == 1


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        ("photos", [], "--judge needs only photos"),
        ("photos/cat.jpg", [], "is a photo. Give a folder"),
        ("photos", ["--judge", "--retrieval"], "--retrieval needs captions"),
        ("empty", ["--judge"], "No photos or captions were found"),
    ],
)
def test_the_command_says_what_the_data_lacks(tmp_path, capsys, data, flags, cause):
    for folder in ("photos", "empty"):
        (tmp_path / folder).mkdir()
    shutil.copy(CAT, tmp_path / "photos" / "cat.jpg")
    assert eval_cli.main(["m2-open", "--data", str(tmp_path / data), *flags]) == 1
    assert cause in capsys.readouterr().err


def test_without_siglip_each_command_says_so_once_and_no_model_stands_in(no_siglip, tiny_run, shapes, capsys):
    assert eval_cli.main([str(tiny_run), "--data", str(shapes), "--judge"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("Cannot fetch") == 1 and "CIDEr-D" in printed

    assert cli.main(["caption", str(CAT), str(COFFEE), "--format", "jsonl"]) == 1
    out, err = capsys.readouterr()
    assert err.count("Cannot fetch") == 1 and "--model m2" in err and not out
    assert cli.main(["caption", str(CAT), "--model", "m2-open"]) == 1
