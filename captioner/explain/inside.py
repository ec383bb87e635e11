"""What else a decoder weighed at each word, and what its layers did."""

import dataclasses
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captioner.caption import Caption
from captioner.decoders.probe import Recorded, recording
from captioner.encoders import Features
from captioner.explain.passage import Passage
from captioner.explain.rivals import rivals, written
from captioner.models.connector import Grid
from captioner.models.model import Model
from captioner.models.setup import Setup
from captioner.photo import Photo
from captioner.support.errors import OptionError

Array = NDArray[np.float32]


@dataclasses.dataclass(frozen=True, eq=False)
class Inside:
    """A field is None for a model that lacks that part. Maps lie over the photo as `Caption.attention` does."""

    caption: Caption
    # For each word and then for the end: the likeliest words there with their probabilities, the likeliest first.
    rivals: list[list[tuple[str, float]]] = dataclasses.field(repr=False)
    heads: Array | None = dataclasses.field(default=None, repr=False)  # [words, layers, heads, rows, columns]
    # [words, decoder layers, encoder layers]: M²'s gates, each a mean over its channels
    mesh_gates: Array | None = dataclasses.field(default=None, repr=False)
    # [encoder layers, rows, columns]: the share of each cell's attention that goes to M²'s memory slots
    memory_share: Array | None = dataclasses.field(default=None, repr=False)
    # [encoder layers, rows, columns]: how much LSTNet's LSA strengthens each cell, from 0 to 1
    locality: Array | None = dataclasses.field(default=None, repr=False)
    # [words, layers, heads]: how much of its attention each head gives the photo. The rest goes to the text.
    head_shares: Array | None = dataclasses.field(default=None, repr=False)
    # [words, width]: what the decoder read of the photo. In a Transformer, the shown layer's heads side by side.
    contexts: Array | None = dataclasses.field(default=None, repr=False)
    # Each word of the caption with its probability, measured as its rivals are: without the punctuation behind it.
    written: list[tuple[str, float]] = dataclasses.field(default_factory=list, repr=False)


def look_inside(
    model: Model,
    photo: Photo | Features,
    caption: Caption | str | None = None,
    *,
    window: range | None = None,
    **options: Any,
) -> Inside:
    """Of the given caption, or else of the model's own under these options. Under a mask, only the rivals are given.

    With a `window`, the fields that go by word have only those words.
    """
    features = model.encode(photo)
    if isinstance(caption, Caption) and options:
        raise OptionError("A Caption is explained under the options that it was written with, and takes no others.")
    if caption is None:
        caption = model.caption(features, **options)
    setup = Setup.to_read(model, features, caption, None if isinstance(caption, Caption) else model.check(**options))
    passage, parts = Passage.of(setup, caption, window), dict[str, Array]()
    with recording() as recorded:
        path = setup.follow(passage.all_tokens[: len(passage.tokens) + 1], passage.first)
    if recorded["heads"] and model.decoder.heads and not setup.request.is_painted:
        parts |= _layers(setup.grid, recorded, model.decoder.looks(passage.spelling))
    if recorded["context"] and "context" not in model.about.lacks and not setup.request.is_painted:
        steps = torch.stack([context.flatten() for context in recorded["context"]]).float().cpu()
        # Show and Tell has one for all.
        parts["contexts"] = steps.expand(len(path.tokens), -1)[: len(passage.words)].numpy()
    # Another model's caption has the numbers of the model that wrote it.
    own_tokens = tuple(passage.all_tokens[:-1]) if setup.vocabulary.in_parts else ()
    if not isinstance(caption, Caption) or (caption.model, caption.tokens) != (model.about.name, own_tokens):
        caption = setup.scored(caption)
    said = written(setup, passage, path)
    return Inside(caption, rivals(setup, passage, path, said), written=said, **parts)


def _layers(grid: Grid, recorded: Recorded, looks: Tensor) -> dict[str, Array]:
    def by_word(name: str) -> Tensor:
        """[words, decoder layers, levels, ...]"""
        return torch.tensordot(looks, torch.stack(recorded[name])[:, :, 0].cpu().unflatten(0, (looks.shape[1], -1)), 1)

    def by_cell(values: Tensor) -> Array:
        """For regions, the mean of those that cover each cell."""
        cover = grid.maps(torch.ones(values.shape[-1]))
        return (grid.maps(values.cpu()) / cover.clamp_min(1e-9)).numpy()

    heads = by_word("heads").mean(2)[..., 0, :]
    shares = heads.sum(-1)
    views = {"heads": grid.maps(heads / shares[..., None].clamp_min(1e-30)).numpy()}
    views["head_shares"] = shares.numpy()
    if recorded["mesh"]:
        views["mesh_gates"] = by_word("mesh").mean((-2, -1)).numpy()
    if recorded["memory"]:
        views["memory_share"] = by_cell(torch.cat(recorded["memory"]).sum(-1).mean(1))
    if recorded["locality"]:
        views["locality"] = by_cell(torch.cat(recorded["locality"]).mean(-1))
    return views
