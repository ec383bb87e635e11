"""What a GPU needs, as far as a CPU can show it."""

import dataclasses
import functools

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from captioner import OptionError
from captioner.decoders import ARCHITECTURES, build_decoder
from captioner.decoders.base import Hints
from captioner.encoders import run_backbone
from captioner.search.beam import SearchOptions, beam_paths
from captioner.search.constraints import Constraints
from captioner.search.lexicon import TRAITS
from captioner.search.sampling import SamplingOptions, sample_paths
from captioner.vocabulary import Vocabulary
from tests import made_up
from training import devices, eval_cli, train_cli
from training.data import Example
from training.device_check import checks
from training.losses.objective import Objective, Share, uses_bf16
from training.losses.self_critical import SelfCritical
from training.recipes.named import RECIPES, make_recipe

STARTERS = [f"{name}-starter" for name in ("enhanced", "hard", "nic", "transformer", "m2", "lstnet", "m2-open")]
EXAMPLES = [Example(at, made_up.ROOT, (f"a {colour} ring", f"{colour} on white")) for at, colour in enumerate("rgb")]
VOCABULARY = Vocabulary.build((text for one in EXAMPLES for text in one.captions), 1)
OBJECTIVES = {
    "teacher forcing": {},
    "free running": {"teacher_forcing": False},
    "beam": {"self_critical": "beam"},
    "sample": {"self_critical": "sample"},
}


def objective_of(name, **changes):
    torch.manual_seed(0)
    recipe = make_recipe(name, made_up.tiny_settings(name) | {"search.max_length": 6} | changes)
    objective = Objective(recipe, nn.Identity(), build_decoder(recipe.decoder, 8, len(VOCABULARY)))
    if recipe.self_critical != "off":
        objective.self_critical = SelfCritical(recipe, VOCABULARY, EXAMPLES)
        objective.self_critical.reward = lambda captions, example: range(len(captions))
    return objective


def descend(objective):
    names = torch.ones(6, 1, 8 + TRAITS) if objective.recipe.teacher_forcing else None
    hints = Hints(torch.randn(3, 8), names) if objective.decoder.places_names else Hints()
    objective(torch.randn(3, 2, 2, 8), Share.of(EXAMPLES, VOCABULARY, 6, 0, 1), hints)[0].backward()
    return objective.decoder


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("name", STARTERS)
def test_every_parameter_gets_a_gradient(name, objective, precision):
    decoder = descend(objective_of(name, precision=precision, **OBJECTIVES[objective]))
    without = {name.partition(".")[0] for name, own in decoder.named_parameters() if own.grad is None}
    if objective == "free running" and decoder.places_names:  # It is given no names.
        without -= {"name_vector", "name_traits"}
    if name == "hard-starter" and objective == "free running":  # Only REINFORCE, with references, trains its choice.
        without -= {"key", "query", "energy"}
    assert not without


def test_these_recipes_cover_every_architecture():
    assert {type(RECIPES[name].decoder) for name in STARTERS} == {own.config_type for own in ARCHITECTURES.values()}


def test_nics_lstm_is_kept_out_of_autocast():
    objective, seen = objective_of("nic-starter", precision="bf16"), set()
    objective.decoder.lstm.register_forward_hook(
        lambda module, inputs, outputs: seen.add((torch.is_autocast_enabled("cpu"), outputs[1][0].dtype))
    )
    descend(objective)
    assert seen == {(False, torch.float32)}


class Waits(TorchFunctionMode):
    """Counts the calls for which a device must finish its work."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.count += function.__name__ in ("cpu", "tolist", "item", "nonzero", "__bool__", "__int__", "__float__")
        return function(*arguments, **options or {})


@pytest.mark.parametrize("sampling", [False, True])
def test_a_search_waits_for_its_device_once_a_word(sampling):
    def waits(length):
        decoder, options = made_up.decoder(words=30), SearchOptions(5, max_length=length)
        decoder.word_bias.data[2] = -1e4  # No caption ends.
        search = functools.partial(sample_paths, decoder, torch.ones(4, 9, 6), 5, options, SamplingOptions())
        with Waits() as counter:
            search(Constraints()) if sampling else beam_paths(decoder, torch.ones(4, 9, 6), options, Constraints())
        return counter.count

    assert waits(15) - waits(5) == 10


@pytest.mark.parametrize("grid", [3, 14])
def test_pooling_to_a_grid_that_does_not_divide(grid):
    cells = torch.randn(2, 4, 8, 8)
    pooled = run_backbone(lambda pixels: [pixels], cells, grid)
    torch.testing.assert_close(pooled, F.adaptive_avg_pool2d(cells, grid).permute(0, 2, 3, 1))


def test_a_card_without_bf16_trains_in_fp32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr("training.losses.objective.device_title", str)
    assert not uses_bf16(RECIPES["m2"], torch.device("cuda"))
    with pytest.raises(OptionError, match="cuda cannot train in bf16"):
        uses_bf16(dataclasses.replace(RECIPES["m2"], precision="bf16"), torch.device("cuda"))


@pytest.mark.parametrize(("build", "cause"), [(None, "built without CUDA"), ("13.0", "a driver for CUDA 13.0")])
def test_a_card_that_torch_cannot_use_is_named_with_its_remedy(monkeypatch, capsys, build, cause):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_nvidia_card", lambda: "Tesla T4")
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert eval_cli.main(["baseline", "--data", "nowhere"]) == 1
    device, fault, error = capsys.readouterr().err.splitlines()
    assert device.startswith("Device: cpu") and "Tesla T4" in fault and cause in fault and "nowhere" in error
    assert train_cli.main(["baseline", "--device", "cuda"]) == 1
    assert capsys.readouterr().err == f"Error: {fault}\n"
    assert train_cli.main(["baseline", "--device", "abacus"]) == 1
    assert "“abacus” is not available" in capsys.readouterr().err


def test_the_device_check_passes_and_can_fail(monkeypatch, capsys):
    monkeypatch.setattr(checks, "ARCHITECTURES", {"soft-attention": ARCHITECTURES["soft-attention"]})
    monkeypatch.setattr(checks, "_speeds", lambda name, device: name)
    assert train_cli.main(["device-check"]) == 0
    assert capsys.readouterr().out.count("resumed exactly, self-critical, 6 of 6") == 2
    monkeypatch.setattr(checks, "has_bf16", lambda device: False)
    monkeypatch.setattr(SelfCritical, "loss", lambda self, decoder, *rest: (decoder.word_bias.sum(), 0.0))
    assert train_cli.main(["device-check"]) == 1
    assert "FAILED: CaptionerError: a self-critical step left" in capsys.readouterr().out
