"""What is particular to hard attention, M² and LSTNet, and each architecture from pixels to captions."""

import itertools
import math
from unittest import mock

import numpy as np
import pytest
import torch

import captioner
from captioner.decoders import build_decoder
from captioner.decoders.base import CaptionBatch, Dropout
from captioner.decoders.hard_attention import HardAttentionConfig
from captioner.decoders.lstnet import LocalitySensitiveLayer, LstNetConfig, MultiScale, shift_quarters
from captioner.decoders.m2 import M2Config, MemoryAugmentedAttention, MeshedDecoderLayer
from captioner.decoders.transformer import TransformerConfig
from captioner.encoders.regions import spread_over_grid
from tests import made_up
from training.losses.cross_entropy import word_loss
from training.losses.reinforce import Reinforce
from training.recipes.named import RECIPES


@pytest.mark.parametrize("name", ["nic", "hard", "m2", "lstnet"])
def test_it_learns_the_colours_and_can_be_steered(tiny_runs, shapes, name):
    model = captioner.load(tiny_runs(name))
    results = model.caption_many(shapes / f"images/test-{number}.png" for number in range(36))
    assert sum(made_up.COLOURS[at % 3] in result.words for at, result in enumerate(results)) >= 28
    assert (results[0].attention is None) == (name == "nic")
    assert model.caption(made_up.CAT, require="blue ring", prefix="a").text.count("blue ring") == 1


@pytest.mark.parametrize("share", [0.15, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropout, ones = Dropout(share), torch.ones(401, 399).T
    values = dropout(ones).flatten()
    assert (values == 0).float().mean() == pytest.approx(share, abs=0.005)
    assert values.mean() == pytest.approx(1, abs=0.01)
    assert (values[1:] * values[:-1]).mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize("baseline", [0.0, 3.0])
def test_reinforce_has_the_exact_gradient_as_its_mean(baseline):
    torch.manual_seed(0)
    decoder = made_up.randomised(build_decoder(HardAttentionConfig(4, 4, 3, dropout=0, expectation=0), 5, 7)).train()
    features, parameters = torch.randn(1, 3, 5), list(decoder.parameters())
    batch = CaptionBatch(torch.tensor([[1, 4, 2], [1, 2, 0]]), torch.tensor([2, 1]), torch.tensor([0, 0]))
    expected_loss, mean_estimate = 0, 0
    for first, second, third in itertools.product(range(3), repeat=3):  # every cell for each of the three words
        with mock.patch.object(decoder, "_draw", side_effect=[torch.tensor([first, second]), torch.tensor([third])]):
            predictions = decoder(features, batch)
        chance, loss = (predictions.attention * predictions.drawn).sum(1).prod(), word_loss(predictions, 0)
        estimator = Reinforce(1, 0)
        estimator.baseline.fill_(baseline)
        expected_loss = expected_loss + chance * loss
        mean_estimate = mean_estimate + chance.detach() * (loss + estimator(predictions))
    exact = torch.autograd.grad(expected_loss, parameters, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(mean_estimate, parameters), exact, rtol=1e-3, atol=1e-5)
    assert (
        decoder.energy.weight.grad is None and exact[[p is decoder.energy.weight for p in parameters].index(True)].any()
    )


def test_half_the_captions_draw_and_the_baseline_and_entropy_follow_those():
    torch.manual_seed(0)
    decoder = made_up.randomised(build_decoder(HardAttentionConfig(4, 4, 3), 5, 7)).train()
    batch = CaptionBatch(torch.tensor([[1, 4, 2]] * 400), torch.full((400,), 2), torch.zeros(400, dtype=torch.long))
    predictions, estimator = decoder(torch.randn(1, 3, 5), batch), Reinforce(0, 1)
    drew = predictions.drawn.sum(1).bool()
    assert 0.42 < drew.float().mean() < 0.58 and torch.equal(drew[:400], drew[400:])
    estimator.baseline.fill_(10)
    entropy = torch.distributions.Categorical(predictions.attention).entropy()
    torch.testing.assert_close(estimator(predictions), -(entropy * drew).mean())
    loss = torch.nn.functional.cross_entropy(predictions.logits[drew], predictions.targets[drew])
    assert estimator.baseline.item() == pytest.approx(9 + 0.1 * loss.item())


def test_hard_attention_resumes_with_its_baseline(shapes, tiny_encoder, tmp_path):
    for folder, epochs in (("one", 2), ("two", 1), ("two", 2)):
        assert (
            made_up.train(
                shapes, tmp_path / folder, tiny_encoder, *made_up.FEW, "--epochs", epochs, recipe="hard-starter"
            )
            == 0
        )
    one, two = (made_up.weights(tmp_path / folder, "state.safetensors") for folder in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=0, atol=0)
    assert one["modules/reinforce.baseline"] > 0


def test_memory_slots_extend_the_keys_and_values():
    block, x = made_up.randomised(MemoryAugmentedAttention(M2Config(8, 2, memory_slots=3))), torch.randn(5, 8)
    keys = torch.cat([block.key(x), math.sqrt(4) * block.memory_keys])
    values = torch.cat([block.value(x), math.sqrt(3) * block.memory_values])
    heads = [(block.query(x)[:, h] @ keys[:, h].T / 2).softmax(1) @ values[:, h] for h in (slice(4), slice(4, 8))]
    torch.testing.assert_close(block(x[None])[0], block.norm(x + block.output(torch.cat(heads, 1))))


def test_the_mesh_gates_each_level():
    layer, s, mixtures = made_up.randomised(MeshedDecoderLayer(M2Config(8, 2))), torch.randn(5, 8), torch.randn(3, 5, 8)
    found = [layer.cross_attention.norm(s + layer.cross_attention.output(mixed)) for mixed in mixtures]
    expected = (
        sum(gate(torch.cat([s, c], 1)).sigmoid() * c for gate, c in zip(layer.gates, found, strict=True)) / 3**0.5
    )
    torch.testing.assert_close(layer.read_photo(s, lambda block, queries, level: mixtures[level]), expected)


def test_m2_without_memory_and_mesh_is_the_plain_transformer():
    plain, bare = (
        build_decoder(config, 6, 9).eval()
        for config in (TransformerConfig(8, 2, 8), M2Config(8, 2, 8, memory_slots=0, mesh=False))
    )
    bare.load_state_dict(plain.state_dict())
    features, start = torch.randn(1, 4, 6), torch.tensor([[1]])
    torch.testing.assert_close(
        *(decoder.step(decoder.start(features), start)[0].log_probs for decoder in (plain, bare))
    )


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_folded_lsa_equals_its_branches_on_the_border_too(groups):
    block, grid = made_up.randomised(MultiScale(4, groups)).double(), torch.randn(2, 4, 5, 5).double()
    for _ in range(2):  # The second time, the folded kernel must notice new weights.
        torch.testing.assert_close(block(grid), block.branches(grid), rtol=1e-10, atol=1e-10)
        made_up.randomised(block)


def test_lsf_shifts_each_quarter_by_one_cell():
    cells = torch.arange(9.0)[None, :, None].expand(1, 9, 4)
    assert shift_quarters(cells, ((-1, 0), (1, 0), (0, -1), (0, 1)), 1)[0].T.tolist() == [
        [0, 1, 2, 0, 1, 2, 3, 4, 5],
        [3, 4, 5, 6, 7, 8, 6, 7, 8],
        [0, 0, 1, 3, 3, 4, 6, 6, 7],
        [1, 2, 2, 4, 5, 5, 7, 8, 8],
    ]
    assert (RECIPES["lstnet"].decoder.lsf_shift, RECIPES["lstnet"].decoder.lsf_weight) == (1, 0.2)


def test_m2s_rate_is_the_papers():
    for step in (1, 5000, 10_000, 90_000):
        assert RECIPES["m2"].rate(0, step - 1, 10**6) == pytest.approx(
            512**-0.5 * min(step**-0.5, step * 1e4**-1.5), rel=1e-3
        )


def test_a_regions_weight_lies_over_its_box():
    [grid] = spread_over_grid(torch.tensor([[0.6, 0.4]]), torch.tensor([[0, 0, 0.5, 0.5], [1.0, 1, 1, 1]]))
    assert (grid[:7, :7].sum().item(), grid[13, 13].item(), grid.sum().item()) == pytest.approx((0.6, 0.4, 1))


def test_m2_on_regions_gives_boxes_and_lstnet_refuses_them(shapes, tmp_path, capsys):
    detector, few = made_up.transformers_folder(tmp_path / "detr", "detr"), ("--limit", "6", "--epochs", "1")
    assert made_up.train(shapes, tmp_path / "m2", detector, *few, recipe="m2-starter") == 0
    result = captioner.load(tmp_path / "m2").caption(made_up.CAT)
    assert (result.boxes.shape, result.box_attention.shape) == ((36, 4), (len(result.words), 36))
    assert np.allclose(result.attention.sum((1, 2)), 1) and result.attention.shape[1:] == (14, 14)
    assert result.outlines()[0][0] == [*result.boxes[result.box_attention[0].argmax()], 1]
    assert made_up.train(shapes, tmp_path / "lstnet", detector, *few, recipe="lstnet-starter") == 1
    assert "need an encoder with a grid" in capsys.readouterr().err


def test_dinov2_gives_a_pooled_grid_and_can_be_fine_tuned(shapes, tmp_path):
    encoder, few = made_up.transformers_folder(tmp_path / "dino", "dinov2"), ("--limit", "6", "--epochs", "1")
    assert made_up.train(shapes, tmp_path / "run", encoder, *few, "--set", "finetune_blocks=1") == 0
    model = captioner.load(tmp_path / "run")
    assert model.encoder.shape == (8, 8, 16)
    assert {name.split(".")[3] for name in model.checkpoint.tuned_encoder if ".layer." in name} == {"1"}


def test_lstnets_gradient_is_right_for_a_batch_of_one_photo():
    torch.manual_seed(0)
    layer = LocalitySensitiveLayer(LstNetConfig(width=8, heads=2, dropout=0, attention_dropout=0)).double()
    cells, geometry = torch.randn(1, 9, 8).double().requires_grad_(), torch.zeros(2, 9, 9).double()
    assert torch.autograd.gradcheck(lambda own: layer(own, geometry), cells, fast_mode=True)
