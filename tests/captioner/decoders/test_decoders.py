import dataclasses
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from captioner.decoders import ARCHITECTURES, build_decoder
from captioner.decoders.base import Hints
from captioner.decoders.nic import NicConfig
from captioner.language.lexicon import TRAITS
from captioner.language.vocabulary import END, START, Vocabulary
from captioner.request import SearchOptions
from captioner.search.beam import beam_search, follow_tokens
from tests import made_up
from training.data import Example
from training.losses.batches import caption_batch
from training.losses.cross_entropy import doubly_stochastic_loss, word_loss

VOCABULARY = Vocabulary(list("abcde"))
CAPTIONS = [("a b", "c d e a b c", "e"), ("d",), ("b a zebra d", "a a c")]
VARIANTS = {
    "paper": {},
    "report": {"gate": "vector", "output": "linear"},
    "starter": {
        "gate": "vector",
        "projection": 5,
        "tie_embedding": True,
        "feature_dropout": 0.2,
        "magnitude_prior": 1,
        "normalise": True,
    },
}


SIZES = {"embedding": 8, "hidden": 8, "attention": 4, "width": 8, "heads": 2, "inner": 8}
SIZES |= {"memory_slots": 3, "lsa_groups": 2}
OTHERS = {  # A new architecture joins by itself.
    name: kind.config_type(**{key: size for key, size in SIZES.items() if hasattr(kind.config_type, key)})
    for name, kind in ARCHITECTURES.items()
}
OTHERS["nic-starter"] = NicConfig(8, 6, normalise=True, tie_embedding=True, normalise_words=True)
OTHERS["tied"] = dataclasses.replace(OTHERS["transformer"], tie_embedding=True)
only_soft = pytest.mark.parametrize("decoder", VARIANTS, indirect=True)


@pytest.fixture(params=[*VARIANTS, *OTHERS])
def decoder(request):
    if request.param in VARIANTS:
        return made_up.decoder(**VARIANTS[request.param])
    torch.manual_seed(0)
    return made_up.randomised(build_decoder(OTHERS[request.param], 6, len(VOCABULARY)))


def with_hints(decoder):
    """With the photos' whole vectors, and a name for each caption."""
    return decoder.given(Hints(torch.rand(3, 6), torch.rand(6, 1, 6 + TRAITS)))


@pytest.fixture
def features():
    return torch.rand(3, 4, 6, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def batch():
    return caption_batch([Example(0, Path(), captions) for captions in CAPTIONS], VOCABULARY, 24)


def stepwise(decoder, features, batch):
    rows = zip(batch.tokens, batch.lengths, batch.photos, strict=True)
    return [follow_tokens(decoder, features[photo], tokens[1 : length + 1].tolist()) for tokens, length, photo in rows]


def test_stepwise_equals_teacher_forced(decoder, features, batch):
    predictions = decoder(features, batch)
    log_probs = -F.cross_entropy(predictions.logits, predictions.targets, reduction="none")
    for index, path in enumerate(stepwise(decoder, features, batch)):
        rows = predictions.captions == index
        assert predictions.targets[rows].tolist() == path.tokens
        torch.testing.assert_close(log_probs[rows], path.log_probs, rtol=1e-4, atol=1e-4)
        if decoder.architecture == "soft-attention":
            torch.testing.assert_close(predictions.attention[rows], path.attention)


def test_beams_keep_their_own_past(decoder, features):
    for photo, found in enumerate(beam_search(decoder, features, SearchOptions(4, 2.0, max_length=7))):
        alone = follow_tokens(decoder, features[photo], found.tokens)
        torch.testing.assert_close(found.log_probs, alone.log_probs, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(found.attention, alone.attention, rtol=1e-4, atol=1e-4)
        assert found.attention is None or torch.allclose(found.attention.sum(1), torch.tensor(1.0))


def test_it_trains_in_bf16(decoder, features, batch):
    with torch.autocast("cpu", torch.bfloat16):
        predictions = with_hints(decoder.train())(features, batch)
    word_loss(predictions, 0.1).backward()
    assert all(parameter.grad.isfinite().all() for parameter in decoder.parameters())


def test_a_step_follows_the_papers_equations(features):
    d, a = made_up.decoder(), features[0]
    h, c = d.initial_hidden(a.mean(0)).tanh(), d.initial_cell(a.mean(0)).tanh()
    alpha = d.energy((d.key(a) + d.query(h)).tanh())[:, 0].softmax(0)
    beta = d.gate(h).sigmoid()
    z, y = beta * (alpha @ a), d.embedding.weight[START]
    h, _ = d.lstm(torch.cat([y, z]), (h, c))
    logits = d.word_weight @ (y + d.deep_output(torch.cat([h, z]))).tanh() + d.word_bias

    step, _ = d.step(d.start(a[None]), torch.tensor([[START]]))
    assert beta.shape == (1,)
    torch.testing.assert_close(step.gate[0], beta)
    torch.testing.assert_close(step.attention[0, 0], alpha)
    torch.testing.assert_close(step.log_probs[0, 0], logits.log_softmax(0))


@only_soft
def test_finished_captions_are_really_skipped(decoder, features, batch):
    rows = []
    decoder.lstm.register_forward_hook(lambda module, inputs, output: rows.append(len(inputs[0])))
    decoder(features, batch)
    assert rows == [6, 6, 4, 3, 2, 1, 1]


@only_soft
def test_padding_counts_in_neither_loss(decoder, features, batch):
    paths = stepwise(decoder, features, batch)
    predictions = decoder(features, dataclasses.replace(batch, tokens=F.pad(batch.tokens, (0, 9))))
    torch.testing.assert_close(word_loss(predictions, 0), -torch.cat([path.log_probs for path in paths]).mean())
    coverage = torch.stack([path.attention.sum(0) for path in paths])
    torch.testing.assert_close(doubly_stochastic_loss(predictions, len(paths)), ((1 - coverage) ** 2).mean())


def test_label_smoothing_is_the_reports(decoder, features, batch):
    predictions = decoder(features, batch)
    expected = 0.9 * word_loss(predictions, 0) - 0.1 * predictions.logits.log_softmax(-1).mean()
    torch.testing.assert_close(word_loss(predictions, 0.1), expected)


def test_every_parameter_gets_a_gradient(decoder, features, batch):
    word_loss(with_hints(decoder.train())(features, batch), 0.1).backward()
    assert [name for name, parameter in decoder.named_parameters() if not parameter.grad.any()] == []


def test_a_shortened_caption_teaches_no_early_end():
    batch = caption_batch([Example(0, Path(), ("a b c d e", "a b"))], VOCABULARY, 3)
    assert batch.tokens.tolist() == [[START, 4, 5, 6], [START, 4, 5, END]]
