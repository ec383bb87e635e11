import json
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import captioner
from captioner.checkpoint.format import Scores, load_checkpoint
from captioner.decoders.base import CaptionBatch
from captioner.request import SearchOptions
from captioner.search.beam import follow_tokens
from tests import made_up
from tests.made_up import FEW, history, weights
from training import eval_cli, export, train_cli
from training.loop.run_folder import best_epoch
from training.losses.free_running import free_running_predictions
from training.recipes.named import RECIPES, make_recipe


def test_a_tiny_model_learns_shapes_from_pixels_to_captions(tiny_encoder, tmp_path):
    # On the fixture's 240 photos, a processor's rounding decides one or two of the 36.
    shapes = made_up.shapes_data(tmp_path / "shapes", train=720, val=72, test=36)
    assert made_up.train(shapes, tmp_path / "run", tiny_encoder, "--epochs", 12, "--set", "patience=12") == 0
    assert made_up.shapes_named_right(captioner.load(tmp_path / "run"), shapes) >= 33


def test_the_checkpoint_records_what_made_it(tiny_model, tiny_encoder):
    config = tiny_model.checkpoint.config
    assert (config.data.photos, config.data.captions) == (240, 480)
    assert (config.encoder.name, config.stands_in_for) == (str(tiny_encoder), "timm/resnet101.tv_in1k")
    assert (config.recipe["label_smoothing"], config.recipe["learning_rate"]) == (0.1, 0.01)
    assert [epoch["epoch"] for epoch in tiny_model.checkpoint.history] == list(range(1, 25))


def test_early_stopping_keeps_the_best_epoch(shapes, tiny_encoder, tmp_path, monkeypatch):
    seen = made_up.script_scores(monkeypatch, [10, 30, 20, 25, 99])
    assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW, "--set", "patience=2") == 0
    assert [epoch["cider"] for epoch in history(tmp_path)] == [10, 30, 20, 25]
    torch.testing.assert_close(weights(tmp_path), seen[1], rtol=0, atol=0)


def test_gradients_are_clipped(shapes, tiny_encoder, tmp_path):
    assert made_up.train(shapes, tmp_path, tiny_encoder, *FEW, "--epochs", "1", "--set", "clip=1e-6") == 0
    moments = [tensor for name, tensor in weights(tmp_path, "state.safetensors").items() if name.endswith("exp_avg")]
    assert 0 < max(moment.abs().max() for moment in moments) <= 1e-6


def test_the_rate_decays_in_steps():
    assert [RECIPES["enhanced"].rate(epoch, 999, 10**6) for epoch in range(5)] == pytest.approx(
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
    assert made_up.contents(run) == made_up.contents(tiny_run)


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
        ("learning_rate=inf", "at learning_rate"),
        ("finetune_blocks=9", "has only 5"),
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
    assert f"| {stored.text('bleu_4')} |" in (out / "README.md").read_text()
    assert not (out / "state.safetensors").exists()


@pytest.mark.parametrize(
    ("recipe", "architecture", "grid"), [("baseline", "vgg19", (14, 14, 512)), ("enhanced", "resnet101", (7, 7, 2048))]
)
def test_the_published_recipes_run_from_pixels_to_captions(shapes, tmp_path, recipe, architecture, grid):
    photos = 0 if architecture == "vgg19" else 2  # They are for batch norms, and VGG has none.
    encoder = made_up.encoder_folder(tmp_path / architecture, architecture, photos)
    places = ["--data", str(shapes), "--out", str(tmp_path / "run"), "--encoder", str(encoder)]
    assert train_cli.main([recipe, *places, "--limit", "3", "--epochs", "1"]) == 0
    model = captioner.load(tmp_path / "run")
    assert (model.encoder.shape, model.decoder.config) == (grid, RECIPES[recipe].decoder)
    assert model.caption(made_up.CAT).attention.shape[1:] == grid[:2]
    shutil.rmtree(tmp_path)  # It is over a gigabyte.


def test_free_running_scores_the_models_own_path_against_each_reference():
    decoder, features = made_up.decoder(), torch.randn(2, 3, 6)
    tokens = torch.tensor([[1, 4, 5, 2], [1, 6, 2, 0], [1, 7, 7, 2]])
    batch = CaptionBatch(tokens, torch.tensor([3, 2, 3]), torch.tensor([0, 0, 1]))
    free = free_running_predictions(decoder, features, batch)
    assert (free.targets.tolist(), free.captions.tolist()) == ([4, 5, 2, 6, 2, 7, 7, 2], [0, 0, 0, 1, 1, 2, 2, 2])
    for caption, photo in enumerate(batch.photos):
        rows = free.logits[free.captions == caption]
        own_path = follow_tokens(decoder, features[photo], rows.argmax(-1).tolist())
        torch.testing.assert_close(rows.max(-1).values, own_path.log_probs)


def test_bf16_trains_nearly_as_fp32_does(shapes, tiny_encoder, tmp_path):
    for precision in ("fp32", "bf16"):
        settings = ("--epochs", "2", "--set", f"precision={precision}")
        assert made_up.train(shapes, tmp_path / precision, tiny_encoder, *FEW, *settings) == 0
    exact, rounded = (history(tmp_path / precision)[-1]["loss"] for precision in ("fp32", "bf16"))
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.03)


def test_tensorboard_shows_the_curves(tiny_run):
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    for name in ("bleu_1", "bleu_4", "cider"):
        expected = [epoch[name] for epoch in history(tiny_run)]
        assert [event.value for event in events.Scalars(f"val/{name}")] == pytest.approx(expected)
    assert events.Scalars("train/loss")[0].value > 2 * events.Scalars("train/loss")[-1].value


def test_settings_come_from_toml_and_the_saved_file_repeats_the_run(shapes, tiny_encoder, tmp_path):
    settings = {"data": str(shapes), "encoder": str(tiny_encoder), "limit": 24, "epochs": 9, "seed": 3}
    lines = [f"{name} = {json.dumps(value)}" for name, value in (made_up.TINY_SETTINGS | settings).items()]
    (tmp_path / "s.toml").write_text("\r\n".join([*lines, "[search]", "beam_width = 2"]), "utf-8-sig")
    first, second = tmp_path / "first", tmp_path / "second"
    flags = ["--epochs", "1", "--set", "seed=4", "--out", str(first)]
    assert train_cli.main(["enhanced-starter", "--config", str(tmp_path / "s.toml"), *flags]) == 0
    config = captioner.load(first).checkpoint.config
    assert (config.recipe["epochs"], config.recipe["seed"], config.search.beam_width, config.data.photos) == (
        1,
        4,
        2,
        24,
    )
    assert train_cli.main(["baseline", "--config", str(first / "settings.toml"), "--out", str(second)]) == 0
    assert (second / "model.safetensors").read_bytes() == (first / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [("a = 1\nb = ", "s.toml” is not valid TOML"), ("limit = 0", "at limit"), ("epochs = 2", "needs --data")],
)
def test_a_wrong_settings_file_is_named(tmp_path, capsys, text, message):
    (tmp_path / "s.toml").write_text(text)
    assert train_cli.main(["enhanced", "--config", str(tmp_path / "s.toml")]) == 1
    assert message in capsys.readouterr().err


def test_data_sets_are_mixed_and_bad_photos_skipped(shapes, tiny_encoder, tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    for number in range(6):
        made_up.shape_photo("black", "ring", number).save(tmp_path / f"mine/{number}.JPG")
    (tmp_path / "mine/5.JPG").write_text("broken")
    (tmp_path / "mine/train.csv").write_text("".join(f"{number}.jpg;A black ring\n" for number in range(7)))
    (tmp_path / "mine/val.csv").write_text("other.jpg;A ring")
    more = ("--data", str(tmp_path / "mine"), "--val-data", str(shapes), "--epochs", "1")
    assert made_up.train(shapes, tmp_path / "run", tiny_encoder, *FEW, *more) == 0
    checkpoint, said = captioner.load(tmp_path / "run").checkpoint, capsys.readouterr().err
    assert (checkpoint.config.data.name, checkpoint.config.data.photos) == (f"{shapes.name} and mine", 12 + 5)
    assert (checkpoint.scores["val"].data, checkpoint.scores["val"].photos) == (shapes.name, 24)
    assert "black" in checkpoint.vocabulary and "Skipping 2 of" in said and "5.JPG" in said and "6.jpg" in said


def test_cider_breaks_a_tie_for_the_best_epoch():
    epochs = [{"bleu_4": 0, "cider": 1}, {"bleu_4": 0, "cider": 3}, {}, {"bleu_4": 0, "cider": 3}]
    assert best_epoch(epochs, "bleu_4") == best_epoch(epochs, "cider") == 2


def test_ship_runs_every_stage_and_exports_with_the_recipes_length_penalty(shapes, tiny_encoder, tmp_path):
    settings = (*FEW, "--epochs", 1, "--set", "stride=32", "--ship", tmp_path / "shipped")
    assert made_up.train(shapes, tmp_path / "run", tiny_encoder, *settings, recipe="lstnet-starter") == 0
    shipped = load_checkpoint(tmp_path / "shipped")
    assert [epoch.get("self_critical") for epoch in shipped.history] == [None, 1]
    assert shipped.config.search.length_penalty == 1 and "test" in shipped.scores
