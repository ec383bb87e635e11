"""What else a decoder weighed at each word, and what its layers did."""

import dataclasses

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from captioner.caption import Caption
from captioner.decoders.probe import Recorded, recording
from captioner.encoders import Features
from captioner.explain.rivals import rivals, written
from captioner.models.model import Model
from captioner.photo import Photo
from captioner.search.painting import Mask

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
    focus: Mask | None = None,
    hide: Mask | None = None,
    prompt: str | None = None,
) -> Inside:
    """Of the given caption, or else of the model's own. Under a mask, only the rivals are given."""
    features = model.encode(photo)
    caption = model.caption(features, focus=focus, hide=hide, prompt=prompt) if caption is None else caption
    setup = model.prepare_for(features, caption, focus=focus, hide=hide, prompt=prompt)
    words, tokens = model.read_sentence(caption, setup.vocabulary)
    with recording() as recorded:
        path = setup.follow(tokens)
    scored, layered = model.finish(setup, path, words), model.decoder.heads and focus is None and hide is None
    layers = _layers(model, features, recorded, model.looks(setup.spell(path))) if layered else {}
    if recorded["context"] and "context" not in model.about.lacks and focus is None and hide is None:
        steps = torch.stack([context.flatten() for context in recorded["context"]]).float().cpu()
        layers["contexts"] = steps.expand(len(tokens), -1)[: len(words)].numpy()  # Show and Tell has one for all.
    scored = dataclasses.replace(scored, unknown_words=setup.vocabulary.unknown_words(words, str(caption)))
    shown = caption if isinstance(caption, Caption) and caption.tokens == scored.tokens else scored
    own = written(setup, path, scored)
    return Inside(shown, rivals(setup, path, own), written=own, **layers)


def _layers(model: Model, features: Features, recorded: Recorded, looks: Tensor) -> dict[str, Array]:
    def by_word(name: str) -> Tensor:
        """[words, decoder layers, levels, ...]"""
        return torch.tensordot(looks, torch.stack(recorded[name])[:, :, 0].cpu().unflatten(0, (looks.shape[1], -1)), 1)

    def by_cell(values: Tensor) -> Array:
        """For regions, the mean of those that cover each cell."""
        cover = model.maps(torch.ones(values.shape[-1]), features)
        return (model.maps(values.cpu(), features) / cover.clamp_min(1e-9)).numpy()

    heads = by_word("heads").mean(2)[..., 0, :]
    shares = heads.sum(-1)
    found = {"heads": model.maps(heads / shares[..., None].clamp_min(1e-30), features).numpy()}
    found["head_shares"] = shares.numpy()
    if recorded["mesh"]:
        found["mesh_gates"] = by_word("mesh").mean((-2, -1)).numpy()
    if recorded["memory"]:
        found["memory_share"] = by_cell(torch.cat(recorded["memory"]).sum(-1).mean(1))
    if recorded["locality"]:
        found["locality"] = by_cell(torch.cat(recorded["locality"]).mean(-1))
    return found
