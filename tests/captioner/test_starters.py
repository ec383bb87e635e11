"""The shipped checkpoints. Their encoders are downloaded from the Hub on first use."""

import pytest
from PIL import Image

import captioner
from captioner.checkpoint.format import load_checkpoint
from captioner.checkpoint.shipped import STARTERS, starter_names
from tests.made_up import CAT, encoded, stored_sideways
from training.recipes.named import RECIPES, flatten, make_recipe


@pytest.fixture(scope="module", params=[name for name in starter_names() if name != "free-running"])
def model(request):
    return captioner.load(request.param)


def test_it_names_the_cat(model):
    result = model.caption(CAT)
    side = {"baseline": 14, "hard": 14, "enhanced": 7, "m2": 8, "m2-open": 7, "lstnet": 8}.get(
        model.checkpoint.config.name
    )
    assert "cat" in result.text.split()
    assert result.attention is None if side is None else result.attention.shape == (len(result.words), side, side)


def test_a_sideways_copy_gets_the_same_caption(model):
    image, exif = stored_sideways(Image.open(CAT), 6)
    assert model.caption(encoded(image, "PNG", exif=exif)).to_dict() == model.caption(CAT).to_dict()


@pytest.mark.parametrize("name", starter_names())
def test_its_recipe_is_the_one_that_the_package_offers(name):
    checkpoint = load_checkpoint(STARTERS / name)
    stored, any_machine = dict(checkpoint.config.recipe), {"precision": "auto"}
    if first_stage := stored.pop("first_stage", None):
        second = make_recipe("self-critical-starter", {"search.length_penalty": 0, "search.beam_width": 3}, checkpoint)
        assert make_recipe("self-critical-starter", flatten(stored) | any_machine, checkpoint) == second
        stored = first_stage
    assert make_recipe(f"{name}-starter", flatten(stored) | any_machine) == RECIPES[f"{name}-starter"]


def test_free_running_shows_its_fault_and_says_so():
    model = captioner.load("free-running")
    assert "a a a" in model.caption(CAT).text and "Deliberately weak" in model.checkpoint.config.description


def test_the_starters_stay_small():
    sizes = [sum(file.stat().st_size for file in folder.iterdir()) for folder in STARTERS.glob("*/")]
    assert max(sizes) <= 20e6 and sum(sizes) <= 80e6
