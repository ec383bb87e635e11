"""Checkpoints in three other projects' layouts, made here with random weights."""

import itertools
import json
import os
import pickle
import sys
import types
import zipfile

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torchvision.transforms.functional import normalize, to_tensor

import captioner
from captioner import explain
from captioner.cli import command as cli
from captioner.importers import import_checkpoint
from captioner.importers.torch_file import read_tensors
from tests import made_up

# Each project's own names for: the attention's three layers (of the cells, of the state, of the energy), the gate, the
# LSTM cell and the logits.
WONG = ["attention.W", "attention.U", "attention.v", "f_beta", "lstm", "deep_output"]
MERCADO = [
    *("attention.encoder_proj", "attention.decoder_proj", "attention.final_proj"),
    *("attention_gate_layer", "lstm", "output_layer"),
]
SGRVINOD = ["attention.encoder_att", "attention.decoder_att", "attention.full_att", "f_beta", "decode_step", "fc"]
WORDS = ["a", "cat", "dog", "on", "mat"]
PHOTO = Image.open(made_up.CAT).resize((300, 200))


@pytest.fixture
def models(monkeypatch):
    """The tutorial's module, which its files name. It exists only while they are written."""
    module = types.ModuleType("models")
    for name in ("Encoder", "DecoderWithAttention", "Attention"):
        setattr(module, name, type(name, (nn.Module,), {"__module__": "models"}))
    monkeypatch.setitem(sys.modules, "models", module)
    return module


def their_decoder(models, layout, width):
    torch.manual_seed(0)
    decoder, size = models.DecoderWithAttention(), len(WORDS) + 4
    decoder.attention, decoder.embedding = models.Attention(), nn.Embedding(size, 6)
    decoder.init_h, decoder.init_c, decoder.dropout = nn.Linear(width, 8), nn.Linear(width, 8), nn.Dropout()
    layers = [*(nn.Linear(*sizes) for sizes in ((width, 7), (8, 7), (7, 1), (8, width)))]
    for name, layer in zip(layout, [*layers, nn.LSTMCell(6 + width, 8), nn.Linear(8, size)], strict=True):
        owner, _, own = name.rpartition(".")
        setattr(decoder.get_submodule(owner), own, layer)
    return decoder


def their_encoder(models, attribute):
    encoder = models.Encoder()
    setattr(encoder, attribute, nn.Sequential(*list(torchvision.models.resnet18().children())[:-2]))
    with torch.no_grad():  # This moves the batch norms' statistics, as their training does.
        getattr(encoder, attribute)(torch.randn(2, 3, 64, 64))
    return encoder.eval()


def word_map(layout, folder):
    tokens = (
        ["<pad>", *WORDS, "<unk>", "<start>", "<end>"]
        if layout is SGRVINOD
        else ["<start>", "<eos>", "<unk>", "<pad>", *WORDS]
    )
    ids = {token: number for number, token in enumerate(tokens)}
    (folder / "words.json").write_text(json.dumps(dict(sorted(ids.items()))))
    return ids


@torch.no_grad()
def by_the_equations(decoder, layout, cells, ids):
    """The probability and the attention of each of ids[1:]."""
    key, query, energy, gate, lstm, logits = map(decoder.get_submodule, layout)
    first, bend = ((lambda x: x), torch.relu) if layout is SGRVINOD else (torch.tanh, torch.tanh)
    hidden, cell, steps = first(decoder.init_h(cells.mean(0))), first(decoder.init_c(cells.mean(0))), []
    for last, following in itertools.pairwise(ids):
        attention = energy(bend(key(cells) + query(hidden)))[:, 0].softmax(0)
        context = gate(hidden).sigmoid() * (attention @ cells)
        hidden, cell = lstm(torch.cat([decoder.embedding.weight[last], context]), (hidden, cell))
        steps.append((logits(hidden).softmax(0)[following], attention))
    return map(torch.stack, zip(*steps, strict=True))


def check(folder, decoder, layout, ids, cells):
    result = captioner.load(folder).score(PHOTO, "a dog on a mat")
    chances, attention = by_the_equations(decoder, layout, cells, [ids[word] for word in ["<start>", *result.words]])
    np.testing.assert_allclose(result.probabilities, chances, atol=1e-4)
    np.testing.assert_allclose(result.attention.reshape(5, -1), attention, atol=1e-4)


def pixels(side):
    squashed = PHOTO.resize((side, side), Image.BILINEAR)
    return normalize(to_tensor(squashed), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None]


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
@pytest.mark.parametrize("zipped", [True, False])
def test_sgrvinods_pickled_modules_in_both_formats(models, tmp_path, monkeypatch, zipped):
    decoder, encoder, ids = (
        their_decoder(models, SGRVINOD, 512),
        their_encoder(models, "resnet"),
        word_map(SGRVINOD, tmp_path),
    )
    optimizer = torch.optim.Adam(decoder.parameters())
    sum(weight.sum() for weight in decoder.parameters()).backward()
    optimizer.step()
    saved = {
        "epoch": 3,
        "bleu-4": np.float64(0.2),
        "encoder": encoder,
        "decoder": decoder,
        "decoder_optimizer": optimizer,
    }
    torch.save(saved | {"encoder_optimizer": None}, tmp_path / "best.pth.tar", _use_new_zipfile_serialization=zipped)
    monkeypatch.delitem(sys.modules, "models")
    monkeypatch.chdir(tmp_path)
    assert cli.main(["import", "best.pth.tar", "--words", "words.json", "--out", "mine"]) == 0
    with torch.no_grad():
        cells = nn.AdaptiveAvgPool2d(14)(encoder.resnet(pixels(256)))[0].flatten(1).T
    check("mine", decoder, SGRVINOD, ids, cells)

    model = captioner.load("mine")
    assert explain.search_tree(model, PHOTO).n_best[0].novel is None
    assert explain.integrated_gradients(model, PHOTO, "a cat").maps.shape == (2, 14, 14)


def test_mercados_dict_with_its_encoder(models, tmp_path):
    decoder, encoder, ids = (
        their_decoder(models, MERCADO, 512),
        their_encoder(models, "net"),
        word_map(MERCADO, tmp_path),
    )
    torch.save({"epoch": 1, "encoder": encoder.state_dict(), "decoder": decoder.state_dict()}, tmp_path / "file")
    import_checkpoint(tmp_path / "file", tmp_path / "words.json", tmp_path / "out")
    check(tmp_path / "out", decoder, MERCADO, ids, encoder.net(pixels(224))[0].flatten(1).T)


@pytest.mark.parametrize(("owner", "message"), [("encoder", "Its encoder has"), ("projector", "its code was changed")])
def test_a_layer_outside_the_decoder_is_not_dropped(models, tmp_path, owner, message):
    word_map(MERCADO, tmp_path)
    saved = {"decoder": their_decoder(models, MERCADO, 512).state_dict(), owner: {"more.weight": torch.ones(2, 2)}}
    torch.save(saved, tmp_path / "file")
    with pytest.raises(captioner.ModelError, match=f"(?=.*{owner}.more.weight).*{message}"):
        import_checkpoint(tmp_path / "file", tmp_path / "words.json", tmp_path / "out")


def test_a_vgg_in_the_file_ends_at_the_relu_after_conv5_4(models, tmp_path):
    with torch.device("meta"):
        features = torchvision.models.vgg19().features[:-1]
    weights = {f"net.{name}": torch.zeros(weight.shape).half() for name, weight in features.state_dict().items()}
    weights["net.34.bias"] += torch.arange(512) - 256
    word_map(MERCADO, tmp_path)
    torch.save({"encoder": weights, "decoder": their_decoder(models, MERCADO, 512).state_dict()}, tmp_path / "file")
    grid = import_checkpoint(tmp_path / "file", tmp_path / "words.json", tmp_path / "out").encode(PHOTO).cells
    assert grid.shape == (14, 14, 512) and grid[3, 4].tolist() == [max(0, number - 256) for number in range(512)]


@pytest.fixture
def bare(models, tiny_model, tmp_path):
    """Wong's bare state dict as `file`, and what `check` needs."""
    decoder = their_decoder(models, WONG, tiny_model.encoder.feature_size)
    torch.save(decoder.state_dict(), tmp_path / "file", _use_new_zipfile_serialization=False)
    return decoder, WONG, word_map(WONG, tmp_path), tiny_model.encoder.backbone(pixels(224))[-1][0].flatten(1).T


def test_wongs_word_map_is_rebuilt_from_karpathys_json(bare, tiny_encoder, tmp_path):
    sentences = [{"tokens": ["a", "rare", "cat"]}, *[{"tokens": ["a", "cat", "dog", "on", "mat"]}] * 4]
    images = [{"sentences": [*sentences, {"tokens": ["sixth"] * 9}]}, {"sentences": [{"tokens": WORDS[::-1]}]}]
    (tmp_path / "dataset.json").write_text(json.dumps({"images": images}))
    import_checkpoint(tmp_path / "file", tmp_path / "dataset.json", tmp_path / "out", encoder=str(tiny_encoder))
    check(tmp_path / "out", *bare)


@pytest.mark.parametrize(
    ("layout", "width", "repo"), [(WONG, 512, "vgg19"), (WONG, 2048, "resnet152"), (MERCADO, 2048, "resnet101")]
)
def test_a_bare_decoder_asks_for_its_projects_encoder_and_no_other(models, hub, tmp_path, layout, width, repo):
    word_map(layout, tmp_path)
    torch.save(their_decoder(models, layout, width).state_dict(), tmp_path / "file")
    with pytest.raises(captioner.ModelError, match=f"Cannot fetch “timm/{repo}.tv_in1k”"):
        import_checkpoint(tmp_path / "file", tmp_path / "words.json", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ('{"a": 0}', "has 9 tokens, and .* has 1"),
        (json.dumps(dict.fromkeys("abcdefghi", 0)), "each once"),
        (json.dumps({letter: at for at, letter in enumerate("abcdefghi")}), "lacks <pad>"),
        ('["a"]', "neither a word map"),
        ('{"images": [{"id": 1}]}', "not Karpathy's JSON"),
        ('{"images": [{"sentences": [{"tokens": ["a"]}]}]}', "no threshold gives"),
        ("a,0", "is not JSON"),
    ],
)
def test_a_wrong_word_map_is_named(bare, tmp_path, words, message):
    (tmp_path / "words.json").write_text(words)
    with pytest.raises(captioner.ModelError, match=message):
        import_checkpoint(tmp_path / "file", tmp_path / "words.json", tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attention.W.weight": None}, "none of the known layouts"),
        ({"f_beta.weight": None}, "lacks the layer f_beta"),
        ({"extra.weight": torch.zeros(1)}, "its code was changed"),
        ({"attention.U.weight": torch.ones(7, 8)}, "its gate was never trained"),
        ({"init_h.weight": torch.zeros(3, 3)}, "do not fit together"),
        ({"init_h.bias": torch.full((8,), torch.nan)}, "not finite"),
        ({"init_h.bias": torch.zeros(1).expand(10**12)}, "damaged"),
    ],
)
def test_wrong_tensors_are_named(bare, tmp_path, change, message):
    torch.save(bare[0].state_dict() | change, tmp_path / "file")
    with pytest.raises(captioner.ModelError, match=message):
        import_checkpoint(tmp_path / "file", tmp_path / "words.json", tmp_path / "out")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_name_outside_the_list_is_refused_and_not_run(tmp_path, zipped):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"decoder": Trap()}, tmp_path / "file", _use_new_zipfile_serialization=zipped)
    with pytest.raises(captioner.ModelError, match=r"mkdir.*Nothing in it was run"):
        read_tensors(tmp_path / "file")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "a web page"),
        (b'{\n "a": 1}', "after --words"),
        (b'\x0a\0\0\0\0\0\0\0{"a": {}}', "safetensors"),
    ],
)
def test_a_common_wrong_file_is_named(tmp_path, content, hint):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(captioner.ModelError, match=hint):
        read_tensors(tmp_path / "file")


def test_a_pickle_that_loops_is_refused(tmp_path):
    loop = {}
    loop["a"] = loop["b"] = loop
    with zipfile.ZipFile(tmp_path / "file", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(loop))
    with pytest.raises(captioner.ModelError, match="damaged"):
        read_tensors(tmp_path / "file")


@given(at=st.integers(0, 500), new=st.binary(max_size=3), cut=st.integers(0, 3), zipped=st.booleans())
def test_any_damage_gives_tensors_or_a_message(tmp_path_factory, at, new, cut, zipped):
    file = tmp_path_factory.getbasetemp() / "damaged.pth"
    torch.save(nn.Linear(2, 2).state_dict(), file, _use_new_zipfile_serialization=zipped)
    file.write_bytes(file.read_bytes()[:at] + new + file.read_bytes()[at + cut :])
    try:
        assert sum(tensor.numel() for tensor in read_tensors(file).values()) <= file.stat().st_size
    except captioner.ModelError as error:
        assert str(error).startswith("It ")
