"""Train a user's own decoder, with the one loop."""

import itertools
import logging
import os
from pathlib import Path
from typing import Any

from torch import nn

from captioner.decoders.custom import check_class
from captioner.models.loading import load
from captioner.models.model import Model
from captioner.support.errors import CaptionerError, OptionError
from training.data import Source, open_data
from training.disk import locked
from training.lab.progress import caption_table, printed_log
from training.lab.trial import try_decoder
from training.loop import launch
from training.loop.initial_model import starting_encoder
from training.loop.run_folder import holds_progress
from training.processes import start_accelerator
from training.recipes.named import custom_recipe

log = logging.getLogger(__name__)


def train(
    decoder: type[nn.Module],
    data: Source,
    out: str | os.PathLike[str],
    *,
    limit: int | None = 2000,
    epochs: int = 5,
    **settings: Any,
) -> Model:
    """Try the class on a tiny batch, train it on up to `limit` photos, and return the model that is saved in `out`.

    Every call begins with new weights, and moves an earlier run in `out` aside. `settings` are fields of `Recipe`.
    """
    check_class(decoder)
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise OptionError(f"The limit is a number of photos, or None for all, and not {limit!r}.", option="limit")
    recipe, folder = custom_recipe(decoder.__name__, settings | {"epochs": epochs}), Path(out).expanduser()
    device = start_accelerator().device
    with printed_log():
        encoder = starting_encoder(recipe, None, device)
        try_decoder(decoder, encoder.blank.cells.flatten(0, 1).shape, device)
        watch = caption_table(open_data(data), encoder)
        if holds_progress(folder):
            log.info("Training anew. The earlier run in “%s” is now in “%s”.", folder, _move_aside(folder))
        launch.train(recipe, data, folder, limit=limit, watch=watch, module=decoder)
    return load(folder, decoder=decoder, device=device)


def _move_aside(folder: Path) -> Path:
    """From runs/mine to runs/mine-1, or the next number that is free."""
    with locked(folder):  # It refuses a run that is still going.
        source = folder.resolve()
    places = (source.with_name(f"{source.name}-{number}") for number in itertools.count(1))
    try:
        return source.rename(next(place for place in places if not os.path.lexists(place)))
    except OSError as error:
        raise CaptionerError(
            f"“{folder}” holds an earlier run, which cannot be moved aside ({error.strerror}). Choose another folder."
        ) from error
