"""The usual mistakes are named, and what is merely unusual passes."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from captioner import CaptionerError
from tests.own_decoders import Blunt, Growing, Mine, mine_but
from training.lab.trial import try_decoder


def trial(module):
    torch.manual_seed(0)
    return try_decoder(module, torch.Size([49, 32]), torch.device("cpu"))


def returning(change):
    """`Mine`, with its step's three results changed."""
    return mine_but(step=lambda self, *inputs: change(*Mine.step(self, *inputs)))


def with_part(make, **methods):
    def build(self, *sizes):
        Mine.__init__(self, *sizes)
        self.part = make()

    return mine_but(__init__=build, **methods)


class StateOnSelf(Mine):
    def start(self, cells):
        self.state = super().start(cells)
        return ()

    def step(self, cells, state, tokens):
        logits, attention, self.state = super().step(cells, self.state, tokens)
        return logits, attention, ()


class InPlace(Mine):
    def logits(self, hidden):
        hidden = hidden.tanh()
        hidden += 1
        return self.output(hidden)


class Masked(Mine):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(4))


MISTAKES = {
    "Give the class itself, Mine": Mine(4, 9),
    "inherits torch.nn.Module": object,
    r"needs a method step\(self, cells, state, tokens\)": mine_but(step=None),
    r"Mine\(feature_size, vocabulary_size\) failed with TypeError": mine_but(__init__=lambda self: None),
    r"(?s)Mine.step, given .* failed with RuntimeError.*attention \* cells": mine_but(
        context=lambda self, cells, attention: (attention * cells).sum(1)
    ),
    "must return three things": returning(lambda logits, attention, state: (logits, state)),
    r"logits of the wrong shape: \[3, 1, 101\]": returning(lambda logits, *rest: (logits[:, None], *rest)),
    r"logits of the wrong shape: \[101\]": returning(lambda logits, *rest: (logits.squeeze(), *rest)),
    r"attention of the wrong shape: \[3, 49, 1\]": returning(lambda a, attention, b: (a, attention[..., None], b)),
    r"start returned a state of the wrong shape: it holds \[1, 3, 24\]": mine_but(
        start=lambda self, cells: tuple(part[None] for part in Mine.start(self, cells))
    ),
    "it holds None": mine_but(start=lambda self, cells: None),
    "does not sum to 1": mine_but(attend=lambda self, *inputs: self.scores(*inputs).sigmoid()),
    "wrong axis: over the N captions": mine_but(attend=lambda self, *inputs: self.scores(*inputs).softmax(0)),
    "wrong axis: over an axis of size 1": mine_but(
        attend=lambda self, *inputs: self.scores(*inputs)[..., None].softmax(-1)[..., 0]
    ),
    "log-probabilities where logits": returning(lambda logits, *rest: (logits.log_softmax(1), *rest)),
    "returns probabilities where logits": returning(lambda logits, *rest: (logits.softmax(1), *rest)),
    "logits that hold inf or nan": returning(lambda logits, *rest: (logits.log(), *rest)),
    "two different answers": mine_but(logits=lambda self, hidden: self.output(F.dropout(hidden))),
    "keeps something on self": StateOnSelf,
    "other logits alone than in a batch": mine_but(logits=lambda self, hidden: self.output(hidden + hidden.mean(0))),
    "ignores the photo": mine_but(
        start=lambda self, cells: Mine.start(self, 0 * cells), context=lambda self, cells, attention: 0 * cells[:, 0]
    ),
    "ignores the words": mine_but(step=lambda self, cells, state, tokens: Mine.step(self, cells, state, 0 * tokens)),
    "nn.ModuleList": with_part(lambda: [nn.Linear(24, 24)], logits=lambda self, h: self.output(self.part[0](h))),
    "no gradient, and so would never learn: part.weight, part.bias": with_part(lambda: nn.Linear(2, 2)),
    "never learn: key.weight, key.bias, query": mine_but(context=lambda self, cells, attention: cells.mean(1)),
    "no gradient at all": returning(lambda logits, *rest: (logits.detach(), *rest)),
    r"in place of x \+= y": InPlace,
    "a lazy layer, part.weight": with_part(lambda: nn.LazyLinear(3)),
    "persistent=False": Masked,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(CaptionerError, match=message) as caught:
        trial(MISTAKES[message])
    assert caught.value._render_traceback_() == [f"{caught.type.__name__}: {caught.value}"]


@pytest.mark.parametrize(
    "module",
    [
        Mine,
        Blunt,
        Growing,
        with_part(lambda: nn.Linear(2, 2).requires_grad_(False)),
        with_part(lambda: nn.BatchNorm1d(32), start=lambda self, cells: Mine.start(self, self.part(cells.mT).mT)),
    ],
    ids=["plain", "blunt", "growing", "frozen layer", "batch norm"],
)
def test_a_sound_decoder_passes(module):
    _, reading = trial(module)
    assert reading.logits.shape == (3, 4, 101)
