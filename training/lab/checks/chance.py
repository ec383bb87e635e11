"""Exercise 5: an experiment that changes one thing, and the interval of its result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captioner.models.model import Model
from training.lab.checks.answers import WrongAnswer, call, passed
from training.lab.checks.decoding import own_decoder
from training.recipes.named import flatten

_PHOTOS = 400
_WIDTH, _SLACK = 2 * 1.96, 0.4  # in standard errors. The slack is over four times what 2,000 draws leave to chance.
_FOLLOWERS = "name", "description", "decoder.name", "published_encoder"  # They change with the class or the encoder.


def one_change(model: Model, variant: Model) -> None:
    first, second = _conditions(model), _conditions(variant)
    changes = [name for name in first if first[name] != second[name]]
    if not changes:
        raise WrongAnswer("The two runs do not differ. If you changed the class, give the new one a name of its own.")
    if len(changes) > 1:
        raise WrongAnswer(f"The runs differ in {' and '.join(changes)}, so a result could be due to any of those.")
    passed(f"the runs differ only in {changes[0]}.")


def _conditions(model: Model) -> dict[str, object]:
    decoder, config = own_decoder(model), model.checkpoint.config
    shapes = {
        name: ["V" if size == decoder.vocabulary_size else size for size in weight.shape]
        for name, weight in decoder.state_dict().items()
    }
    settings = {name: value for name, value in flatten(config.recipe).items() if name not in _FOLLOWERS}
    return {"the class": (config.name, shapes), "the photos": (config.data.name, config.data.photos)} | settings


def interval(bootstrap: Callable[[NDArray[np.float64]], Any]) -> None:
    """On so many photos, the bootstrap agrees with the normal approximation."""
    differences = np.random.default_rng(0).normal(7, 50, _PHOTOS)
    mean, error = differences.mean(), differences.std() / np.sqrt(_PHOTOS)
    answer = call(bootstrap, differences)
    try:
        low, high = map(float, answer)
    except (TypeError, ValueError) as fault:
        raise WrongAnswer(f"It must return two numbers, the low end and the high, and not {answer!r:.80}.") from fault
    if fault_found := _fault((low - mean) / error, (high - mean) / error):
        shown = f"For {_PHOTOS} made-up differences with a mean of {mean:.1f}, you return {low:.1f} to {high:.1f}."
        raise WrongAnswer(f"{shown} {fault_found}")
    passed("your interval agrees with ours.")


def _fault(low: float, high: float) -> str | None:
    """The ends are in standard errors from the mean."""
    width = high - low
    if abs(width) < _SLACK:
        return "Every draw seems to have the same mean. Can a photo be drawn twice?"
    if width > 3 * _WIDTH:
        return "That is how widely single photos vary. The interval is about their mean."
    if not abs(low + high) / 2 < _SLACK or width < 0:
        return "It should lie around that mean, with the low end first."
    if abs(width - _WIDTH) > _SLACK:
        return (
            f"That is too {'wide' if width > _WIDTH else 'narrow'}. How many photos has each draw, and what share of "
            "the means lies beyond each end?"
        )
    return None
