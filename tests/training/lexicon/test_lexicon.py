"""Choosing names, the lexicon's files, and the shipped one."""

import json
import shutil

import pytest
import torch

import captioner
from captioner.checkpoint.format import load_lexicon
from captioner.checkpoint.shipped import STARTERS
from captioner.language.lexicon import KINDS, Lexicon, Name
from tests import made_up
from training import train_cli
from training.lexicon.names import choose_names
from training.lexicon.wordnet import WordNet


def test_raw_lists_become_names_with_forms_and_kinds(tmp_path):
    nouns = {"wolf": [5], "pear": [20, 13], "rice": [13], "scissors": [6], "stand": [6], "joy": [12], "bat": [5, 6]}
    wordnet = WordNet(made_up.wordnet_folder(tmp_path / "wordnet", nouns | {"monk": [18], "nurse": [18], "bra": [6]}))
    first = ["Wolves", "grey wolf", "gery wolf", "pear", "rice", "scissors", "stand", "joy", "Bat (Animal)", ""]
    chosen = choose_names([first, ["wolf", "wolves", "monk", "nurse", "bra"]], wordnet)
    assert [tuple(vars(candidate).values()) for candidate in chosen] == [
        ("bat", "bats", ("animal", "thing"), 1),
        ("grey wolf", "grey wolves", ("animal",), 1),
        ("nurse", "nurses", ("person",), 1),
        ("pear", "pears", ("food",), 1),
        ("rice", None, ("food",), 1),
        (None, "scissors", ("thing",), 1),
        ("wolf", "wolves", ("animal",), 2),
    ]


@pytest.mark.parametrize(
    ("singular", "article"), [("otter", "an"), ("unicorn", "a"), ("umbrella", "an"), ("hourglass", "an"), ("ewe", "a")]
)
def test_the_article_goes_by_the_sound(singular, article):
    assert Name(singular, f"{singular}s", "thing").prompt == f"a photo of {article} {singular}"


def test_the_longest_name_wins_and_a_describing_one_is_no_thing():
    names = [Name(text, f"{text}s", "thing") for text in ("dog", "hot dog", "stone", "bench")]
    lexicon, words = Lexicon(names, torch.eye(4), "", 1, 0), ["hot", "dogs", "on", "a", "stone", "bench"]
    assert [names[mention.index].text for mention in lexicon.mentions(words)] == ["hot dog", "stone", "bench"]
    assert [words[mention.start : mention.stop] for mention in lexicon.things(words)] == [["hot", "dogs"], ["bench"]]


def test_a_checkpoint_counts_the_names_in_its_own_captions(open_run):
    mentions = {name.text: name.mentions for name in load_lexicon(open_run).names}
    assert mentions == {"grey fox": 0, "otter": 0, "paper": 240, "ring": 240, "sheep": 0, "square": 240}


def test_only_a_checkpoint_with_a_lexicon_is_format_2(open_run, tiny_run):
    assert [json.loads((run / "config.json").read_text())["format_version"] for run in (open_run, tiny_run)] == [2, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda about: about["names"].pop(), r"vectors in lexicon.safetensors is \[6, 32\]"),
        (lambda about: about["names"][0].update(kind="mineral"), "lexicon.json is wrong at names.0.kind"),
        (lambda about: about["names"][0].update(singular=None, plural=None), "a singular or a plural"),
    ],
)
def test_a_damaged_lexicon_is_named(open_run, tmp_path, change, message):
    run = shutil.copytree(open_run, tmp_path / "run")
    change(about := json.loads((run / "lexicon.json").read_text()))
    (run / "lexicon.json").write_text(json.dumps(about))
    with pytest.raises(captioner.ModelError, match=message):
        captioner.load(run)


def test_a_lexicon_of_another_encoder_is_refused(shapes, tiny_encoder, tiny_lexicon, tmp_path, capsys):
    settings = (*made_up.FEW, "--set", f"lexicon={tiny_lexicon}")
    assert made_up.train(shapes, tmp_path, tiny_encoder, *settings, recipe="m2-open-starter") == 1
    assert "has the vectors of" in capsys.readouterr().err


def test_a_folder_that_is_not_wordnet_is_named(shapes, tmp_path, capsys):
    (tmp_path / "names.txt").write_text("fox")
    places = ["--data", shapes, "--out", tmp_path / "out", "--wordnet", tmp_path]
    assert train_cli.main(["lexicon", *map(str, [tmp_path / "names.txt", *places])]) == 1
    assert "it has no index.noun" in capsys.readouterr().err


def test_the_shipped_lexicon_is_large_and_fit_to_show():
    lexicon = load_lexicon(STARTERS / "m2-open")
    assert len(lexicon) >= 4000 and {name.kind for name in lexicon.names} == set(KINDS)
    names = {name.text: (name.kind, name.plural) for name in lexicon.names}
    assert [names[text] for text in ("astronaut", "fungus", "espresso")] == [
        ("person", "astronauts"),
        ("plant", "fungi"),
        ("food", "espressos"),
    ]
    assert names.keys().isdisjoint({"monk", "nun", "geisha", "patient", "lingerie", "parrakeet", "whisker"})
