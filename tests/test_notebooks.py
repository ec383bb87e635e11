import json
import re
from importlib.metadata import version

import httpx
import pytest
from huggingface_hub import SpaceCard

from tests import made_up

NOTEBOOKS = sorted((made_up.ROOT / "docs").glob("*.ipynb"))


def code_cells(file):
    return [cell for cell in json.loads(file.read_bytes())["cells"] if cell["cell_type"] == "code"]


def run(name, **parameters):
    """All but the cells that install or log in. Gives the notebook's names, and the HTML that it displayed."""
    shown = []
    names = {"display": lambda value, raw=False: shown.append(value["text/html"] if raw else value._repr_html_())}
    for cell in code_cells(made_up.ROOT / "docs" / name):
        if "platform" not in (tags := cell["metadata"].get("tags", [])):
            exec("".join(cell["source"]), names)
        names |= parameters if "parameters" in tags else {}
    return names, shown


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.name)
def test_none_is_committed_with_outputs(file):
    assert {(cell["execution_count"], len(cell["outputs"])) for cell in code_cells(file)} == {(None, 0)}


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.name)
def test_the_install_cell_needs_an_address_and_keeps_torch_and_pillow(file):
    cell = re.sub(r"%pip (.*)", r'pip(f"\1")', "".join(code_cells(file)[0]["source"]))  # as IPython fills in a magic
    commands = []
    with pytest.raises(ValueError, match="Set REPOSITORY"):
        exec(cell, {"pip": commands.append})
    exec(cell.replace("OWNER", "ada", 1), {"pip": commands.append})
    kept = f"torch=={version('torch')} torchvision=={version('torchvision')} pillow=={version('pillow')}"
    assert commands == [f"install git+https://github.com/ada/captioner {kept}"]
    assert "Edit `REPOSITORY`" in file.read_text(encoding="utf-8")


def test_kaggles_users_are_told_which_card_to_choose():
    assert "On Kaggle, choose the T4" in (made_up.ROOT / "docs/pair.ipynb").read_text(encoding="utf-8")


def test_the_pair_notebook_ends_with_a_space_that_fetches_its_encoders(hub, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("logging.basicConfig", lambda **options: None)
    hub.add("ada/other-encoder", made_up.encoder_folder(tmp_path / "other", "test_efficientnet"))
    pair = {"data": shapes, "left": "ada/encoder-of-shapes", "right": "ada/other-encoder", "limit": 24}
    pair["changes"] = made_up.TINY_SETTINGS | {"epochs": 1}
    names, [report] = run("pair.ipynb", OUT=tmp_path / "pair", PAIR=pair, APP={"server_name": "127.0.0.1"})
    try:
        offered = httpx.get(f"{names['app'].local_url}page/setup", timeout=120).text
    finally:
        names["app"].close(verbose=False)
    assert all(encoder in page for encoder in ("encoder-of-shapes", "other-encoder") for page in (offered, report))
    space = hub.repos["ada/captioner"]
    assert list(space.variables.values()) == ["ada/captioner-left", "ada/captioner-right"]
    preloaded = SpaceCard(space.files["README.md"].decode()).data["preload_from_hub"]
    assert preloaded[-1] == f"ada/other-encoder config.json,model.safetensors {hub.repos['ada/other-encoder'].commit}"
