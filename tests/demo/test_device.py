"""On another device every answer of the app is the CPU's, with no tensor left on the wrong side."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import captioner
from captioner.explain import causes
from demo import cli
from demo.examples import EXAMPLES
from demo.limits import MASK_SIDE
from demo.questions import Asked, Context
from demo.server.uploads import content_hash
from demo.studio import Studio
from demo.tabs import QUESTIONS
from tests.made_up import encoded, shape_photo
from tests.pretend_device import DEVICE, PretendDevice, WrongDevice, is_there

LEFT_HALF = ("1" * (MASK_SIDE // 2) + "0" * (MASK_SIDE // 2)) * MASK_SIDE
STEERING = {"prefix": "a", "require": "red", "ban": "on", "paint": LEFT_HALF}
HUB = "idefics3", "git", "blip", "vit-gpt2", "qwen3_vl", "llava_onevision"
NEEDS = {"near": "neighbours", "layers": "heads", "effects": "heads", "cells": "cell words"}
ASKED = [
    ("seeing", {}),
    ("looking", {}),
    ("choosing", {"chosen": "a"}),
    ("inside", {}),
    ("tree", {"penalty": None}),
    ("gain", {}),
    ("sources", {"word": 1}),
    ("layers", {"word": 1}),
    ("effects", {"word": 0}),
    ("cells", {}),
    ("contrast", {"word": 0, "rival": "red"}),
    ("near", {"lookup": "red", "word": None}),
    ("read", {"sentence": "a red"}),
    ("steer", STEERING | {"use": "focus"}),
    ("steered rivals", STEERING | {"use": "erase"}),
    ("samples", {"temperature": 0.8, "top_p": 0.9, "seed": 0}),
]


def figures_and_words(leaves):
    """Without the plots' own texts and packed arrays, in which a last digit may differ."""
    return [leaf for leaf in leaves if not isinstance(leaf, str) or not any(map(str.isdigit, leaf))]


def test_the_pretend_device_refuses_what_a_gpu_does():
    with PretendDevice():
        there, here = torch.nn.Linear(2, 2).to(DEVICE)(torch.ones(2, device=DEVICE)).detach(), torch.ones(2)
        assert there.device == DEVICE and (there[torch.tensor([0])] * here.sum()).device == DEVICE
        assert (there.cpu() + here).numpy().shape == (2,)
        for mixed in (lambda: there + here, there.numpy, lambda: torch.cat([here, there]), lambda: here[there > 0]):
            with pytest.raises(WrongDevice):
                mixed()


@pytest.mark.parametrize("kind", ["soft", "nic", "hard", "m2", "lstnet", "open", "ensemble", *HUB])
def test_every_view_answers_as_on_the_cpu(kind, request, tiny_run, tiny_runs, tiny_captioner, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")
    monkeypatch.setattr(causes, "OTHER_PHOTOS", [photo := tmp_path / "photo.png"] * 2)
    monkeypatch.setattr(causes, "_encoded", {})  # Other tests share the encoders, and use the real photos.
    if kind in HUB:
        source = tiny_captioner(kind)[0]
    elif kind == "open":
        source = request.getfixturevalue("open_run")
    else:
        source = {"soft": tiny_run, "ensemble": f"{tiny_run}+{tiny_runs('m2')}"}.get(kind) or tiny_runs(kind)
    photo.write_bytes(encoded(shape_photo("red", "ring"), "PNG"))
    digest = content_hash(photo.read_bytes())

    def answers(device):
        studio = Studio({"mine": captioner.load(source, device=device)}, judge=False, device=device)
        asked = Asked(question="", photo=digest, model="mine", beam=2, options={"max_length": "6"})
        context = Context(studio, {digest: photo}, asked, lambda share, **news: None, None, None)
        possible = [pair for pair in ASKED if NEEDS.get(pair[0]) not in context.model.about.lacks]
        return studio, tree_leaves([QUESTIONS[name].answer(context, **arguments) for name, arguments in possible])

    with PretendDevice():
        studio, there = answers(str(DEVICE))
    assert all(map(is_there, studio.models["mine"].decoder.parameters()))
    assert figures_and_words(there) == pytest.approx(figures_and_words(answers("cpu")[1]), abs=0.011)


def test_the_command_puts_every_model_on_its_device(tiny_run, monkeypatch, capsys):
    studios = []
    monkeypatch.setattr("demo.app.build_app", lambda studio, *_: studios.append(studio))
    monkeypatch.setattr("demo.app.launch", lambda *_, **__: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    pair = ["--baseline", str(tiny_run), "--enhanced", str(tiny_run)]
    with PretendDevice():
        assert cli.main([*pair, "--device", str(DEVICE)]) == 0
        studios[0]._load("hard")  # as its loader's thread does
        assert {studios[0].features(EXAMPLES["cat"].path, name).cells.device for name in studios[0].models} == {DEVICE}
    assert cli.main([*pair, "--device", "abacus"]) == 1
    assert "The device “abacus” is not available" in capsys.readouterr().err
