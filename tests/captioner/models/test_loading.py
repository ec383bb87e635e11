import sys
import time
from types import SimpleNamespace

import huggingface_hub
import pytest

import captioner
from captioner.support.hub import download, uncached_bytes
from demo import cli
from tests.made_up import shape_photo

PHOTO = shape_photo("green", "ring")


@pytest.fixture
def stop_hub(hub, tiny_encoder):
    """Calling it takes the server away."""
    hub.add("ada/encoder", tiny_encoder)
    return hub.stop


@pytest.mark.parametrize("name", ["ada/shapes", "ada/shapes@v1"])
def test_a_repo_loads_and_then_works_offline(stop_hub, tiny_model, name, tmp_path):
    expected = tiny_model.caption(PHOTO).to_dict()
    assert captioner.load(name).caption(PHOTO).to_dict() == expected
    assert not list(tmp_path.rglob("state.safetensors"))
    stop_hub()
    assert captioner.load(name).caption(PHOTO).to_dict() == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ada/missing", "no such repo"),
        ("ada/gated", "it is gated"),
        ("ada/shapes@v9", "no revision “v9”"),
        ("ada/shapes@../../x", "no branch, tag or commit"),
        ("ada/encoder", "“ada/encoder” is not a usable checkpoint"),
        ("enhancd", "none of the models baseline, enhanced, free-running, "),
        ("./nowhere", "is no folder"),
        (__file__, "is a file"),
        (None, "not None"),
    ],
)
def test_each_failure_has_its_own_message(stop_hub, name, message):
    with pytest.raises(captioner.ModelError, match=message):
        captioner.load(name)


def test_no_network_is_named(stop_hub):
    stop_hub()
    with pytest.raises(captioner.ModelError, match="cannot be reached"):
        captioner.load("ada/shapes")


@pytest.mark.parametrize("name", ["baseline", "enhanced"])
def test_the_variables_point_a_name_at_a_repo_or_a_folder(stop_hub, tiny_run, tiny_model, monkeypatch, name):
    for source in ("ada/shapes", str(tiny_run)):
        monkeypatch.setenv(f"CAPTIONER_{name.upper()}", source)
        assert captioner.load(name).vocabulary.words == tiny_model.vocabulary.words


def test_a_configured_repo_that_fails_stops_the_app_with_the_reason(stop_hub, monkeypatch, capsys):
    monkeypatch.setenv("CAPTIONER_BASELINE", "ada/missing")
    assert cli.main([]) == 1
    message = capsys.readouterr().err
    assert "CAPTIONER_BASELINE is set to “ada/missing”" in message and "no such repo" in message


def test_a_network_that_never_answers_is_given_up_on(hub, tiny_model, monkeypatch):
    captioner.load("ada/shapes")
    hub.answering.clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    assert captioner.load("ada/shapes").caption(PHOTO).text == tiny_model.caption(PHOTO).text
    with pytest.raises(captioner.ModelError, match="cannot be reached"):
        captioner.load("ada/other")


@pytest.mark.parametrize(
    "size",
    [
        lambda repo, file: (download(repo, None, [file]) / file).stat().st_size,
        lambda repo, file: uncached_bytes(repo, None, file),
    ],
    ids=["download", "uncached_bytes"],
)
def test_the_time_that_colab_takes_to_find_the_token_is_not_the_hubs(hub, monkeypatch, tmp_path, size):
    asked = []

    def secret(name):
        asked.append(name)
        time.sleep(2.2)
        return "hf_of_ada"

    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 2)
    monkeypatch.setattr("huggingface_hub.utils._runtime._is_google_colab", True)
    monkeypatch.setattr("huggingface_hub.utils._auth._IS_GOOGLE_COLAB_CHECKED", False)
    monkeypatch.setattr("huggingface_hub.utils._auth._GOOGLE_COLAB_SECRET", None)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(userdata=SimpleNamespace(get=secret)))
    monkeypatch.setitem(sys.modules, "google.colab.errors", SimpleNamespace(Error=RuntimeError))
    assert size("ada/shapes", "config.json") == len(hub.repos["ada/shapes"].files["config.json"])
    assert asked == ["HF_TOKEN"]


def test_a_repo_that_is_no_checkpoint_costs_no_download_of_its_weights(hub):
    with pytest.raises(captioner.ModelError, match="not written by captioner"):
        captioner.load("ada/encoder-of-shapes")
    assert not [path for path in hub.asked if path.endswith("model.safetensors")]


def test_a_repo_cannot_point_at_a_folder_of_this_computer(hub, tiny_run):
    hub.add("eve/shapes", tiny_run)
    with pytest.raises(captioner.ModelError, match="names a folder of this computer"):
        captioner.load("eve/shapes")
