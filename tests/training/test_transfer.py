"""Going on from a trained model: --init, fine-tuning the encoder, and adapt."""

import dataclasses
import shutil

import pytest
import safetensors.torch
import torch

import captioner
from captioner.checkpoint import labels
from captioner.checkpoint.format import Checkpoint
from captioner.encoders import describe_encoder, load_backbone
from captioner.encoders.adapter import Adapter, AdapterConfig
from tests import made_up
from tests.made_up import FEW, weights
from training import adapt, train_cli
from training.features.finetune import TunedEncoder

TUNING = (*FEW, "--epochs", "2", "--set", "finetune_blocks=1", "--set", "encoder_learning_rate=1e-4")


def go_on(data, out, init, *more):
    return train_cli.main(["enhanced-starter", "--data", str(data), "--out", str(out), "--init", str(init), *more])


def run_adapt(init, encoder, data, out, *more):
    flags = {"--init": init, "--encoder": encoder, "--data": data, "--out": out}
    return train_cli.main(["adapt", *(str(part) for pair in flags.items() for part in pair), *more])


@pytest.fixture(scope="module")
def other_encoder(tmp_path_factory):
    return made_up.encoder_folder(tmp_path_factory.mktemp("other-encoder"), "resnet10t")


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, tiny_run, other_encoder, shapes):
    photos, out = tmp_path_factory.mktemp("bare-photos"), tmp_path_factory.mktemp("adapted")
    for photo in shapes.glob("images/train-*"):
        shutil.copy(photo, photos)
    assert run_adapt(tiny_run, other_encoder, photos, out, "--penalty", "10") == 0
    return out


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, shapes, tiny_encoder):
    out = tmp_path_factory.mktemp("tuned")
    assert made_up.train(shapes, out, tiny_encoder, *TUNING) == 0
    return out


def test_init_keeps_what_was_learned_and_adds_new_words(tiny_run, tiny_model, shapes, tmp_path):
    (tmp_path / "mine").mkdir()
    for number in range(10):
        made_up.shape_photo("black", "ring", number).save(tmp_path / f"mine/{number}.png")
        (tmp_path / f"mine/{number}.txt").write_text("A black ring")
    assert go_on(tmp_path / "mine", tmp_path / "run", tiny_run, "--epochs", "1", "--set", "decoder.dropout=0.1") == 0
    model = captioner.load(tmp_path / "run")
    assert model.vocabulary.words == (*tiny_model.vocabulary.words, "black")
    assert model.encoder is tiny_model.encoder and model.decoder.config.dropout == 0.1
    assert made_up.shapes_named_right(model, shapes) >= 30
    assert labels.data_label(model.checkpoint).endswith(
        f"of mine, starting from enhanced (240 photos of {shapes.name})"
    )
    assert "a black ring" in model.checkpoint.seen and "A red ring on white." in model.checkpoint.seen


def test_init_adds_a_word_that_the_old_model_reads_in_parts(tiny_run, tiny_model, tmp_path):
    (tmp_path / "mine").mkdir()
    for number in range(10):
        made_up.shape_photo("black", "ring", number).save(tmp_path / f"mine/{number}.png")
        (tmp_path / f"mine/{number}.txt").write_text("A ring at 6:40")
    assert len(tiny_model.vocabulary.split("6:40")) > 1
    assert go_on(tmp_path / "mine", tmp_path / "run", tiny_run, "--epochs", "1") == 0
    assert "6:40" in captioner.load(tmp_path / "run").vocabulary


def test_init_refuses_what_its_weights_do_not_fit(tiny_run, shapes, other_encoder, tmp_path, capsys):
    for flags, message in (
        (("--set", "decoder.hidden=8"), "do not fit decoder.hidden=8"),
        (("--encoder", str(other_encoder)), "captioner-train adapt"),
    ):
        assert go_on(shapes, tmp_path, tiny_run, *FEW, *flags) == 1
        assert message in capsys.readouterr().err


def test_fine_tuning_moves_the_last_block_at_its_own_rate(tuned, tiny_encoder):
    published = weights(tiny_encoder)
    stored = {name[8:]: tensor for name, tensor in weights(tuned).items() if name.startswith("encoder.")}
    assert stored and all(name.startswith("layer4.") and "running" not in name for name in stored)
    moves = [(tensor - published[name]).abs().max() for name, tensor in stored.items()]
    assert min(moves) > 0 and max(moves) < 4 * 1e-4  # four steps of Adam


def test_a_tuned_checkpoint_uses_its_own_encoder(tuned, tiny_model):
    model, photo = captioner.load(tuned), made_up.shape_photo("red", "ring")
    assert model.encoder is not tiny_model.encoder and labels.encoder_label(model.checkpoint).endswith("(fine-tuned)")
    backbone = load_backbone(model.encoder.config, model.checkpoint.tuned_encoder).eval()
    expected = backbone(model.encoder.pixels([photo]))[-1][0].permute(1, 2, 0)
    torch.testing.assert_close(model.encode(photo).cells, expected, rtol=1e-3, atol=1e-4)
    assert not torch.allclose(tiny_model.encode(photo).cells, expected, rtol=1e-3, atol=1e-4)


def test_fine_tuning_resumes_exactly(tuned, shapes, tiny_encoder, tmp_path):
    assert made_up.train(shapes, tmp_path, tiny_encoder, *TUNING, "--epochs", "1") == 0
    first_config = (tmp_path / "config.json").read_bytes()
    assert made_up.train(shapes, tmp_path, tiny_encoder, *TUNING) == 0
    (tmp_path / "config.json").write_bytes(first_config)  # as after a kill between two renames
    assert captioner.load(tmp_path).encoder.config == captioner.load(tuned).encoder.config
    torch.testing.assert_close(*(weights(run, "state.safetensors") for run in (tmp_path, tuned)), rtol=0, atol=0)


def test_tuned_weights_survive_export_and_init(tuned, shapes, tmp_path):
    assert train_cli.main(["export", str(tuned), "--data", str(shapes), "--out", str(tmp_path / "shipped")]) == 0
    assert go_on(shapes, tmp_path / "run", tmp_path / "shipped", *FEW, "--epochs", "1") == 0
    torch.testing.assert_close(*(captioner.load(run).checkpoint.tuned_encoder for run in (tmp_path / "run", tuned)))


def test_missing_tuned_weights_are_noticed(tuned, tmp_path):
    run = shutil.copytree(tuned, tmp_path / "run")
    kept = {name: tensor for name, tensor in weights(run).items() if name != "encoder.layer4.0.conv1.weight"}
    safetensors.torch.save_file(kept, run / "model.safetensors")
    with pytest.raises(captioner.ModelError, match="fine-tuned weights"):
        captioner.load(run)


@pytest.mark.parametrize(
    ("architecture", "stride", "blocks", "prefixes"),
    [
        ("test_resnet", 16, 2, {"layer3.0", "layer4.0"}),
        ("vgg11", 16, 1, {"features_16.weight", "features_16.bias", "features_18.weight", "features_18.bias"}),
        ("test_vit", 16, 1, {"model.blocks"}),
    ],
)
def test_which_blocks_are_the_last(tmp_path, tiny_model, architecture, stride, blocks, prefixes):
    config = describe_encoder(str(made_up.encoder_folder(tmp_path, architecture, photos=0)), stride)
    start = Checkpoint(dataclasses.replace(tiny_model.checkpoint.config, encoder=config), None, None)
    trained = TunedEncoder(start, blocks).trained()
    assert {".".join(name.split(".")[:2]) for name in trained} == prefixes
    assert architecture != "test_vit" or all(name.startswith("model.blocks.5.") for name in trained)


def test_an_adapted_decoder_reads_the_new_encoder(adapted, shapes, other_encoder, tiny_model):
    model = captioner.load(adapted)
    assert model.encoder.config.name == str(other_encoder) and model.encoder.shape != tiny_model.encoder.shape
    assert made_up.shapes_named_right(model, shapes) >= 27
    assert model.score(made_up.CAT, "a red ring").attention.shape == (3, 7, 7)
    torch.testing.assert_close(model.decoder.state_dict(), tiny_model.decoder.state_dict(), rtol=0, atol=0)


def test_it_says_that_it_is_adapted_and_shows_no_score(adapted):
    checkpoint, card = captioner.load(adapted).checkpoint, (adapted / "README.md").read_text()
    assert (checkpoint.scores, checkpoint.history, labels.score_label(checkpoint)) == ({}, [], "not measured")
    assert labels.encoder_label(checkpoint).endswith("(adapted)") and "fitted on 240 photos" in card


def test_it_can_be_trained_further(adapted, shapes, tmp_path):
    assert go_on(shapes, tmp_path, adapted, "--epochs", "2", "--set", "warmup_steps=5") == 0
    model = captioner.load(tmp_path)
    assert made_up.shapes_named_right(model, shapes) >= 30 and "val" in model.checkpoint.scores
    torch.testing.assert_close(
        model.checkpoint.adapter.state_dict(), captioner.load(adapted).checkpoint.adapter.state_dict()
    )


def test_another_grid_is_resized_to_the_decoders(tiny_run, shapes, tmp_path):
    encoder = made_up.encoder_folder(tmp_path / "vit", "test_vit", photos=0)
    assert run_adapt(tiny_run, encoder, shapes, tmp_path / "out", "--limit", "8") == 0
    model = captioner.load(tmp_path / "out")
    assert model.encoder.shape[:2] == (10, 10) and model.caption(made_up.CAT).attention.shape[1:] == (7, 7)


def test_adapt_names_what_it_cannot_do(adapted, tiny_run, other_encoder, shapes, tmp_path, capsys):
    for init, data, out, message in (
        (adapted, shapes, tmp_path, "adapted already"),
        (tiny_run, shapes, adapted, "already exists"),
        (tiny_run, tmp_path, tmp_path / "out", "no photos in"),
    ):
        assert run_adapt(init, other_encoder, data, out) == 1
        assert message in capsys.readouterr().err


def test_ridge_in_blocks_is_the_closed_form():
    inputs, targets = torch.randn(60, 4, generator=torch.manual_seed(0)) + 1, torch.randn(60, 3)
    blocks = [(inputs[:40], targets[:40], torch.ones(40)), (inputs[40:], targets[40:], torch.full((20,), 2))]
    weight, bias = adapt.ridge(blocks, torch.full((4,), 5))
    inputs, targets = (torch.cat([rows, rows[40:]]) for rows in (inputs, targets))  # Weight 2 is a row taken twice.
    centred = inputs - inputs.mean(0)
    expected = torch.linalg.solve(centred.T @ centred + 5 * torch.eye(4), centred.T @ targets)
    torch.testing.assert_close((weight, bias), (expected.T, targets.mean(0) - inputs.mean(0) @ expected))


def test_the_adapters_three_parts_rebuild_a_cell():
    cells = torch.rand(1, 2, 2, 6, generator=torch.manual_seed(0)) * 9
    torch.testing.assert_close(Adapter.rebuild(Adapter.targets(cells)), cells, rtol=1e-4, atol=1e-4)


def test_the_adapter_applies_its_map_to_the_inputs_that_it_was_fitted_on():
    grids, adapter = torch.rand(2, 3, 3, 4, generator=torch.manual_seed(0)), Adapter(AdapterConfig("", 4, 2, 2, 1), 6)
    torch.testing.assert_close(adapter(grids), Adapter.rebuild(adapter.linear(adapter.inputs(grids))))
