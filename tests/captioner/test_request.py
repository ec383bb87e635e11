"""One request, checked at the door, kept by its caption, and carried by every way in."""

import dataclasses
import functools
import json

import numpy as np
import pytest

import captioner
from captioner import OptionError, Request, explain
from captioner.cli import command
from captioner.request import OPTIONS
from tests.made_up import shape_photo
from training import eval_cli

RING = shape_photo("red", "ring")
CONDITIONS = [{"hide": [[1, 0]]}, {"focus": [[1, 0], [0, 0]]}, {"without_heads": [(0, 0), (0, 1)]}]


@pytest.fixture(scope="module")
def model(tiny_runs):
    return captioner.load(tiny_runs("m2"))


def test_it_is_frozen_and_keeps_nothing_that_its_caller_can_change():
    mask, banned = np.array([[1, 0]]), ["dog"]
    request = Request(focus=mask, ban=banned, require="red")
    mask[:] = 1
    banned.append("cat")
    assert {request} == {Request(focus=[[1, 0]], ban=("dog",), require=iter(["red"]))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        request.prefix = "a"


@pytest.mark.parametrize("wrong", [{"prefix": ["a"]}, {"ban": [5]}, {"naming": "no"}, {"without_heads": [1, 2]}])
def test_a_value_of_the_wrong_kind_is_refused_by_its_name(wrong):
    with pytest.raises(OptionError) as refusal:
        Request(**wrong)
    assert [refusal.value.option] == list(wrong)


def test_none_is_the_default_of_every_field():
    assert Request(**{field.name: None for field in dataclasses.fields(Request)}) == Request()


def test_a_request_may_be_none_and_nothing_else(model):
    for method in (model.caption, model.sample, functools.partial(model.score, sentence="a ring")):
        assert method(RING, request=None)
        with pytest.raises(OptionError, match=r"takes a captioner\.Request"):
            method(RING, request={"beam_width": 2})


def test_words_that_can_be_read_only_once_hold_for_every_width(model):
    captions = explain.captions_by_width(model, RING, [1, 2], ban=iter(["ring"]))
    assert [caption.request.ban for caption in captions.values()] == [("ring",)] * 2


def test_a_misspelt_option_is_never_ignored(model):
    for value in (3, None):
        with pytest.raises(TypeError, match="beam_size"):
            model.caption(RING, beam_size=value)


@pytest.mark.parametrize("options", CONDITIONS, ids=lambda options: next(iter(options)))
def test_a_caption_is_read_and_explained_under_its_own_request(model, options):
    said = model.caption(RING, **options)
    assert said.request == Request(**options)
    assert model.caption_many([RING, RING], **options)[1].log_prob == pytest.approx(said.log_prob, abs=1e-4)
    assert model.score(RING, said).log_prob == pytest.approx(said.log_prob, abs=1e-4)
    assert model.score(RING, said.text).log_prob != pytest.approx(said.log_prob, abs=1e-4)
    assert [chance for _, chance in explain.look_inside(model, RING, said).written] == pytest.approx(
        said.probabilities, abs=1e-4
    )
    other = shape_photo("blue", "square")
    gain = np.log2(said.probabilities / model.score(other, said).probabilities)
    np.testing.assert_allclose(explain.photo_gain(model, RING, said, [other]), gain, atol=1e-3)
    with pytest.raises(OptionError, match="takes no others"):
        explain.look_inside(model, RING, said, hide=[[0, 1]])


def test_what_a_request_switched_off_explains_nothing(model):
    maps = explain.integrated_gradients(model, RING, model.caption(RING, focus=[[1, 0]]), 4).maps
    visible = model.cells_under(RING, [[1, 0]]).numpy()
    assert not maps[:, ~visible].any() and maps[:, visible].any()
    effects = explain.head_effects(model, RING, model.caption(RING, without_heads=[(0, 1)]), 1).effects
    assert effects[0, 1] == 0 and effects[0, 0] != 0


def test_another_model_reads_it_without_heads_that_are_not_its_own(model, tiny_model):
    said = model.caption(RING, without_heads=[(0, 0)], hide=[[1, 0]])
    assert tiny_model.score(RING, said).request == Request(hide=[[1, 0]])


def test_looking_inside_another_models_caption_gives_this_models_numbers(model, tiny_model):
    said = model.caption(RING)
    assert explain.look_inside(model, RING, said).caption is said
    assert explain.look_inside(tiny_model, RING, said).caption.to_dict() == tiny_model.score(RING, said).to_dict()


def test_an_album_takes_the_options(model):
    first = model.caption(RING).words[0]
    assert captioner.Album(model).add(RING, ban=first).caption == model.caption(RING, ban=first).text
    assert captioner.Album(model).add(RING, max_length=2).cut_off


def test_both_commands_take_every_option(tiny_run, tiny_model, shapes, tmp_path, capsys):
    for main, before in ((command.main, ["caption"]), (eval_cli.main, [])):
        with pytest.raises(SystemExit):
            main([*before, "--help"])
        usage = capsys.readouterr().out
        assert all(option.flag in usage for option in OPTIONS.values())
    RING.save(tmp_path / "ring.png")
    flags = ["--ban", "red", "--ban", "ring", "--length-penalty", "2", "--allow-repeats"]
    assert command.main(["caption", str(tmp_path), "--model", str(tiny_run), "--format", "jsonl", *flags]) == 0
    expected = tiny_model.caption(RING, ban=["red", "ring"], length_penalty=2, block_repeats=False)
    assert json.loads(capsys.readouterr().out)["caption"] == expected.text
    assert eval_cli.main([str(tiny_run), "--data", str(shapes), "--limit", "3", "--max-length", "9", *flags]) == 0
    assert "length penalty 2, repeats allowed, max length 9, ban “red” and “ring”" in capsys.readouterr().out
