import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from captioner import OptionError
from captioner.language.metrics import repeats_a_phrase
from captioner.language.vocabulary import END, PAD, START, UNKNOWN
from captioner.request import SearchOptions
from captioner.search.beam import beam_search, follow_tokens
from tests import made_up

seeds = st.integers(0, 10_000)
widths = st.integers(1, 20)


def features(photos=1, seed=0):
    return torch.randn(photos, 4, 6, generator=torch.Generator().manual_seed(seed))


def biased(token, bias, **options):
    decoder = made_up.decoder(**options)
    decoder.word_bias.data[token] = bias
    return decoder


@given(seeds, st.sampled_from([0.0, 1.0]))
def test_width_one_is_greedy(seed, penalty):
    decoder, photo = made_up.decoder(seed=seed), features(seed=seed)
    state, tokens = decoder.start(photo), [START]
    while tokens[-1] != END and len(tokens) <= 8:
        step, state = decoder.step(state, torch.tensor([[tokens[-1]]]))
        allowed = range(4, 9) if len(tokens) == 1 else [END, *range(4, 9)]
        tokens.append(max(allowed, key=lambda token: step.log_probs[0, 0, token].item()))
    [found] = beam_search(decoder, photo, SearchOptions(1, penalty, block_repeats=False, max_length=8))
    assert found.tokens == tokens[1:]


@given(seeds, st.sampled_from([0.0, 0.7, 2.0]), st.booleans())
def test_a_wide_beam_is_exhaustive(seed, penalty, guard):
    # Both toys have at most 20 candidates at any step, so the beam drops none.
    ids, longest = (4, 5, 6) if guard else (4, 5), 3
    decoder, photo = made_up.decoder(words=len(ids), seed=seed), features(seed=seed)
    sentences = [[*words, END] for n in range(1, longest) for words in itertools.product(ids, repeat=n)]
    allowed = [tokens for tokens in sentences if not (guard and repeats_a_phrase(tokens))]
    best = max(
        allowed, key=lambda tokens: follow_tokens(decoder, photo[0], tokens).log_probs.sum() / len(tokens) ** penalty
    )
    [found] = beam_search(decoder, photo, SearchOptions(20, penalty, guard, longest))
    assert found.tokens == best


@given(seeds, widths)
def test_attention_gates_and_probabilities_are_the_winning_beams(seed, width):
    decoder, photo = made_up.decoder(seed=seed), features(seed=seed)
    [found] = beam_search(decoder, photo, SearchOptions(width, length_penalty=1.5, max_length=8))
    replayed = follow_tokens(decoder, photo[0], found.tokens)
    for field in ("log_probs", "attention", "gates"):
        torch.testing.assert_close(getattr(found, field), getattr(replayed, field), atol=1e-4, rtol=1e-4)


@given(seeds, widths)
def test_a_batch_gives_each_photo_what_it_gets_alone(seed, width):
    decoder, photos, options = made_up.decoder(seed=seed), features(4, seed), SearchOptions(width, max_length=7)
    together = [found.tokens for found in beam_search(decoder, photos, options)]
    assert together == [beam_search(decoder, photo[None], options)[0].tokens for photo in photos]


@pytest.mark.parametrize("token", [UNKNOWN, PAD, START])
@pytest.mark.parametrize("width", [1, 20])
def test_special_tokens_are_never_emitted(token, width):
    for found in beam_search(biased(token, 50), features(3), SearchOptions(width)):
        assert token not in found.tokens


def test_a_caption_is_never_empty():
    [found] = beam_search(biased(END, 50), features(), SearchOptions())
    assert len(found.tokens) == 2 and found.finished


def test_without_a_finished_beam_the_best_unfinished_one_returns():
    decoder, photo = biased(END, -1000, words=3), features()
    [found] = beam_search(decoder, photo, SearchOptions(3, block_repeats=False, max_length=2))
    paths = map(list, itertools.product((4, 5, 6), repeat=2))
    assert not found.finished
    assert found.tokens == max(paths, key=lambda tokens: follow_tokens(decoder, photo[0], tokens).log_probs.sum())


@pytest.mark.parametrize("guard", [True, False])
def test_the_guard_stops_a_model_that_stutters(guard):
    [found] = beam_search(biased(4, 30), features(), SearchOptions(block_repeats=guard))
    assert repeats_a_phrase(found.tokens) != guard


@pytest.mark.parametrize("width", [0, 21, -1, 2.5, "3", True])
def test_a_bad_width_is_named(width):
    with pytest.raises(OptionError, match="beam width must be a whole number from 1 to 20"):
        SearchOptions(width)


@pytest.mark.parametrize("penalty", [float("nan"), 1e9, "1"])
def test_a_bad_length_penalty_is_named(penalty):
    with pytest.raises(OptionError, match="length penalty"):
        SearchOptions(length_penalty=penalty)
