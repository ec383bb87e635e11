"""Changing the log-probabilities before the search chooses: by a user's function, and by grounding."""

import dataclasses

import numpy as np
import pytest
import torch

import captioner
from captioner import OptionError, explain
from captioner.checkpoint.format import shipped_lexicon
from captioner.cli import command
from captioner.language.lexicon import Lexicon
from captioner.models import setup
from captioner.request import SearchOptions
from captioner.search.adjusted import AdjustedRules
from captioner.search.beam import beam_search
from captioner.search.grounding import Grounding
from captioner.search.predictor import Predictor
from captioner.search.spelling import SpellingRules
from tests import made_up
from tests.captioner.search.test_spelling import WORDS, Scripted
from training import eval_cli

PHOTO = made_up.shape_photo("red", "ring")
SHORT = {"max_length": 6}


@pytest.fixture(params=["ours", "hub"])
def model(request, tiny_model, tiny_captioner):
    return tiny_model if request.param == "ours" else tiny_captioner("idefics3")[1]


def test_the_search_follows_the_function_and_the_probabilities_stay_the_models_own(model):
    plain, shapes, [bus] = model.caption(PHOTO, **SHORT), [], model.vocabulary.read("a red")[1][-1:]

    def same(log_probs, tokens):
        shapes.append((log_probs.shape, tokens.shape))
        return log_probs

    def second_is_red(log_probs, tokens):
        log_probs[:, bus] += 100 * (tokens.shape[1] == 1)
        return log_probs

    assert model.caption(PHOTO, adjust=same, **SHORT).text == plain.text
    assert shapes[:2] == [((1, len(model.vocabulary)), (1, 0)), ((3, len(model.vocabulary)), (3, 1))]
    said = model.caption(PHOTO, adjust=second_is_red, **SHORT)
    np.testing.assert_allclose(model.score(PHOTO, said).probabilities, said.probabilities, rtol=1e-3)
    others = [
        *model.sample(PHOTO, 2, adjust=second_is_red, **SHORT),
        *model.caption_many([PHOTO] * 2, adjust=second_is_red, **SHORT),
    ]
    tree = explain.search_tree(model, PHOTO, adjust=second_is_red, **SHORT)
    for caption in (said, *others, tree.n_best[0].caption):
        assert (caption.tokens or model.vocabulary.read(caption.text)[1])[1] == bus


def test_a_predictor_puts_another_photo_in_the_models_place(model):
    other = made_up.shape_photo("blue", "square")
    predict = model.predictor(other)
    swapped = model.caption(PHOTO, adjust=lambda log_probs, tokens: predict(tokens), **SHORT)
    assert swapped.text == model.caption(other, **SHORT).text != model.caption(PHOTO, **SHORT).text
    tokens = torch.randint(4, 12, (2, 15), generator=torch.manual_seed(0))
    for rows in (tokens, tokens[:, :13].flip(0), tokens[:1, :2]):
        torch.testing.assert_close(predict(rows), model.predictor(other)(rows), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"adjust": 3}, "takes a function"),
        ({"adjust": lambda log_probs: log_probs}, "two arguments"),
        ({"adjust": lambda log_probs, tokens: log_probs > -3}, "it gave torch.bool"),
        ({"adjust": lambda log_probs, tokens: None}, "it gave NoneType"),
        ({"adjust": lambda log_probs, tokens: log_probs[0]}, r"here \[1, \d+\], and it gave the shape"),
        ({"adjust": lambda log_probs, tokens: log_probs * torch.nan}, "NaN"),
        ({"adjust": lambda log_probs, tokens: log_probs - torch.inf}, "No caption"),
        ({"grounding": -1}, "goes from 0 to 3"),
    ],
)
def test_a_faulty_function_is_named(tiny_model, options, cause):
    with pytest.raises(OptionError, match=cause):
        tiny_model.caption(PHOTO, **options)


def only_the_best(log_probs, tokens):
    return log_probs.masked_fill(log_probs < log_probs.amax(1, keepdim=True), -torch.inf)


@pytest.mark.parametrize("width", [1, 3])
def test_what_the_user_asks_for_wins_over_what_a_function_rules_out(model, width):
    options = {"adjust": only_the_best, "max_length": 8}
    begun = [
        model.caption(PHOTO, width, prefix="ring a blue", **options),
        *model.sample(PHOTO, 2, prefix="ring a blue", seed=0, **options),
    ]
    assert all(caption.text.startswith("ring a blue") for caption in begun)
    assert "square" in model.caption(PHOTO, width, require=["square"], **options).text.lower()


def test_a_ban_on_all_that_a_function_leaves_does_not_cut_the_text_short(tiny_model):
    plain = tiny_model.caption(PHOTO, 1, ban=["ring"])
    assert tiny_model.caption(PHOTO, 1, ban=["ring"], adjust=only_the_best).text == plain.text
    rules = AdjustedRules(SpellingRules(WORDS, None, (), ["cat"]), [[only_the_best]])
    path = beam_search(Scripted("A cat.", "A dog."), torch.zeros(1, 1, 1), SearchOptions(1), rules)[0]
    assert path.finished and WORDS.text(path.tokens).strip() == "A dog."


def doubting(doubted, margin=-9):
    """A lexicon whose fits are all 0."""
    names = ["cat", "catfish", "dog", "hot dog", "red bus", "bus", "mat", "fish", "ring", "square"]
    like = shipped_lexicon().names[0]
    entries = [
        dataclasses.replace(like, singular=name, plural=f"{name}s", doubt_below=-margin if name == doubted else -9)
        for name in names
    ]
    return Lexicon(entries, torch.zeros(len(names), 2), "", 1, 0)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    ("doubted", "sentences", "expected"),
    [
        ("cat", ["A cat.", "A dog."], "A dog."),
        ("cat", ["Cats", "Dogs"], "Dogs"),
        ("cat", ["A catfish.", "A dog."], "A catfish."),
        ("catfish", ["A catfish.", "A dog."], "A dog."),
        ("catfish", ["A cat.", "A dog."], "A cat."),
        ("red bus", ["The red bus.", "The dog."], "The dog."),
        ("red bus", ["The red fish.", "The dog."], "The red fish."),
        ("dog", ["A hot dog.", "A cat."], "A hot dog."),
    ],
)
def test_grounding_holds_back_whole_names_however_they_are_spelled(doubted, sentences, expected, width):
    decoder, cells = Scripted(*sentences), torch.zeros(1, 1, 1)
    grounding = Grounding(
        doubting(doubted), torch.ones(2), 1.0, WORDS, Predictor(decoder, cells, WORDS.start, len(WORDS))
    )
    rules = AdjustedRules(SpellingRules(WORDS, None, (), ()), [[grounding]])
    assert WORDS.text(beam_search(decoder, cells, SearchOptions(width), rules)[0].tokens).strip() == expected


@pytest.mark.parametrize(
    ("margin", "strength", "cost"),
    [(-5, 1, 4), (0, 1, 4), (0.75, 1, 3), (1.5, 1, 2), (1.5, 2, 4), (3, 1, 0), (7, 3, 0)],
)
def test_a_name_that_only_just_passes_the_judge_still_costs_something(margin, strength, cost):
    predict = Predictor(Scripted("A cat.", "A dog."), torch.zeros(1, 1, 1), WORDS.start, len(WORDS))
    *article, cat = WORDS.encode("A cat")
    before = torch.tensor([article])
    log_probs = predict(before)
    adjusted = Grounding(doubting("cat", margin), torch.ones(2), strength, WORDS, predict)(log_probs, before)
    assert float(log_probs[0, cat] - adjusted[0, cat]) == pytest.approx(cost)


def test_grounding_is_an_option_of_the_library_and_the_commands(
    tiny_run, tiny_model, shapes, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(setup, "shipped_lexicon", lambda: doubting("ring"))
    monkeypatch.setattr(setup, "siglip_vector", lambda *_: torch.ones(2))
    grounded = tiny_model.caption(PHOTO, grounding=3).text
    assert "ring" in tiny_model.caption(PHOTO, grounding=0).words and "ring" not in grounded
    PHOTO.save(file := tmp_path / "ring.png")
    assert command.main(["caption", str(file), "--model", str(tiny_run), "--grounding", "3"]) == 0
    assert grounded in capsys.readouterr().out
    scoring = [str(tiny_run), "--data", str(shapes), "--limit", "4", "--grounding", "1", "--json"]
    assert eval_cli.main(scoring) == 0 and '"grounding": 1.0' in capsys.readouterr().out
    assert eval_cli.main([*scoring, "--judge"]) == 1 and "so it cannot score them" in capsys.readouterr().err


def test_grounding_with_the_real_judge_drops_what_it_doubts():
    model = captioner.load("baseline")
    features = model.encode(made_up.CAT)
    [false] = model.vocabulary.read("giraffe")[1]

    def tempted(log_probs, tokens):
        log_probs[:, false] = log_probs.amax(1) + (0.5 if tokens.shape[1] == 1 else -50)
        return log_probs

    assert model.caption(features, 1, adjust=tempted).words[1] == "giraffe"
    assert "giraffe" not in model.caption(features, 1, adjust=tempted, grounding=1).words
