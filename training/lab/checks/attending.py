"""Exercise 1: additive attention, on the weights of a model with soft attention."""

import dataclasses

import torch
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.decoders.soft_attention import SoftAttentionDecoder
from captioner.models.model import Model
from captioner.photo import Photo
from captioner.support.errors import OptionError
from training.lab.checks.answers import WrongAnswer, call, passed

_ROUNDING = 1e-4


@torch.no_grad()
def attention(layer_class: type[nn.Module], model: Model, photo: Photo) -> Caption:
    """The model's caption, with the maps that the student's layer makes."""
    if not isinstance(decoder := model.decoder, SoftAttentionDecoder) or decoder.config.normalise:
        raise OptionError(f"{model.about.name} has no plain additive attention. Use baseline.")
    caption = model.caption(features := model.encode(photo))
    assert caption.attention is not None
    tokens = [model.vocabulary.start, *model.vocabulary.read(caption.text)[1][:-1]]
    cells, hidden, prior = _inputs(decoder, model.connector.cells([features]), tokens)
    layer = _with_weights(layer_class, decoder)
    weights, context = _answer(layer, cells, hidden, prior)

    if not _close(weights.sum(1), torch.ones(len(weights))):
        raise WrongAnswer(
            "A caption's weights do not sum to 1 over its L cells. Is there a softmax, and on which axis?"
        )
    if _close(weights, weights[:1]):
        raise WrongAnswer(
            "Every word gets the same map, so `hidden` has no effect. A softmax ignores what is added to all cells "
            "alike. What in the formula keeps that from happening?"
        )
    if _close(weights, _answer(layer, cells, hidden, torch.zeros_like(prior))[0]):
        raise WrongAnswer("The weights are the same whatever `prior` is.")
    expected = torch.from_numpy(caption.attention).flatten(1)
    gap = float((weights - expected).abs().max())
    if not _close(weights, expected):
        raise WrongAnswer(
            f"The weights differ from the model's by up to {gap:.2g}. Go through the formula term by term."
        )
    if not _close(context, expected @ cells[0]):
        raise WrongAnswer("The weights are right, but the context is not. Each cell must count as much as its weight.")
    passed(f"your {len(weights)} maps are {model.about.name}'s own, to within {gap:.1g}.")
    return dataclasses.replace(caption, attention=weights.reshape(caption.attention.shape).numpy())


def _inputs(decoder: SoftAttentionDecoder, features: Tensor, tokens: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The cells, the hidden state and the prior from which the decoder attends, with a row for each word."""
    state, hiddens = decoder.start(features), []
    for token in tokens:
        hiddens.append(state.carry[0][0, 0])
        _, state = decoder.step(state, torch.tensor([[token]]))
    _, prior, cells = state.memory
    return cells.repeat(len(tokens), 1, 1), torch.stack(hiddens), prior.repeat(len(tokens), 1)


def _with_weights(layer_class: type[nn.Module], decoder: SoftAttentionDecoder) -> nn.Module:
    layer = call(layer_class, decoder.key.in_features, decoder.query.in_features, decoder.key.out_features)
    weights = {name: weight for name, weight in decoder.state_dict().items() if name.startswith(("key.", "query."))}
    try:
        layer.load_state_dict(weights | {"energy.weight": decoder.config.energy_scale * decoder.energy.weight})
    except RuntimeError as error:
        raise WrongAnswer("The model's weights do not fit your layers. Leave __init__ as it was given.") from error
    return layer


def _answer(layer: nn.Module, cells: Tensor, hidden: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    try:
        answer = call(layer, cells.clone(), hidden.clone(), prior.clone())
    except WrongAnswer as error:
        raise WrongAnswer(f"{error}\nHere N = {len(cells)}, L = {cells.shape[1]} and D = {cells.shape[2]}.") from error
    if not isinstance(answer, tuple) or len(answer) != 2 or not all(isinstance(part, Tensor) for part in answer):
        raise WrongAnswer("forward must return two tensors: the weights and the context.")
    count, places, width = cells.shape
    weights, context = answer
    if weights.shape != (count, places):
        raise WrongAnswer(f"The weights are {list(weights.shape)}. They must be [N, L], here {[count, places]}.")
    if context.shape != (count, width):
        raise WrongAnswer(f"The context is {list(context.shape)}. It must be [N, D], here {[count, width]}.")
    return weights, context


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=_ROUNDING, atol=_ROUNDING)
