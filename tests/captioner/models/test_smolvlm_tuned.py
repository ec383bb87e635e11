"""The shipped adapters, on SmolVLM's real weights."""

import types

import numpy as np
import pytest

import captioner
from captioner import explain
from captioner.checkpoint import adapter_files
from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.shipped import STARTERS
from captioner.models import loading, second_look
from demo.examples import EXAMPLES
from tests import tiny_captioners
from tests.made_up import CAT
from training.recipes.catalogue import ADAPTERS
from training.recipes.named import adapter_recipe, flatten

SMOLVLM, TUNED = "smolvlm", "smolvlm-tuned"
FOLDER = STARTERS / TUNED


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPTIONER_PRECISION", "fp32")
        yield captioner.load(TUNED)


@pytest.fixture(scope="module")
def astronaut(model):
    return model.encode(EXAMPLES["astronaut"].path)


def test_it_is_known_before_it_loads_and_its_scores_have_their_warning(model):
    about = loading.describe(TUNED)
    assert about == model.about and about.name == TUNED and about.scores["test"].photos == 1000
    assert "COCO photos" in about.notes[0] and about.notes[0] in (FOLDER / "README.md").read_text(encoding="utf-8")


def test_its_recipe_is_the_one_that_the_package_offers(model):
    entry, tuning = ADAPTERS[f"{TUNED}-starter"], adapter_files.tuning_of(FOLDER)
    base = types.SimpleNamespace(about=loading.describe(SMOLVLM), encoder=model.encoder)
    assert adapter_recipe(base, flatten(tuning.recipe)) == adapter_recipe(base, flatten(entry.settings))
    assert (entry.init, entry.limit) == (SMOLVLM, tuning.data.photos)
    assert (entry.shipped_beam_width, entry.shipped_length_penalty) == (
        tuning.search.beam_width,
        tuning.search.length_penalty,
    )


def test_it_writes_a_sentence_around_the_name_and_reads_it_back_with_that_name(model, astronaut):
    said = model.caption(astronaut, 1)
    assert [name.word for name in said.named] == ["astronaut"] and said.text[0].isupper() and said.text.endswith(".")
    again = model.score(astronaut, said)
    assert again.named == said.named and np.allclose(again.surprise, said.surprise, atol=1e-2)


def test_a_name_in_the_prompt_does_not_pass_for_habit(model, astronaut):
    said = model.caption(astronaut, 1)
    assert explain.photo_gain(model, astronaut, said, [CAT])[said.named[0].position] > 8


def test_without_naming_it_needs_no_siglip_and_writes_what_plain_transformers_does(model, monkeypatch):
    monkeypatch.setattr(second_look, "_encoder", lambda *_: pytest.fail("SigLIP was loaded."))
    said = model.caption(photo := captioner.load_photo(CAT), 1, block_repeats=False, naming=False)
    base = find_folder(SMOLVLM).path
    assert "cat" in said.text and said.text == tiny_captioners.generated(base, photo, said.prompt, 30, FOLDER)[1]


def test_the_app_fetches_both_networks_before_it_loads(monkeypatch):
    told = []
    monkeypatch.setattr(loading, "fetch", lambda folder, device, progress, *_: progress(folder.source))
    monkeypatch.setattr(loading, "fetch_encoder", lambda config, progress: progress(config.name))
    loading.fetch_model(TUNED, lambda what, source: told.append((what, source.partition("/")[0])))
    assert told == [("SmolVLM-256M-Instruct", "HuggingFaceTB"), ("SigLIP-B/16", "google")]
