"""Finding a model's folder, and telling its kind."""

import json
import shutil

import pytest

import captioner
from captioner.checkpoint import folders
from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.links import LINK
from captioner.checkpoint.shipped import OFFERED, STARTERS, needs_siglip, shipped_names
from captioner.models.loading import describe, fetch_model
from tests.made_up import CAT


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"config.json": {"format_version": 1}}, "checkpoint"),
        ({"config.json": {"model_type": "blip"}}, "transformers"),
        ({"config.json": {"model_type": "blip"}, "adapter_config.json": {}}, "adapters"),
        ({"adapter_config.json": {}, LINK: {}}, "adapters"),
        ({"config.json": []}, "checkpoint"),
    ],
)
def test_a_folders_files_tell_its_kind(tmp_path, files, kind):
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    assert find_folder(tmp_path).kind == kind


def test_a_copy_of_a_shipped_folder_is_the_same_model_and_is_described_without_the_hub(hub, tmp_path):
    hub.stop()
    for name in ("m2-open", "smolvlm", "smolvlm-tuned"):
        copy, about = describe(shutil.copytree(STARTERS / name, tmp_path / name)), describe(name)
        assert (copy.name, copy.design, copy.scores, copy.notes) == (name, about.design, about.scores, about.notes)
        assert needs_siglip(name) == about.names_things


def test_a_link_opens_its_repo_under_its_own_name(hub, tiny_captioner, tmp_path):
    folder, model = tiny_captioner("blip")
    hub.add("ada/blip", folder)
    link = json.loads((STARTERS / "smolvlm" / LINK).read_bytes())
    link |= {"name": "mine", "repo": "ada/blip", "revision": find_folder("ada/blip").path.name, "family": "blip"}
    (tmp_path / LINK).write_text(json.dumps(link))
    linked = captioner.load(tmp_path)
    assert linked.about == describe(tmp_path) and (linked.about.name, linked.about.design) == ("mine", "BLIP")
    assert linked.encoder.config.name == "ada/blip" and linked.encoder.shape == model.encoder.shape
    assert linked.caption(CAT, max_length=3).words

    (tmp_path / LINK).write_text(json.dumps(link | {"repo": "../elsewhere"}))
    with pytest.raises(captioner.ModelError, match=r"link\.json is wrong at repo"):
        captioner.load(tmp_path)


def test_fetching_a_model_looks_for_its_folder_once(hub, tiny_captioner, monkeypatch):
    hub.add("ada/blip", tiny_captioner("blip")[0])
    sought, locate = [], folders._locate
    monkeypatch.setattr(folders, "_locate", lambda model: sought.append(model) or locate(model))
    fetch_model("ada/blip", lambda title, share: None)
    assert sought == ["ada/blip"] and any(path.endswith("model.safetensors") for path in hub.asked)


def test_the_list_and_the_folders_agree():
    assert set(shipped_names()) == {folder.name for folder in STARTERS.iterdir() if folder.is_dir()}
    assert {OFFERED.default, OFFERED.smaller, OFFERED.best["name"], *OFFERED.summaries} <= set(shipped_names())
    assert needs_siglip(OFFERED.default) and not needs_siglip(OFFERED.smaller)
