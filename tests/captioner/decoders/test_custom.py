"""A plain module behind the decoder's contract."""

import collections

import pytest
import torch

from captioner import ModelError
from captioner.decoders.custom import CustomDecoder
from captioner.request import SearchOptions
from captioner.search.beam import beam_search, follow_tokens
from tests.own_decoders import Blunt, Growing, Mine, mine_but
from training.losses.batches import token_batch

Pair = collections.namedtuple("Pair", "hidden memory")


class Named(Mine):
    def start(self, cells):
        return Pair(*super().start(cells))

    def step(self, cells, state, tokens):
        logits, attention, state = super().step(cells, (state.hidden, state.memory), tokens)
        return logits, attention, Pair(*state)


@pytest.fixture(params=[Mine, Blunt, Growing, Named])
def decoder(request):
    torch.manual_seed(0)
    decoder = CustomDecoder(request.param, 6, 12).eval()
    for weight in decoder.parameters():
        torch.nn.init.normal_(weight, std=0.7)
    return decoder


@torch.no_grad()
def by_hand(module, cells, tokens):
    """Each token's log-probability, from the module alone on one photo."""
    state, log_probs = module.start(cells[None]), []
    for last, token in zip([1, *tokens], tokens, strict=False):
        logits, _, state = module.step(cells[None], state, torch.tensor([last]))
        log_probs.append(logits.log_softmax(1)[0, token])
    return torch.stack(log_probs)


def test_each_beam_of_each_photo_keeps_its_own_state(decoder):
    cells = torch.randn(3, 5, 6)
    for photo, path in zip(cells, beam_search(decoder, cells, SearchOptions(4, 1.0, max_length=7)), strict=True):
        torch.testing.assert_close(path.log_probs, by_hand(decoder.module, photo, path.tokens), atol=1e-4, rtol=0)


def test_training_predicts_what_the_steps_do(decoder):
    cells, captions = torch.randn(2, 5, 6), [[[4, 2], [5, 6, 7, 2]], [[8, 9, 2]]]
    predictions = decoder(cells, token_batch(captions))
    log_probs = predictions.logits.log_softmax(1).gather(1, predictions.targets[:, None])[:, 0]
    for number, (photo, tokens) in enumerate([(0, [4, 2]), (0, [5, 6, 7, 2]), (1, [8, 9, 2])]):
        path, rows = follow_tokens(decoder, cells[photo], tokens), predictions.captions == number
        torch.testing.assert_close(log_probs[rows], by_hand(decoder.module, cells[photo], tokens), atol=1e-4, rtol=0)
        torch.testing.assert_close(None if path.attention is None else predictions.attention[rows], path.attention)


def test_a_failure_in_a_search_names_the_users_line():
    fixed = mine_but(context=lambda self, cells, attention: (attention.view(-1, 5, 1) * cells).sum(1))
    decoder = CustomDecoder(fixed, 6, 12).eval().within(torch.tensor([True, True, False, False, False]))
    with pytest.raises(ModelError, match=r"(?s)Mine.step, given cells \[1, 2, 6\].*attention.view\(-1, 5, 1\)"):
        beam_search(decoder, torch.randn(1, 5, 6), SearchOptions())
