"""The `captioner-eval` command, its statistics, and the experiments built on them."""

import json
import random
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from pycocotools.coco import COCO

from captioner.checkpoint.seen import SeenCaptions
from tests import made_up
from training import eval_cli, train_cli
from training.data import Box, Example, open_data
from training.evaluation import java_scores
from training.evaluation.objects import hallucination_counts
from training.evaluation.scoring import Tally
from training.experiments.arms import Arm, estimate
from training.experiments.choices import CHOICES

needs_java = pytest.mark.skipif(shutil.which("java") is None, reason="needs Java")
PIECES = """A a man's dog dogs, isn't on the Red close-up (left) 3 1,000 sign. "stop" black/white & two; cannot it's"""


def sentences(seed, photos):
    draw = random.Random(seed)
    return [[" ".join(draw.choices(PIECES.split(), k=draw.randint(6, 12))) for _ in range(6)] for _ in range(photos)]


def evaluate(capsys, *arguments):
    assert eval_cli.main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def tally(rights):
    """Photo n is captioned word for word if rights[n], so ROUGE-L is the share that is right."""
    examples = [Example(at, Path(), (f"one {at} two three",)) for at in range(len(rights))]
    return Tally.of([e.captions[0] if right else "no" for e, right in zip(examples, rights, strict=True)], examples)


@needs_java
def test_scores_equal_pycocoevalcaps_with_its_own_tokenizer():
    groups = sentences(0, 200)
    said, truths = (
        PTBTokenizer().tokenize({at: [{"caption": text} for text in group[part]] for at, group in enumerate(groups)})
        for part in (slice(1), slice(1, None))
    )
    expected = [*Bleu(4).compute_score(truths, said, verbose=0)[0]]
    expected += [scorer.compute_score(truths, said)[0] for scorer in (Rouge(), Cider())]
    ours = made_up.corpus_scores([group[0] for group in groups], [group[1:] for group in groups])
    assert list(ours.values())[:6] == pytest.approx(100 * np.array(expected), abs=0.01)


@needs_java
def test_meteor_is_the_java_programs():
    said, truths = ["A dog runs.", "Two\rmen talking"], [["a dog is running", "a puppy"], ["the men talk"]]
    expected = Meteor().compute_score(dict(enumerate(truths)), {0: ["a dog runs"], 1: ["two men talking"]})[0]
    assert java_scores.java_score("meteor", said, truths) == pytest.approx(100 * expected)


def test_java_scores_are_reported_as_unavailable_by_name(tiny_run, shapes, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert eval_cli.main([str(tiny_run), "--data", str(shapes), "--meteor", "--spice"]) == 0
    printed = capsys.readouterr().out
    assert "METEOR 1.5 is unavailable: it needs Java" in printed and "SPICE is unavailable" in printed
    assert "36 test photos, beam 3" in printed and "×100" in printed


def test_the_interval_is_that_of_a_share():
    low, high = tally([at % 2 for at in range(400)]).intervals()["rouge_l"]
    assert (low, high) == pytest.approx((50 - 1.96 * 2.5, 50 + 1.96 * 2.5), abs=0.5)


def test_the_paired_test_is_the_sign_test_on_a_share():
    common = [at % 2 for at in range(200)]
    better, worse = tally([*common, 1, 1, 1, 1, 1, 1, 1, 0]), tally([*common, 0, 0, 0, 0, 0, 0, 0, 1])
    test = better.against(worse)["rouge_l"]
    assert test.difference == pytest.approx(100 * 6 / 208) and test.p == pytest.approx(18 / 256, abs=0.015)
    assert 0 <= test.interval[0] < test.difference < test.interval[1] < 6  # Unpaired, it would span 19 points.
    assert better.against(better)["cider"].p == 1


def test_seeds_that_disagree_widen_an_interval():
    middling, poor, good = (tally([at % 10 < tenths for at in range(400)]) for tenths in (5, 2, 8))
    steady, shaky = (Arm(tallies).scores()["cider"] for tallies in ([middling] * 2, [poor, good]))
    assert shaky.value == pytest.approx(steady.value) and np.ptp(shaky.interval) > 4 * np.ptp(steady.interval)


def test_new_captions_are_counted():
    examples, seen = [Example(at, Path(), ("x",)) for at in range(4)], SeenCaptions.of(["A dog runs.", "A cat"])
    assert Tally.of(["a dog runs", "a dog", "a cat", "a cat sits"], examples, seen).scores()["novel"] == 50


@pytest.mark.parametrize(
    ("caption", "counts"),
    [
        ("a man and a dog", [0, 2]),  # The dog has no box, but a reference has it.
        ("two men and a boy with a frisbee", [1, 2]),
        ("a woman with a hot dog", [1, 2]),
        ("an orange cat at a train station", [1, 1]),
        ("an orange on a table", [2, 2]),
        ("a toilet bowl under blue skies", [1, 1]),
    ],
)
def test_objects_that_are_not_in_the_photo(caption, counts):
    boxed = Example(1, Path(), ("Someone walks a puppy",), (Box("person", 0, 0, 1, 1),))
    assert hallucination_counts([caption] * 2, [boxed, Example(2, Path(), ("x",))]).tolist() == [counts, [0, 0]]


def test_written_results_are_cocos_and_score_the_same_without_the_photos(tiny_run, shapes, tmp_path, capsys):
    direct = evaluate(capsys, tiny_run, "--data", shapes, "--save-results", tmp_path / "r.json")
    shutil.copytree(shapes, tmp_path / "bare", ignore=shutil.ignore_patterns("images"))
    again = evaluate(capsys, "--results", tmp_path / "r.json", "--data", tmp_path / "bare")
    keys = ("split", "photos", "bleu_1", "bleu_4", "rouge_l", "cider", "novel", "hallucinated")
    assert [again[key] for key in keys] == [direct[key] for key in keys] and again["beam_width"] is None
    truth = COCO(shapes / "instances_test.json")
    assert len(truth.loadRes(str(tmp_path / "r.json")).anns) == 36


def test_a_model_against_a_results_file(tiny_run, shapes, tmp_path, capsys):
    results = [{"image_id": f"test-{number}.png", "caption": "a red ring on white"} for number in range(30)]
    (tmp_path / "r.json").write_text(json.dumps(results))
    report = evaluate(capsys, tiny_run, "--data", shapes, "--against", tmp_path / "r.json")
    gap = report["differences"]["cider"]
    assert report["photos"] == 30 and gap["difference"] == pytest.approx(report["cider"] - report["against"]["cider"])
    assert gap["p"] < 0.01 and gap["interval"][0] > 0


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"1": 7}, "a caption must be text"),
        ([{"image_id": 1}], "Which holds the model's words?"),
        ([{"image_id": 1, "caption": "a"}, {"image_id": "1", "caption": "b"}], "entry 2: photo 1 has a caption"),
        ([{"image_id": 9999, "caption": "a"}], "such as 9999"),
        ([], "no captions"),
    ],
)
def test_a_wrong_results_file_is_named(shapes, tmp_path, capsys, results, message):
    (tmp_path / "r.json").write_text(json.dumps(results))
    assert eval_cli.main(["--results", str(tmp_path / "r.json"), "--data", str(shapes)]) == 1
    assert message in capsys.readouterr().err


def test_results_never_overwrite_another_file(tiny_run, shapes, capsys):
    assert (
        eval_cli.main([str(tiny_run), "--data", str(shapes), "--save-results", str(shapes / "captions_val.json")]) == 1
    )
    assert "is no results file" in capsys.readouterr().err


def experiment(name, data, out, encoder):
    _, *flags = made_up.train_arguments(data, out, encoder, "--limit", "6", "--epochs", "1", "--seeds", "1")
    assert train_cli.main(["experiment", name, *flags]) == 0
    assert "<svg" in (out / f"{name}.svg").read_text()
    return json.loads((out / f"{name}.json").read_text())


def test_the_ablation_undoes_one_thing_in_each_arm(shapes, tiny_encoder, tmp_path, capsys):
    arms = experiment("ablation", shapes, tmp_path, tiny_encoder)["arms"]
    recipes = [json.loads((tmp_path / arm["name"] / "seed-0/run.json").read_text())["recipe"] for arm in arms]
    assert [{key for key in recipe if recipe[key] != recipes[0][key]} for recipe in recipes[1:]] == [
        *({"teacher_forcing"}, {"encoder", "stride"}, {"label_smoothing"}, {"clip"}, {"decay"}, {"decoder"})
    ]
    assert capsys.readouterr().out == (tmp_path / "ablation.md").read_text()


def test_the_choices_are_scored_on_val_and_each_changes_one_thing(shapes, tiny_encoder, tmp_path, monkeypatch):
    for name in ("regions", "resnet", "fine-grid"):  # They would download their encoders.
        monkeypatch.delitem(CHOICES, name)
    more = shutil.copytree(shapes, tmp_path / "more")
    few = "--limit", 6, "--epochs", 1, "--set", "stride=32", "--more-data", more
    _, *flags = made_up.train_arguments(shapes, tmp_path / "out", tiny_encoder, *few, recipe="m2-starter")
    assert train_cli.main(["experiment", "choices", *flags]) == 0
    results = json.loads((tmp_path / "out/choices.json").read_text())
    configs = [json.loads((tmp_path / "out" / name / "seed-0/config.json").read_text()) for name in CHOICES]
    assert results["split"] == "val" and results["arms"][2]["title"] == "As many photos again from more"
    assert [
        (config["data"]["photos"], config["recipe"]["mirror"], config["recipe"]["average"] > 0) for config in configs
    ] == [*((6, False, True), (6, True, True), (12, False, True), (6, False, False))]


def test_the_benchmark_reports_what_eval_measures_on_test(shapes, tiny_encoder, tmp_path, capsys):
    results = experiment("flickr8k", shapes, tmp_path, tiny_encoder)
    assert "| Xu et al., hard | 67.0 | 45.7 | 31.4 | 21.3 |" in capsys.readouterr().out
    assert results["model"].endswith("on another split")
    [search] = results["search"]
    flags = ["--beam-width", search["beam_width"], "--length-penalty", search["length_penalty"], "--limit", 6]
    flags += [] if search["block_repeats"] else ["--allow-repeats"]
    assert (
        results["scores"]["bleu_1"]["value"]
        == evaluate(capsys, tmp_path / "seed-0", "--data", shapes, *flags)["bleu_1"]
    )


def test_results_find_their_split_where_ids_start_again_in_each(shapes, tmp_path, capsys):
    (tmp_path / "r.json").write_text(json.dumps([{"image_id": key, "caption": "a ring"} for key in range(72)]))
    assert evaluate(capsys, "--results", tmp_path / "r.json", "--data", shapes)["split"] == "val"
    assert eval_cli.main(["--results", str(tmp_path / "r.json"), "--data", str(shapes), "--split", "all"]) == 1
    assert "has twice" in capsys.readouterr().err


def test_seed_noise_alone_rarely_passes_for_an_effect():
    trials = np.random.default_rng(0).normal(size=(400, 3))
    intervals = np.array([estimate(seeds, np.full(200, seeds.mean())).interval for seeds in trials])
    assert 0.02 < np.mean((intervals[:, 0] > 0) | (intervals[:, 1] < 0)) < 0.08


def test_search_by_sentence_ranks_each_captions_own_photo(tiny_run, tiny_model, shapes, tmp_path, capsys):
    data = shutil.copytree(shapes, tmp_path / "data")
    notes = json.loads((data / "captions_test.json").read_text())
    for note in notes["annotations"][:24]:  # A third of the photos get the wrong colour, so some ranks are far down.
        note["caption"] = note["caption"].replace("red", "blue").replace("green", "red")
    (data / "captions_test.json").write_text(json.dumps(notes))
    assert eval_cli.main([str(tiny_run), "--data", str(data), "--retrieval", "--json"]) == 0
    report, examples = json.loads(capsys.readouterr().out), open_data(data).split("test")
    features, ranks = [tiny_model.encode(example.photo) for example in examples], []
    for at, example in enumerate(examples):
        chances = [tiny_model.score(photo, example.captions[0]).log_prob for photo in features]
        ranks.append(sum(chance >= chances[at] for chance in chances))
    for most in (1, 10):
        assert report[f"recall_{most}"] == pytest.approx(100 * sum(rank <= most for rank in ranks) / 36)
    assert 0 < report["recall_1"] < report["recall_10"] < 100
    assert report["median_rank"] == statistics.median(ranks)
