import json

import pytest

from tests import made_up
from training import train_cli
from training.recipes.named import flatten


@pytest.fixture
def pair(shapes, tiny_encoder, tmp_path):
    other = made_up.encoder_folder(tmp_path / "other", "test_efficientnet")
    tiny = [part for name, value in made_up.TINY_SETTINGS.items() for part in ("--set", f"{name}={value}")]
    places = ["--data", shapes, "--left", tiny_encoder, "--right", other, *made_up.FEW, *tiny]
    return lambda out, *more: train_cli.main(["pair", *map(str, [*places, "--out", tmp_path / out, *more])])


def test_the_two_differ_in_their_encoder_alone_and_resume(pair, tmp_path, capsys):
    assert pair("whole", "--epochs", 2) == 0
    out, log = capsys.readouterr()
    assert [line.partition(" ")[0] for line in log.splitlines()[:4]] == ["Device:", "Downloads:", "Disk:", "Time,"]
    assert "against other (right)" in out and "difference" in out
    assert all(command in out for command in ("captioner-demo --baseline", "captioner push --space"))
    assert "other (right)" in (tmp_path / "whole/report.html").read_text(encoding="utf-8")
    left, right = (flatten(json.loads((tmp_path / f"whole/{side}/run.json").read_text())) for side in ("left", "right"))
    different = {key.removeprefix("recipe.") for key in left if left[key] != right[key]}
    assert different == {"name", "encoder", "published_encoder", "encoder_revision"}

    assert pair("broken", "--epochs", 1) == pair("broken", "--epochs", 2) == 0
    for side in ("left", "right"):
        assert made_up.history(tmp_path / "broken" / side) == made_up.history(tmp_path / "whole" / side)


def test_nothing_trains_unless_both_can(pair, tmp_path, capsys):
    assert pair("out", "--right", "no-such-network") == 1
    assert "no-such-network" in capsys.readouterr().err and not (tmp_path / "out").exists()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("mine")
    assert pair("out") == 1
    assert made_up.contents(tmp_path / "out") == {"report.html": b"mine"}
