import functools

import huggingface_hub
import pytest

import captioner
from captioner import hub
from demo import cli
from tests import stand_in_hub
from tests.made_up import shape_photo

PHOTO = shape_photo("green", "ring")


@pytest.fixture
def stop_hub(tiny_run, tiny_encoder, tmp_path, monkeypatch):
    """Point the real Hub client at a stand-in. Calling the fixture takes the server away."""
    server = stand_in_hub.serve({"ada/shapes": tiny_run, "ada/encoder": tiny_encoder})
    download = functools.partial(
        huggingface_hub.snapshot_download, endpoint=server.__enter__(), cache_dir=tmp_path, token=False
    )
    monkeypatch.setattr(hub, "snapshot_download", download)
    stop = functools.cache(lambda: server.__exit__(None, None, None))
    yield stop
    stop()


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
        ("ada/encoder", "“ada/encoder” is not a usable checkpoint"),
        ("enhancd", "none of the models baseline, enhanced, free-running"),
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
