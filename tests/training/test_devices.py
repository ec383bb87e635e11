"""What a GPU needs, as far as a CPU can show it."""

import dataclasses
import functools
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from captioner import OptionError
from captioner.decoders import ARCHITECTURES, build_decoder
from captioner.decoders.base import Hints
from captioner.encoders import run_backbone
from captioner.language.lexicon import TRAITS
from captioner.language.vocabulary import Vocabulary
from captioner.request import SearchOptions
from captioner.search.beam import beam_paths
from captioner.search.constraints import Constraints
from captioner.search.sampling import SamplingOptions, sample_paths
from tests import made_up
from training import devices, eval_cli, train_cli
from training.data import Example
from training.device_check import checks
from training.losses.objective import Objective, Share, uses_bf16
from training.losses.self_critical import SelfCritical
from training.recipes.named import RECIPES, make_recipe

STARTERS = [f"{name}-starter" for name in ("enhanced", "hard", "nic", "transformer", "m2", "lstnet", "m2-open")]
EXAMPLES = [Example(at, made_up.ROOT, (f"a {colour} ring", f"{colour} on white")) for at, colour in enumerate("rgb")]
VOCABULARY = Vocabulary.build((text for example in EXAMPLES for text in example.captions), 1)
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
    without = {name.partition(".")[0] for name, weight in decoder.named_parameters() if weight.grad is None}
    if objective == "free running" and decoder.places_names:  # It is given no names.
        without -= {"name_vector", "name_traits"}
    if name == "hard-starter" and objective == "free running":  # Only REINFORCE, with references, trains its choice.
        without -= {"key", "query", "energy"}
    assert not without


def test_these_recipes_cover_every_architecture():
    assert {type(RECIPES[name].decoder) for name in STARTERS} == {
        decoder.config_type for decoder in ARCHITECTURES.values()
    }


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


T4, P100, RTX_50 = ("Tesla T4", "7.5"), ("Tesla P100", "6.0"), ("GeForce RTX 5070", "12.0")
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def machine(monkeypatch):
    """Calling it puts in cards that nvidia-smi lists, and that torch does not see."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    for name in ("CUDA_VISIBLE_DEVICES", "KAGGLE_KERNEL_RUN_TYPE"):
        os.environ.pop(name, None)

    def machine(*cards, driver=580, build=None):
        def nvidia_smi(command, **options):
            fields = command[1].partition("=")[2].split(",")
            if driver < 510 and "compute_cap" in fields:
                raise subprocess.CalledProcessError(2, command)
            rows = (
                {"uuid": f"GPU-{at}abc", "name": name, "driver_version": f"{driver}.65.06", "compute_cap": capability}
                for at, (name, capability) in enumerate(cards)
            )
            return SimpleNamespace(stdout="".join(", ".join(map(row.get, fields)) + "\n" for row in rows))

        monkeypatch.setattr(devices, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": nvidia_smi}))
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    return machine


@pytest.fixture
def three_cards(machine, monkeypatch):
    """A P100 and two T4s that torch sees. Gives the cards that were touched, the current one, and those that fail."""
    machine(*(cards := [P100, T4, T4]), build="13.0")
    state = SimpleNamespace(touched=set(), current=0, errors={0: NO_KERNEL})

    def tensor(size, device):
        state.touched.add(index := torch.device(device).index or 0)
        if error := state.errors.get(index) if index < len(cards) else "CUDA error: invalid device ordinal":
            raise RuntimeError(error)
        return SimpleNamespace(device=torch.device("cuda", index), add_=torch.zeros(1).add_)

    def properties(device):
        name, capability = cards[getattr(device, "index", device)]
        return SimpleNamespace(name=name, major=int(capability[0]), minor=int(capability[2]), total_memory=2**34)

    def accelerator():
        card = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % len(cards)}"
        on_cpu = os.environ.get("ACCELERATE_USE_CPU") == "True"
        return SimpleNamespace(
            device=torch.device("cpu" if on_cpu else os.environ.get("ACCELERATE_TORCH_DEVICE", card))
        )

    for name in ("ACCELERATE_USE_CPU", "ACCELERATE_TORCH_DEVICE"):
        os.environ.pop(name, None)
    monkeypatch.setattr(torch, "ones", tensor)
    monkeypatch.setattr(torch, "empty", lambda size, device: torch.zeros(0) if device == "cpu" else tensor(0, device))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: state.current)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(state, "current", device.index))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(devices, "start_accelerator", accelerator)
    return state


@pytest.mark.parametrize(
    ("card", "driver", "build", "advice"),
    [
        (RTX_50, 580, None, ["cu130"]),
        (RTX_50, 572, None, ["to 580", "cu130"]),
        (RTX_50, 572, "13.0", ["to 580"]),
        (T4, 580, None, ["cu130"]),
        (T4, 550, "13.0", ["cu126"]),
        (T4, 580, "13.0", ["CUDA_VISIBLE_DEVICES"]),
        (P100, 580, None, ["cu126"]),
        (P100, 515, "13.0", ["to 525", "cu126"]),
        (P100, 470, "13.0", ["does not say"]),
        (("Tesla K80", "3.7"), 515, None, ["No build"]),
    ],
)
def test_the_advice_suits_the_card_and_its_driver(machine, card, driver, build, advice):
    machine(card, driver=driver, build=build)
    fault = devices.nvidia_fault().replace(torch.__version__, "")
    assert re.findall(r"cu\d+|to \d+|No build|does not say|CUDA_VISIBLE_DEVICES", fault) == advice


@pytest.mark.parametrize(("name", "visible"), [("cuda:1", None), ("cuda", "1,0"), ("cuda:0", "GPU-1a")])
def test_the_advice_is_for_the_card_that_is_asked_for(machine, name, visible):
    machine(P100, RTX_50)
    os.environ |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    with pytest.raises(OptionError, match=r"RTX 5070.*whl/cu130"):
        devices.use_device(name)


@pytest.mark.parametrize(
    ("name", "rank", "card"), [("cuda:2", None, 2), (None, 1, 1), ("cuda", 2, 2), ("cuda:0", 1, 1), (None, 4, 1)]
)
def test_only_the_card_that_will_work_is_touched(three_cards, name, rank, card):
    os.environ |= {"WORLD_SIZE": "6", "LOCAL_RANK": str(rank)} if rank else {}
    assert devices.use_device(name) == torch.device("cuda", card)
    assert (three_cards.touched, three_cards.current) == ({card}, card)


def test_a_card_that_fails_the_probe(three_cards):
    assert re.search(r"P100.*no kernel image.*whl/cu126", devices.nvidia_fault())
    assert devices.use_device() == torch.device("cpu")
    with pytest.raises(OptionError, match="“cuda:7” is not available"):
        devices.use_device("cuda:7")
    os.environ["KAGGLE_KERNEL_RUN_TYPE"] = "Interactive"
    assert devices.nvidia_fault().endswith("device. Choose the T4 in the notebook's settings.")
    three_cards.errors[1] = "CUDA error: out of memory"
    os.environ |= {"WORLD_SIZE": "2", "LOCAL_RANK": "1"}
    with pytest.raises(OptionError, match=r"T4 cannot be used: CUDA error: out of memory\.$"):
        devices.use_device()


@pytest.mark.parametrize(("build", "cause"), [(None, "built without CUDA"), ("13.0", "a driver for CUDA 13.0")])
def test_a_card_that_torch_cannot_use_is_named_with_its_remedy(machine, capsys, build, cause):
    machine(T4, driver=550, build=build)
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
