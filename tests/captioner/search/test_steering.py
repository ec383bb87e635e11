"""Constraints, sampling and ensembles."""

import collections
import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import captioner
from captioner import ModelError, OptionError
from captioner.language.vocabulary import END, START
from captioner.request import SearchOptions
from captioner.search.beam import beam_paths, beam_search, follow_tokens
from captioner.search.constraints import Constraints
from captioner.search.sampling import SamplingOptions, sample_paths
from tests import made_up
from training import eval_cli

PHOTO = made_up.shape_photo("red", "ring")
phrases = st.lists(st.integers(4, 5), min_size=1, max_size=3).map(tuple)


def features(seed, photos=1):
    return torch.randn(photos, 4, 6, generator=torch.Generator().manual_seed(seed))


def has(tokens, phrase):
    return any(tuple(tokens[at : at + len(phrase)]) == phrase for at in range(len(tokens)))


def obeys(tokens, rules):
    begins = tuple(tokens[: len(rules.prefix)]) == rules.prefix
    return begins and all(has(tokens, p) for p in rules.required) and not any(has(tokens, p) for p in rules.banned)


@given(st.integers(0, 999), st.lists(phrases, max_size=2), st.lists(phrases, max_size=1), st.sampled_from([(), (4,)]))
def test_a_wide_constrained_beam_is_exhaustive(seed, required, banned, prefix):
    rules = Constraints(prefix, tuple(required), tuple(phrase for phrase in banned if phrase != prefix))
    decoder, photo, options = made_up.decoder(words=2, seed=seed), features(seed), SearchOptions(20, 0, False, 4)
    sentences = [[*words, END] for length in (1, 2, 3) for words in itertools.product((4, 5), repeat=length)]
    if allowed := [tokens for tokens in sentences if obeys(tokens, rules)]:
        best = max(allowed, key=lambda tokens: follow_tokens(decoder, photo[0], tokens).log_probs.sum())
        assert beam_search(decoder, photo, options, rules)[0].tokens == best
    else:
        try:
            [found] = beam_search(decoder, photo, options, rules)
        except OptionError as error:
            assert "No caption" in str(error)
        else:  # The fourth token may be a word too, if the caption is marked as cut off.
            assert obeys(found.tokens, rules) and END not in found.tokens


@given(
    st.integers(0, 999),
    st.integers(1, 4),
    st.lists(st.lists(st.integers(4, 9), min_size=1, max_size=2).map(tuple), max_size=3),
)
def test_even_a_narrow_beam_meets_the_constraints_and_reports_the_models_own_figures(seed, width, required):
    decoder, photos, rules = (
        made_up.decoder(words=8, seed=seed),
        features(seed, 2),
        Constraints((10, 10), tuple(required), ((11,),)),
    )
    for photo, found in enumerate(beam_search(decoder, photos, SearchOptions(width, max_length=14), rules)):
        assert obeys(found.tokens, rules)
        torch.testing.assert_close(
            found.attention, follow_tokens(decoder, photos[photo], found.tokens).attention, atol=1e-4, rtol=0
        )


def test_the_beam_gives_its_captions_best_first():
    decoder, photo = made_up.decoder(), features(0)
    [captions] = beam_paths(decoder, photo, SearchOptions(5), Constraints()).tokens()
    totals = [follow_tokens(decoder, photo[0], tokens).log_probs.sum() for tokens in captions if tokens[-1] == END]
    assert len(set(map(tuple, captions))) == 5 and totals == sorted(totals, reverse=True)


def test_the_library_steers_by_words(tiny_model):
    assert tiny_model.caption(PHOTO, prefix="A blue").words[:2] == ["a", "blue"]
    assert "paper" in tiny_model.caption(PHOTO, require=["paper"]).words
    assert "red" not in tiny_model.caption(PHOTO, ban="Red").words
    assert tiny_model.caption(PHOTO, prefix="", require=[], ban=[""]).text == tiny_model.caption(PHOTO).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": ["sqare"]}, "“sqare”.*knows: square"),
        ({"prefix": "a bleu"}, "“bleu”.*blue"),
        ({"ban": ["redd"]}, "“redd”.*red"),
        ({"require": ["a", "red", "ring", "on"]}, "At most 3"),
        ({"require": ["red ring"], "ban": ["ring"]}, "both asked for and banned"),
        ({"require": [3]}, "takes text"),
        ({"require": ["red ring", "blue"], "max_length": 2}, "No caption of up to 2"),
        ({"prefix": "a red ring", "max_length": 3}, "beginning has 3 words"),
    ],
)
def test_a_bad_constraint_is_named(tiny_model, options, message):
    with pytest.raises(OptionError, match=message):
        tiny_model.caption(PHOTO, **options)


def test_the_detectors_objects_can_be_required():
    model, photo = captioner.load("enhanced"), made_up.CAT.with_name("coffee.jpg")
    objects = model.objects(photo)
    assert {"cup", "spoon"} <= set(objects)
    assert all(name in model.caption(photo, require=objects).text for name in objects)


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 1), (2, 0.6)])
def test_samples_follow_the_tempered_nucleus(temperature, top_p):
    decoder, photo = made_up.decoder(), features(0)
    chances = (
        decoder.step(decoder.start(photo), torch.tensor([[START]]))[0].log_probs[0, 0, 4:] / temperature
    ).softmax(0)
    chances = chances * torch.tensor([chances[chances > chance].sum() < top_p for chance in chances])
    options = SearchOptions(max_length=1), SamplingOptions(temperature, top_p), Constraints(), torch.manual_seed(0)
    counts = collections.Counter(tokens[0] for tokens in sample_paths(decoder, photo, 4000, *options).tokens()[0])
    assert [counts[token] / 4000 for token in range(4, 9)] == pytest.approx(
        (chances / chances.sum()).tolist(), abs=0.025
    )


def test_a_seed_repeats_the_samples(tiny_model):
    def texts(seed):
        return [result.text for result in tiny_model.sample(PHOTO, 8, temperature=2, seed=seed, ban="white")]

    assert texts(1) == texts(1) != texts(2) and "white" not in " ".join(texts(1))
    [cold] = tiny_model.sample(PHOTO, temperature=1e-4)
    assert (cold.text, cold.log_prob) == (
        tiny_model.caption(PHOTO, 1).text,
        pytest.approx(tiny_model.score(PHOTO, cold.text).log_prob, abs=1e-4),
    )


@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_p": 1.5}, {"count": 0}, {"seed": "x"}])
def test_a_bad_sampling_option_is_named(tiny_model, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        tiny_model.sample(PHOTO, **options)


def test_an_ensemble_of_one_model_twice_is_that_model(tiny_run, tiny_model):
    twice, once = captioner.load(f"{tiny_run}+{tiny_run}").caption(PHOTO), tiny_model.caption(PHOTO)
    assert twice.text == once.text and np.allclose(twice.attention, once.attention)


def test_an_ensemble_averages_across_architectures_and_encoders(
    tiny_runs, tiny_run, shapes, tiny_encoder, tmp_path, capsys
):
    assert made_up.train(shapes, tmp_path, tiny_encoder, "--epochs", "1", "--set", "stride=16") == 0
    sources = [tiny_runs("nic"), tiny_runs("m2"), tmp_path, tiny_run]
    ensemble, members = captioner.load(sources), [captioner.load(source) for source in sources]

    def first_word(model):
        return model.decoder.step(
            model.decoder.start(model.connector.cells([model.encode(PHOTO)])), torch.tensor([[START]])
        )[0]

    steps, together = list(map(first_word, members)), first_word(ensemble)
    torch.testing.assert_close(
        together.log_probs, torch.stack([step.log_probs for step in steps]).mean(0).log_softmax(-1)
    )
    torch.testing.assert_close(together.attention, (steps[1].attention + steps[3].attention) / 2)
    assert ensemble.caption(PHOTO).attention.shape[1:] == (7, 7) and ensemble.about.scores == {}
    assert eval_cli.main(["+".join(map(str, sources)), "--data", str(shapes), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["bleu_1"] > 70


def test_an_ensemble_needs_one_vocabulary(tiny_run):
    with pytest.raises(ModelError, match="different vocabularies"):
        captioner.load([tiny_run, "enhanced"])


def test_every_painted_patch_counts_however_small_beside_another(tiny_model):
    mask = np.zeros((56, 56))
    mask[:8] = mask[38:42, 38:42] = 1  # A strip over the first row of cells, and a dab where four cells meet.
    expected = np.zeros((7, 7), bool)
    expected[0] = expected[4:6, 4:6] = True
    assert (tiny_model.cells_under(PHOTO, mask).numpy() == expected).all()
    assert ((tiny_model.caption(PHOTO, focus=mask).attention[0] > 0) == expected).all()


@given(st.integers(0, 99))
def test_one_of_some_tokens_is_said_exactly_once(seed):
    options = SearchOptions(3, 3.0, False, 8)
    [found] = beam_search(made_up.decoder(words=3, seed=seed), features(seed), options, Constraints(one_of=(4, 5)))
    assert sum(token in (4, 5) for token in found.tokens) == 1
