"""Exercise 4: a decoder with attention, before and after its training."""

import math

import torch
from torch import nn

from captioner.decoders.custom import CustomDecoder
from captioner.models.model import Model
from training.lab.checks.answers import WrongAnswer, passed
from training.lab.trial import read, try_decoder

_CELLS = torch.Size([49, 512])  # as the lab's encoder gives them
_LEAST_CIDER = 30


def decoder(module: type[nn.Module]) -> None:
    """Beyond the trial that every decoder gets, this one must attend, and must remember."""
    tried, reading = try_decoder(module, _CELLS, torch.device("cpu"))
    if reading.attention is None:
        raise WrongAnswer("step returns None for its attention, so the app would have no map to show.")
    tokens = reading.tokens.clone()
    tokens[:, 1] = tokens[:, 1].roll(1)
    if torch.equal(read(tried, reading.cells, tokens).logits[:, -1], reading.logits[:, -1]):
        raise WrongAnswer("The decoder forgets every word but the last. Which state does step return?")
    if torch.allclose(reading.attention[:, 1], reading.attention[:, -1], rtol=1e-5, atol=0):
        raise WrongAnswer("The attention is the same for every word. What should tell it where to look next?")
    passed(f"{module.__name__} attends, remembers and can learn.")


def trained(model: Model) -> None:
    guessing = math.log(own_decoder(model).vocabulary_size)
    if (loss := model.about.history[-1]["loss"]) > 0.9 * guessing:
        raise WrongAnswer(
            f"It has learned next to nothing: its loss is {loss:.2f}, and blind guessing gives {guessing:.2f}. Did you "
            "change the learning rate, or the number of photos?"
        )
    if "val" not in model.about.scores:
        raise WrongAnswer("The model has no score on the val photos. Its training's log says why.")
    if (cider := model.about.scores["val"].metrics["cider"]) < _LEAST_CIDER:
        raise WrongAnswer(
            f"Its val CIDEr is {cider:.1f}, and it needs {_LEAST_CIDER}. If the loss was still falling, train for "
            "longer. If all photos get much the same caption, the context has too little say in the logits."
        )
    passed(f"{model.about.name} has a val CIDEr of {cider:.1f}.")


def own_decoder(model: object) -> CustomDecoder:
    if not isinstance(model, Model) or not isinstance(model.decoder, CustomDecoder):
        raise WrongAnswer(f"This needs a model that lab.train returned, and got {model!r:.80}.")
    return model.decoder
