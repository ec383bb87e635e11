"""CHAIR, gender errors, erasing, and several results at once."""

import json
from pathlib import Path

import pytest

from captioner.cli import command
from tests.training.evaluation.test_command import evaluate
from training import eval_cli
from training.data import Box, Example, open_data
from training.evaluation.chair import mentions
from training.evaluation.erasing import masks_of
from training.evaluation.objects import categories_of, objects_in
from training.evaluation.scoring import Tally

COCO = categories_of([])


def example(*references, boxes=()):
    return Example(0, Path("a.jpg"), references, tuple(Box(name, 0, 0, 1, 1) for name in boxes))


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ("It is hot. Dogs rest.", ["dog"]),
        ("It is hot, dogs and puppies rest.", ["dog", "dog"]),
        ("A laptop. Paper lies beside it.", ["laptop"]),
        ("The dog's bowl and two hot dogs", ["dog", "bowl", "hot dog"]),
        ("An orange wall behind an orange.", ["orange"]),
    ],
)
def test_objects_are_found_within_sentences(text, objects):
    assert mentions(text, frozenset(COCO)) == objects and objects_in(text, COCO) == set(objects)


def test_chair_counts_every_mention_and_says_how_much_is_said():
    examples = [example("a man", boxes=["dog", "bench"]), example("a cat", boxes=["cat"]), example("no boxes")]
    scores = Tally.of(["A dog, a baby cat and a kitten. A dog.", "a cat", "a zebra"], examples).scores()
    assert (scores["chair_s"], scores["chair_i"], scores["object_recall"]) == (50, 40, 50)
    assert scores["length"] == pytest.approx(14 / 3) and scores["hallucinated"] == pytest.approx(100 / 3)


def test_gender_errors_go_by_photos_whose_references_speak_of_one_gender():
    women, men, both = example("a woman's hat", "a person"), example("two boys"), example("a man", "a lady")
    captions = ["a man", "a girl", "a man and a woman", "a mother elephant", "two wives", "a mannequin", "a man"]
    scores = Tally.of(captions, [women] * 4 + [men] * 2 + [both]).scores()
    assert (scores["women_as_men"], scores["men_as_women"]) == (25, 50)
    assert scores["ungendered"] == pytest.approx(100 / 3)


@pytest.mark.parametrize("box", [(0.1, 0.1, 0.3, 0.5), (0.15, 0.15, 0.85, 0.85), (-0.1, 0, 0.5, 1.1)])
def test_the_control_greys_as_much_and_none_of_the_boxes(box):
    mask, control = masks_of(Example(0, Path(), (), (Box("dog", *box), Box("cat", 0, 0, 1, 1))), "dog")
    assert mask.sum() == control.sum() > 0 and not (mask & control).any()


def test_erasing_a_shape_takes_its_name_away_and_the_control_does_not(tiny_run, shapes, tmp_path, capsys):
    erased = evaluate(capsys, tiny_run, "--data", shapes, "--erase", "square", "--report", tmp_path / "a.html")["erase"]
    assert erased["photos"] == 18 and erased["intact"]["named"] > 90
    assert erased["differences"]["named"]["difference"] == erased["erased"]["named"] - erased["control"]["named"] < 0
    assert "with “square” erased, on 18 photos" in (tmp_path / "a.html").read_text()
    assert eval_cli.main([str(tiny_run), "--data", str(shapes), "--erase", "rings"]) == 1
    assert "no box of “rings” in these photos. Choose from ring, square." in capsys.readouterr().err


def test_several_results_in_any_layout_give_one_table(tiny_run, shapes, tmp_path, capsys):
    examples, files = open_data(shapes).split("test"), [tmp_path / name for name in ("a.json", "b.jsonl", "c.jsonl")]
    evaluate(capsys, tiny_run, "--data", shapes, "--save-results", files[0])
    lines = (json.dumps({"image_id": example.id, "caption": "a ring"}) for example in examples)
    files[1].write_text("\r\n".join(lines), "utf-8-sig")
    command.main(
        ["caption", *(str(example.photo) for example in examples), "--model", str(tiny_run), "--format", "jsonl"]
    )
    files[2].write_text(capsys.readouterr().out)
    flags = ["--data", str(shapes), "--split", "test", *(f"--results={file}" for file in files)]
    report = evaluate(capsys, *flags)
    assert report["against"]["length"] == pytest.approx(2) and report["differences"]["cider"]["p"] < 0.01
    assert [entry["differences"]["cider"]["difference"] for entry in report["more"]] == [0]
    assert eval_cli.main(flags) == 0
    assert f"against no. 3: {files[2]}" in capsys.readouterr().out
