"""Pushing, with the real client against a stand-in."""

import json
import shutil
import sys
import types

import pytest
from huggingface_hub import ModelCard

import captioner
from captioner.checkpoint.card import card_text
from captioner.checkpoint.shipped import STARTERS
from captioner.cli import command as cli
from captioner.models.loading import load_checkpoint_of
from demo.app import build_app
from demo.studio import Studio
from tests.made_up import shape_photo
from training.recipes.named import RECIPES

PHOTO = shape_photo("green", "ring")


def test_a_pushed_model_has_its_own_files_alone_and_captions_the_same(hub, shareable_run, tmp_path, capsys):
    folder = shutil.copytree(shareable_run, tmp_path / "run")
    (folder / ".env").write_text("SECRET=1")
    (folder / "notes.txt").write_text("private")
    assert cli.main(["push", str(folder), "ada/mine"]) == 0
    assert capsys.readouterr().out.strip() == f"{hub.address}/ada/mine"
    assert sorted(hub.repos["ada/mine"].files) == [
        *("README.md", "config.json", "history.json", "model.safetensors", "scores.json", "seen.u32", "vocabulary.json")
    ]
    assert captioner.load("ada/mine").caption(PHOTO).to_dict() == captioner.load(folder).caption(PHOTO).to_dict()


def test_the_card_has_scores_data_recipe_limits_and_how_to_load(hub):
    assert cli.main(["push", "enhanced", "ada/enhanced"]) == 0
    card = ModelCard(hub.repos["ada/enhanced"].files["README.md"].decode())
    test = json.loads((STARTERS / "enhanced/scores.json").read_text())["test"]
    cider, (low, high) = test["metrics"]["cider"], test["intervals"]["cider"]
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["cider"] == round(cider, 1)
    scored, rate = f"{cider:.1f} ({low:.1f} to {high:.1f})", RECIPES["enhanced-starter"].learning_rate
    for fact in (scored, "CC BY 4.0", f"`learning_rate` | {rate}", "biases", 'load("ada/enhanced")'):
        assert fact in card.text


def test_the_card_shows_both_stages_and_warns_against_comparing_with_papers():
    text = card_text(load_checkpoint_of("m2"))
    assert "| Cross-entropy | Self-critical |" in text and "`learning_rate` | 0.001 | 5e-05 |" in text
    assert "not the same test" in text


def test_a_second_push_removes_what_the_first_left_and_keeps_other_files(hub, shareable_run, tmp_path):
    folder = shutil.copytree(shareable_run, tmp_path / "run")
    (folder / "seen.u32").unlink()
    assert cli.main(["push", str(folder), "ada/shapes"]) == 0
    assert "seen.u32" not in hub.repos["ada/shapes"].files and "run.json" in hub.repos["ada/shapes"].files


def test_a_private_repo_opens_with_its_token_alone(hub, shareable_run, monkeypatch):
    assert cli.main(["push", str(shareable_run), "ada/secret", "--private"]) == 0
    monkeypatch.setenv("HF_TOKEN", "hf_of_eve")
    with pytest.raises(captioner.ModelError, match="or it is private"):
        captioner.load("ada/secret")
    monkeypatch.setenv("HF_TOKEN", "hf_of_ada")
    assert "ring" in captioner.load("ada/secret").caption(PHOTO).words


@pytest.mark.parametrize(
    ("arguments", "token", "message"),
    [
        ("enhanced ada/new", "nonsense", "not logged in"),
        ("enhanced eve/new", "hf_of_ada", "may not write there"),
        ("m2+lstnet ada/new", "hf_of_ada", "is an ensemble"),
        ("runs/mine ada/new", "hf_of_ada", "There is no folder “runs/mine”"),
        ("enhanced new", "hf_of_ada", "owner/name"),
        ("enhanced", "hf_of_ada", "Give MODEL and owner/repo"),
        ("enhanced ada/shapes --private", "hf_of_ada", "exists and is public"),
        ("--space ada/new --hardware cpu-basic", "hf_of_ada", "needs a paid plan"),
        ("--space ada/new --baseline enhanced", "hf_of_ada", "Push that model first"),
        ("--space ada/new --pair nowhere", "hf_of_ada", "holds no finished pair"),
        ("--space ada/new --pair nowhere --baseline ada/shapes", "hf_of_ada", "cannot go with --baseline"),
        ("--space ada/new --enhanced ada/missing", "hf_of_ada", "no such repo"),
    ],
)
def test_each_refusal_is_explained_and_changes_nothing(hub, monkeypatch, capsys, arguments, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    before = {name: repo.commit for name, repo in hub.repos.items()}
    assert cli.main(["push", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {name: repo.commit for name, repo in hub.repos.items()} == before


def test_no_network_is_named(hub, capsys):
    hub.stop()
    assert cli.main(["push", "enhanced", "ada/new"]) == 1
    assert "cannot be reached" in capsys.readouterr().err


def test_a_model_on_an_encoder_folder_is_not_pushed(hub, tiny_run, capsys):
    assert cli.main(["push", str(tiny_run), "ada/new"]) == 1
    assert "nobody else has" in capsys.readouterr().err and "ada/new" not in hub.repos


def test_a_space_is_deployed_in_one_step_and_updated(hub):
    assert cli.main(["push", "--space", "ada/app", "--enhanced", "ada/shapes@v1"]) == 0
    space = hub.repos["ada/app"]
    assert (space.settings["sdk"], space.settings["hardware"]) == ("gradio", "zero-a10g")
    assert space.variables == {"CAPTIONER_ENHANCED": "ada/shapes@v1"}
    assert {name.split("/")[0] for name in space.files} == {
        "README.md",
        "app.py",
        "requirements.txt",
        "captioner",
        "demo",
        "training",
    }
    assert not [name for name in space.files if "__pycache__" in name]
    front_matter = ModelCard(space.files["README.md"].decode()).data.to_dict()
    assert (front_matter["app_file"], front_matter["python_version"]) == ("app.py", "3.12")

    space.files |= {"demo/gone.py": b"", "notes.md": b""}
    assert cli.main(["push", "--space", "ada/app", "--hardware", "cpu-basic"]) == 0
    assert "demo/gone.py" not in space.files and "notes.md" in space.files
    assert space.settings["hardware"] == "cpu-basic" and space.variables


@pytest.mark.parametrize("names", [("baseline", "enhanced"), ("left", "right")])
def test_a_pair_is_pushed_with_its_space_and_an_update_keeps_its_preloads(hub, shareable_run, tmp_path, names):
    def preloads():
        return ModelCard(hub.repos["ada/app"].files["README.md"].decode()).data.to_dict()["preload_from_hub"]

    for name in names:
        shutil.copytree(shareable_run, tmp_path / "pair" / name)
    assert cli.main(["push", "--space", "ada/app", "--pair", str(tmp_path / "pair")]) == 0
    variables, first = hub.repos["ada/app"].variables, preloads()
    assert variables == {"CAPTIONER_BASELINE": "ada/app-baseline", "CAPTIONER_ENHANCED": "ada/app-enhanced"}
    assert "ring" in captioner.load("ada/app-enhanced").caption(PHOTO).words
    assert {*variables.values(), "ada/encoder-of-shapes"} <= {line.split()[0] for line in first}
    assert cli.main(["push", "--space", "ada/app"]) == 0 and preloads() == first


def test_on_zero_gpu_a_gpu_handler_is_bound(tiny_model, monkeypatch):
    def decorator(duration):
        return lambda function: marked.append(function) or function

    marked = []
    monkeypatch.setitem(sys.modules, "spaces", types.SimpleNamespace(GPU=decorator))
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    app = build_app(Studio({"baseline": tiny_model, "enhanced": tiny_model}))
    assert len(marked) == 1 and marked[0] in [event.fn for event in app.fns.values()]
