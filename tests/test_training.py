import json
import shutil

import pytest
import safetensors.torch
import torch

import captioner
from captioner.checkpoint import Scores
from captioner.search import SearchOptions
from tests import made_up
from training import eval_cli, export, loop, train_cli
from training.recipes import RECIPES, make_recipe

FEW = ("--limit", "24")


def weights(folder, file="model.safetensors"):
    return safetensors.torch.load((folder / file).read_bytes())


def history(folder):
    return json.loads((folder / "history.json").read_text())


def test_a_tiny_model_learns_shapes_from_pixels_to_captions(tiny_model, shapes):
    right = [
        result.words[:3] == ["a", made_up.COLOURS[number % 3], made_up.SHAPES[number // 3 % 2]]
        for number, result in enumerate(tiny_model.caption_many(shapes / f"images/test-{n}.png" for n in range(36)))
    ]
    assert sum(right) >= 33


def test_the_checkpoint_records_what_made_it(tiny_model, tiny_encoder):
    config = tiny_model.checkpoint.config
    assert (config.data.photos, config.data.captions) == (240, 480)
    assert (config.encoder.name, config.stands_in_for) == (str(tiny_encoder), "timm/resnet101.tv_in1k")
    assert (config.recipe["label_smoothing"], config.recipe["learning_rate"]) == (0.1, 0.01)
    assert [epoch["epoch"] for epoch in tiny_model.checkpoint.history] == list(range(1, 25))


@pytest.mark.parametrize("stop_at", [1, 3, 4])
def test_an_interrupted_run_ends_with_the_same_weights(shapes, tiny_encoder, tmp_path, monkeypatch, stop_at):
    def train(name):
        return made_up.train(shapes, tmp_path / name, tiny_encoder, *FEW, "--epochs", "3")

    def interrupted(trainer, examples, step, original=loop.Trainer._train_step):
        if step == stop_at:
            raise KeyboardInterrupt
        return original(trainer, examples, step)

    assert train("unbroken") == 0
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY_SECONDS", -1)
        patch.setattr(loop.Trainer, "_train_step", interrupted)
        assert train("broken") == 130
    assert train("broken") == 0
    for file in ("model.safetensors", "state.safetensors"):
        torch.testing.assert_close(
            weights(tmp_path / "broken", file), weights(tmp_path / "unbroken", file), rtol=0, atol=0
        )
    assert history(tmp_path / "broken") == history(tmp_path / "unbroken")


def test_early_stopping_keeps_the_best_epoch(shapes, tiny_encoder, tmp_path, monkeypatch):
    scores, seen = iter([10, 30, 20, 25, 99]), []

    def measure(model, *rest):
        seen.append({name: tensor.clone() for name, tensor in model.decoder.state_dict().items()})
        return {"bleu_4": 0, "cider": next(scores)}

    monkeypatch.setattr(loop, "measure", measure)
    assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW, "--set", "patience=2") == 0
    assert [epoch["cider"] for epoch in history(tmp_path)] == [10, 30, 20, 25]
    torch.testing.assert_close(weights(tmp_path), seen[1], rtol=0, atol=0)


def test_gradients_are_clipped(shapes, tiny_encoder, tmp_path):
    assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW, "--epochs", "1", "--set", "clip=1e-6") == 0
    moments = [tensor for name, tensor in weights(tmp_path, "state.safetensors").items() if name.endswith("exp_avg")]
    assert 0 < max(moment.abs().max() for moment in moments) <= 1e-6


def test_the_rate_decays_in_steps():
    assert [RECIPES["enhanced"].rate(epoch, 999) for epoch in range(5)] == pytest.approx(
        [5e-4, 5e-4, 4e-4, 4e-4, 3.2e-4]
    )


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_is_valid_and_offered(name):
    assert make_recipe(name, {}) == RECIPES[name]
    assert train_cli._parser().parse_args([name, "--data", "d", "--out", "o"]).command == name


def test_another_run_or_folder_is_never_overwritten(shapes, tiny_encoder, tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    for change, message in ((("--set", "seed=1"), "its recipe.seed is 0, not 1"), (FEW, "its data is")):
        assert made_up.train(shapes, run, tiny_encoder, *change) == 1
        assert message in capsys.readouterr().err
    assert made_up.train(shapes, tmp_path, tiny_encoder) == 1
    assert "is no training run" in capsys.readouterr().err
    assert all(file.read_bytes() == (tiny_run / file.name).read_bytes() for file in run.iterdir())


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("learnig_rate=1", "Try learning_rate"),
        ("epochs=many", "at epochs"),
        ("decoder.dropout=2", "at decoder.dropout"),
        ("decoder.hidden=0", "at decoder.hidden"),
        ("decoder.output=linear,decoder.hidden=16", "tie_embedding"),
        ("min_word_count=9999", "No word occurs"),
        ("learning_rate=1e30", "diverged"),
    ],
)
def test_a_bad_setting_is_named(shapes, tiny_encoder, tmp_path, capsys, setting, message):
    changes = [part for change in setting.split(",") for part in ("--set", change)]
    assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW, *changes) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("ciders", "dtype"), [([90, 89.6, 0], torch.int8), ([90, 89.4, 90, 0], torch.float16)])
def test_export_takes_eight_bits_only_if_they_cost_little(tiny_run, shapes, tmp_path, monkeypatch, ciders, dtype):
    scores = (Scores("shapes", 1, SearchOptions(), {"cider": cider}) for cider in ciders)
    monkeypatch.setattr(export, "evaluate", lambda *arguments, **options: next(scores))
    export.export(tiny_run, shapes, tmp_path)
    assert weights(tmp_path)["lstm.weight_hh"].dtype == dtype


def test_export_stores_the_scores_that_eval_measures(tiny_run, shapes, tmp_path, capsys):
    out = tmp_path / "shipped"
    assert (
        train_cli.main(["export", str(tiny_run), "--data", str(shapes), "--out", str(out), "--length-penalty", "0.5"])
        == 0
    )
    assert eval_cli.main([str(out), "--data", str(shapes), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    stored = captioner.load(out).checkpoint.scores["test"]
    assert (printed["split"], printed["photos"], printed["length_penalty"]) == ("test", 36, 0.5)
    assert {key: printed[key] for key in stored.metrics} == stored.metrics
    assert printed["bleu_4"] > 85 and printed["object_words"] > 30
    assert (out / "model.safetensors").stat().st_size < 0.6 * (tiny_run / "model.safetensors").stat().st_size
    assert f"BLEU-4 {printed['bleu_4']:.1f}" in (out / "README.md").read_text()
    assert not (out / "state.safetensors").exists()
