"""Self-critical training, and mirrored photos."""

import json
from pathlib import Path

import pytest
import torch
from PIL import ImageOps
from pycocoevalcap.cider.cider import Cider

import captioner
from captioner.encoders import describe_encoder, load_encoder
from tests import made_up
from tests.made_up import cells_of
from training import train_cli
from training.data import Example
from training.features.cache import FeatureCache
from training.features.mirror import MirrorCache
from training.losses.self_critical import Reward

EXAMPLES = [
    Example(0, Path(), ("a man with a dog", "a man walks a dog")),
    Example(1, Path(), ("a bus on the road", "the red bus")),
    Example(2, Path(), ("two cats sleep",)),
]


def test_the_reward_is_cider_d_with_the_end_as_a_word():
    said = ["a man with a <end>", "a red bus", "two cats sleep <end>"]
    truths = {example.id: [f"{caption} <end>" for caption in example.captions] for example in EXAMPLES}
    expected = Cider().compute_score(truths, {at: [text] for at, text in enumerate(said)})[1]
    rewards = [Reward(EXAMPLES, 0)([text.split()], example)[0] for text, example in zip(said, EXAMPLES, strict=True)]
    assert rewards == pytest.approx(expected.tolist())


def test_bleu_adds_up_to_one_to_the_reward():
    [plain], [both] = (Reward(EXAMPLES, weight)([["two", "cats", "sleep", "<end>"]], EXAMPLES[2]) for weight in (0, 1))
    assert both - plain == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "source"), [("nic", "sample"), ("hard", "beam"), ("m2", "beam"), ("lstnet", "sample")]
)
def test_it_moves_any_model_toward_what_is_rewarded(tiny_runs, shapes, tmp_path, monkeypatch, name, source):
    monkeypatch.setattr(
        Reward, "__call__", lambda self, captions, example: [float("paper" in words) for words in captions]
    )
    rate = 3e-3 if name in ("nic", "hard") else 5e-4
    settings = ["--set", f"self_critical={source}", "--set", f"learning_rate={rate}", "--set", "batch_photos=4"]
    places = ["--init", str(tiny_runs(name)), "--data", str(shapes), "--out", str(tmp_path)]
    assert train_cli.main(["self-critical", *places, "--limit", "48", "--epochs", "1", *settings]) == 0
    before, after = (captioner.load(run) for run in (tiny_runs(name), tmp_path))
    photo = made_up.shape_photo("red", "ring")
    old, new = (
        sum("paper" in caption.words for caption in model.sample(photo, 100, seed=0)) for model in (before, after)
    )
    assert new > old + 15
    assert (after.checkpoint.config.name, after.checkpoint.config.recipe["bleu_reward"]) == (name, name == "lstnet")


def test_the_real_reward_is_reported_as_a_negative_loss(tiny_run, shapes, tmp_path, capsys):
    places = ["--data", str(shapes), "--out", str(tmp_path), *made_up.FEW, "--epochs", "1"]
    assert train_cli.main(["self-critical", *places]) == 1
    assert "--init" in capsys.readouterr().err
    assert train_cli.main(["self-critical", *places, "--init", str(tiny_run)]) == 0
    assert -10 < json.loads((tmp_path / "history.json").read_text())[-1]["loss"] < -2


def test_a_second_stage_on_the_same_data_carries_the_first_one_on(tiny_run, shapes, tmp_path):
    places = ["--init", str(tiny_run), "--data", str(shapes), "--out", str(tmp_path)]
    assert train_cli.main(["self-critical-starter", *places, "--epochs", "1"]) == 0
    first, second = (captioner.load(run).checkpoint for run in (tiny_run, tmp_path))
    *earlier, last = second.history
    assert earlier == first.history[: len(earlier)] and earlier[-1]["cider"] == first.scores["val"].metrics["cider"]
    assert (last["epoch"], last["self_critical"]) == (len(earlier) + 1, 1)
    assert second.config.recipe["first_stage"] == first.config.recipe and second.config.started_from is None


def test_photos_are_mirrored_half_the_time_unless_a_caption_names_a_side(tiny_encoder, tmp_path):
    encoder, image = load_encoder(describe_encoder(str(tiny_encoder), 32)), made_up.shape_photo("red", "ring")
    image.save(tmp_path / "a.png")
    image.save(tmp_path / "b.png")
    examples = [Example(0, tmp_path / "a.png", ("A ring",)), Example(1, tmp_path / "b.png", ("A ring", "On the Left"))]
    plain = FeatureCache(encoder, tmp_path)
    plain.fill([example.photo for example in examples])
    cache, mirrored = MirrorCache(plain, examples), cells_of(encoder.encode([ImageOps.mirror(image)]))[0].half().float()
    turned = torch.tensor(
        [
            [torch.equal(grid, mirrored) for grid in encoder.from_row(cache.rows(examples, 0, step)).cells]
            for step in range(60)
        ]
    )
    assert 20 < turned[:, 0].sum() < 40 and not turned[:, 1].any()
