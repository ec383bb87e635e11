"""The Hub's captioners: tiny random ones of each family, and SmolVLM itself."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

import captioner
from captioner import ModelError, OptionError, explain
from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.transformers_files import ELSEWHERE
from captioner.cli import command
from captioner.models.hub.linear import WeightsFirst, replace_linear_layers
from captioner.models.loading import describe, load_checkpoint_of
from captioner.models.setup import Setup
from tests import made_up, tiny_captioners
from tests.made_up import CAT
from training import eval_cli

SQUARE = captioner.load_photo(CAT).resize((48, 48))  # A processor that crops leaves it whole.
SHORT = {"max_length": 5}


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")


@pytest.fixture(params=tiny_captioners.FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def model(tiny_captioner, family):
    return tiny_captioner(family)[1]


def test_greedy_decoding_is_that_of_generate(tiny_captioner, family):
    folder, model = tiny_captioner(family)
    for photo, prompt in ((SQUARE, None), (made_up.shape_photo("red", "ring"), model.about.prompt and "Is it a cat?")):
        said = model.caption(photo, 1, block_repeats=False, prompt=prompt, max_length=10)
        tokens, text = tiny_captioners.generated(folder, photo, said.prompt, len(said.tokens) + (not said.cut_off))
        assert (list(said.tokens), said.text) == (tokens[: len(said.tokens)], text) and len(set(tokens)) > 2


def test_each_word_has_one_probability_and_one_map_and_reads_back_the_same(model):
    features = model.encode(CAT)
    said = model.caption(features, prefix="a catfish, and a", max_length=7)
    assert said.words[:3] == ["a", "catfish,", "and"] and said.words == said.text.split()
    assert said.attention.shape == said.raw_attention.shape == (len(said.words), 4, 4)
    np.testing.assert_allclose([said.attention.sum((1, 2)), said.raw_attention.sum((1, 2))], 1, rtol=1e-4)
    again, path = (
        model.score(features, said),
        Setup(model, features, captioner.Request()).follow([*said.tokens, model.vocabulary.end]),
    )
    np.testing.assert_allclose(again.probabilities, said.probabilities, rtol=1e-3)
    np.testing.assert_allclose(again.attention, said.attention, atol=1e-4)
    parts = len(model.vocabulary.encode("catfish,", opening=False))
    assert parts > 2
    assert said.probabilities[1] == pytest.approx(float(path.log_probs[1 : 1 + parts].sum().exp()), rel=1e-3)


def test_loading_in_bf16_leaves_other_threads_in_fp32(tiny_captioner, family, monkeypatch, tmp_path):
    folder, exact = shutil.copytree(tiny_captioner(family)[0], tmp_path / "half"), tiny_captioner(family)[1]
    config = json.loads((folder / "config.json").read_text())
    for section in (config, *(own for own in config.values() if isinstance(own, dict) and "model_type" in own)):
        section["dtype"] = "bfloat16"  # as the Hub's are published
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("CAPTIONER_PRECISION", "bf16")
    defaults = set()
    with torch.nn.modules.module.register_module_module_registration_hook(
        lambda *made: defaults.add(torch.get_default_dtype())
    ):
        narrow = captioner.load(folder)
    assert defaults == {torch.float32} and {weight.dtype for weight in narrow.decoder.parameters()} == {torch.bfloat16}
    one, other = (own.score(SQUARE, "a red cat").log_prob for own in (exact, narrow))
    assert one == pytest.approx(other, rel=0.1)


def test_a_batch_gives_what_single_photos_do(model):
    photos = [CAT, SQUARE.rotate(90), made_up.shape_photo("red", "ring")]
    assert [one.text for one in model.caption_many(photos, **SHORT)] == [
        model.caption(one, **SHORT).text for one in photos
    ]


def test_the_whole_photo_is_seen_and_hidden_cells_are_not(model):
    wide = SQUARE.resize((192, 48))
    marked = wide.copy()
    marked.paste("red", (0, 0, 30, 48))
    plain, other = model.encode(wide), model.encode(marked)
    assert not torch.allclose(plain.cells[:, 0], other.cells[:, 0], atol=1e-2)
    mixed = captioner.Features(
        plain.encoder, torch.cat([other.cells[:, :2], plain.cells[:, 2:]], 1), pooled=other.pooled
    )
    one, two = (model.score(own, "a red cat", hide=[[1, 0]]) for own in (plain, mixed))
    assert one.log_prob == pytest.approx(two.log_prob, abs=1e-3) != model.score(plain, "a red cat").log_prob
    assert one.attention[..., :2].max() == one.raw_attention[..., :2].max() == 0


def test_every_view_works_on_words(model):
    features, sentence = model.encode(CAT), "a catfish on a mat."
    inside = explain.look_inside(model, features, sentence)
    assert inside.heads.shape == (5, 2, 4, 4, 4) and inside.head_shares.shape == (5, 2, 4) and len(inside.rivals) == 6
    assert all(" " not in word and 0 < chance <= 1 for own in inside.rivals for word, chance in own)
    gradients = explain.integrated_gradients(model, features, sentence, steps=64)
    assert gradients.words == sentence.split() and gradients.maps.shape == (5, 4, 4) and gradients.unexplained < 0.1
    assert explain.occlusion(model, CAT, sentence).maps.shape == (5, 7, 7)
    assert len(explain.neighbours(model, "cat", 3)) == 3
    drawn = [[one.text for one in model.sample(features, 3, seed=1, **SHORT)] for _ in range(2)]
    assert drawn[0] == drawn[1] and len(set(drawn[0])) > 1 and max(len(text.split()) for text in drawn[0]) <= 5
    album = captioner.Album(model)
    for photo in (CAT, SQUARE.rotate(90)):
        album.add(photo, beam_width=1, **SHORT)
    scores = torch.tensor([model.score(photo, sentence).log_prob for photo in (CAT, SQUARE.rotate(90))])
    assert album.search(sentence)[0].share == pytest.approx(float(scores.softmax(0).max()), abs=0.02)


def test_the_tree_has_a_branch_for_each_word(tiny_captioner):
    model = tiny_captioner("blip")[1]
    tree = explain.search_tree(model, CAT)
    assert tree.n_best[0].caption.text == model.caption(CAT).text
    for finalist in tree.n_best:
        path = [tree.branches[at] for at in tree.path(finalist.branch)[1:]]
        assert [one.word for one in path if one.word != "<end>"] == finalist.caption.words
        assert [one.step for one in path] == list(range(1, len(path) + 1))


@pytest.mark.parametrize("name", ["idefics3", "git", "blip", "vit-gpt2", "m2"])
def test_a_head_that_is_off_is_as_if_its_output_had_no_weights(tiny_captioner, tiny_runs, name):
    model = captioner.load(tiny_runs(name) if name == "m2" else tiny_captioner(name)[0])
    off, on = (model.score(CAT, "a red", without_heads=heads).log_prob for heads in ([(1, 2)], []))
    joins = {
        "idefics3": "family.network.model.text_model.layers.1.self_attn.o_proj",
        "git": "family.network.git.encoder.layer.1.attention.output.dense",
        "blip": "family.network.text_decoder.bert.encoder.layer.1.crossattention.output.dense",
        "vit-gpt2": "family.network.decoder.transformer.h.1.crossattention.c_proj",
        "m2": "layers.1.cross_attention.output",
    }
    weight = model.decoder.get_submodule(joins[name]).weight.data
    weight.chunk(4, 0 if name == "vit-gpt2" else 1)[2].zero_()
    assert on != pytest.approx(off, abs=1e-5) == model.score(CAT, "a red").log_prob
    with pytest.raises(OptionError, match=r"from \(0, 0\) to \(1, 3\)"):
        model.caption(CAT, without_heads=[(2, 0)])


def test_a_prompt_is_for_models_that_take_one_and_stays_text(tiny_captioner, tiny_model):
    model = tiny_captioner("idefics3")[1]
    asked = model.caption(CAT, prompt="What is it?", **SHORT)
    assert asked.to_dict()["prompt"] == "What is it?" and model.caption(CAT, prompt=" ", **SHORT).prompt != asked.prompt
    np.testing.assert_allclose(explain.look_inside(model, CAT, asked).caption.probabilities, asked.probabilities)
    assert model.score(CAT, asked).log_prob != model.score(CAT, asked, prompt="And now?").log_prob
    assert tiny_model.score(CAT, model.score(CAT, "A red Ring.")).words == ["a", "red", "ring"]
    for own, options, message in (
        (model, {"prompt": "Two <image>s"}, "own marks"),
        (model, {"prefix": "\ud800"}, "half of a character"),
        (tiny_captioner("blip")[1], {"prompt": "Why?"}, "takes no prompt"),
        (tiny_captioner("blip")[1], {"require": "zebra"}, "cannot write “zebra”"),
        (tiny_model, {"prompt": "Why?"}, "takes no prompt"),
    ):
        with pytest.raises(OptionError, match=message) as refusal:
            own.check(**options)
        assert [refusal.value.option] == list(options)


def test_a_repo_opens_and_only_what_is_needed_is_fetched(hub, tiny_captioner):
    folder, model = tiny_captioner("blip")
    hub.add("ada/blip", folder)
    hub.repos["ada/blip"].files |= {"pytorch_model.bin": b"", "modeling.py": b"", "tf_model.h5": b""}
    assert captioner.load("ada/blip").caption(CAT).text == model.caption(CAT).text
    assert not [path for path in hub.asked if path.endswith((".bin", ".py", ".h5"))]
    hub.stop()
    assert captioner.load("ada/blip").about.design == "BLIP"


def test_weights_in_torchs_own_format_open_too(hub, tiny_captioner, tmp_path):
    folder = shutil.copytree(tiny_captioner("vit-gpt2")[0], tmp_path / "older")
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    hub.add("ada/older", folder)
    assert captioner.load("ada/older").caption(CAT).text == tiny_captioner("vit-gpt2")[1].caption(CAT).text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "qwen99"}, "its family is “qwen99”, which this version of transformers does not know"),
        ({"model_type": "bert"}, "writes no text about a photo"),
        ({"model_type": "mllama"}, "cannot hand a photo as tokens"),
        ({"auto_map": {"AutoModel": "modeling.Mine"}}, "needs remote code"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
        ({"text_config": {"model_type": "llama", "intermediate_size": 10**7}}, "too large for the memory"),
        ({"text_config": {"model_type": "llama", "num_hidden_layers": 10**9}}, "num_hidden_layers is over"),
    ],
)
def test_a_refusal_names_its_cause_before_any_weights_are_fetched(hub, tiny_captioner, changes, cause):
    hub.add("ada/other", tiny_captioner("llava")[0])
    files = hub.repos["ada/other"].files
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | changes).encode()
    with pytest.raises(ModelError, match=f"{cause}.*captioner-eval --results"):
        captioner.load("ada/other")
    assert not [path for path in hub.asked if "safetensors" in path]


def test_what_else_cannot_be_opened(hub, tiny_captioner, tmp_path):
    folder = tiny_captioner("git")[0]
    with pytest.raises(ModelError, match=r"it is gated.*captioner-eval --results"):
        captioner.load("ada/gated")
    with pytest.raises(ModelError, match="cannot join an ensemble"):
        captioner.load([folder, folder])
    for lost in ("model.safetensors", "tokenizer.json"):
        broken = shutil.copytree(folder, tmp_path / lost, ignore=shutil.ignore_patterns(lost))
        with pytest.raises(ModelError, match=f"cannot be opened: .*{ELSEWHERE[:20]}"):
            captioner.load(broken)


def test_the_commands_take_a_prompt(tiny_captioner, shapes, capsys):
    folder, model = tiny_captioner("idefics3")
    flags = ["--prompt", "Why?", "--max-length", str(SHORT["max_length"])]
    assert command.main(["caption", str(CAT), "--model", str(folder), *flags, "--format", "jsonl"]) == 0
    assert json.loads(capsys.readouterr().out)["caption"] == model.caption(CAT, prompt="Why?", **SHORT).text
    assert eval_cli.main([str(folder), "--data", str(shapes), "--limit", "2", *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["prompt"] == "Why?"


def test_smolvlm_writes_what_generate_does_and_answers_a_prompt():
    model, photo = captioner.load("smolvlm"), captioner.load_photo(CAT)
    features = model.encode(photo)
    with pytest.raises(ModelError, match="is a model for transformers"):
        load_checkpoint_of("smolvlm")
    folder = find_folder("smolvlm").path
    said = model.caption(features, 1, block_repeats=False)
    assert said.text == tiny_captioners.generated(folder, photo, said.prompt, 60)[1] and not said.cut_off
    assert model.decoder.heads == (30, 9) and model.about == describe("smolvlm")
    assert "cat" in model.caption(features, prompt="Which animal is this?").text.lower()


def test_the_faster_linear_layers_share_the_weights_and_give_the_same_numbers():
    network, rows = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4, bias=False)), torch.randn(2, 3, 4)
    network[1].weight = network[0].weight
    weights, expected = list(network.parameters()), network(rows)
    replace_linear_layers(network.requires_grad_(False))
    assert {type(layer) for layer in network} == {WeightsFirst} and network[1].weight is network[0].weight
    assert list(map(id, network.parameters())) == list(map(id, weights))
    torch.testing.assert_close(network(rows), expected)
