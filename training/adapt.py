"""Move a trained decoder to another encoder by ridge regression: no captions, and no gradient steps."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

import captioner
from captioner.checkpoint.labels import encoder_title
from captioner.encoders import describe_encoder, load_encoder, nearest_stride
from captioner.encoders.adapter import Adapter, AdapterConfig
from captioner.models.loading import load_checkpoint_of
from captioner.support.errors import OptionError
from captioner.support.files import check_unused
from training.data import Example, Source, read_photos
from training.features.cache import FeatureCache
from training.features.photos import CHUNK, cached_examples
from training.processes import progress_bar, start_accelerator
from training.saving import save

log = logging.getLogger(__name__)
PHOTOS, PENALTY = 1000, 500.0
_MEAN_PENALTY = 6  # times that. A photo's mean comes again in each of its cells, so it is less evidence than it seems.
_FEW_PHOTOS = 300
Block = tuple[Tensor, Tensor, Tensor]  # inputs [n, in], targets [n, out], and how much each row counts [n]


def adapt(
    init: Source,
    encoder: str,
    data: Source,
    out: Path,
    *,
    limit: int | None = None,
    stride: int | None = None,
    penalty: float = PENALTY,
    cache: Path | None = None,
) -> None:
    """Write a checkpoint of `init`'s decoder on `encoder`. It has no scores, since none was measured on it."""
    check_unused(out)
    if not 0 < penalty < float("inf"):
        raise OptionError(f"The penalty must be a number above 0, not {penalty}.")
    accelerator = start_accelerator()
    device = accelerator.device
    model = captioner.load(init, device=device)
    checkpoint = load_checkpoint_of(init)
    if checkpoint.lexicon is not None:
        raise OptionError(
            f"“{init}” cannot be adapted: its lexicon belongs to {encoder_title(model.encoder.config.name)}."
        )
    if checkpoint.adapter is not None:
        raise OptionError(
            f"“{init}” is adapted already, and the errors of two maps add up. Adapt the model it came from."
        )
    config = describe_encoder(encoder, stride or model.encoder.config.stride)
    if stride is None:
        config = dataclasses.replace(config, stride=nearest_stride(config))
    old, new = FeatureCache(model.encoder, cache), FeatureCache(load_encoder(config, device), cache)
    if old.encoder.gives_regions or new.encoder.gives_regions:
        raise OptionError("A map needs two grids, and a detector gives regions.")

    examples = [Example(str(photo), photo, ()) for photo in read_photos(data, limit or PHOTOS, cache)]
    photos = [example.photo for example in cached_examples(cached_examples(examples, old), new)]
    if len(photos) < _FEW_PHOTOS:
        log.warning("%d photos are few for this. Captions will be better with %d varied ones.", len(photos), PHOTOS)
    rows, columns, width = old.encoder.shape
    adapter = Adapter(AdapterConfig(old.encoder.config.name, new.encoder.shape[-1], rows, columns, len(photos)), width)
    width = adapter.config.input_size
    penalties = penalty * torch.cat([torch.ones(width), torch.zeros(1), torch.full((width,), _MEAN_PENALTY)])
    weight, bias = ridge(_blocks(adapter, photos, old, new), penalties + 1e-3)
    adapter.linear.load_state_dict({"weight": weight, "bias": bias})

    published = checkpoint.config.recipe.get("published_encoder") or checkpoint.config.stands_in_for
    stands_in_for = None if config.name == published else published
    adapted = dataclasses.replace(
        checkpoint,
        config=dataclasses.replace(checkpoint.config, encoder=config, stands_in_for=stands_in_for),
        adapter=adapter,
        tuned_encoder={},
        scores={},
        history=[],
    )
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        save(adapted, out)
    log.info(
        "Adapted %s to %s on %d photos, in %s.", checkpoint.config.name, encoder_title(config.name), len(photos), out
    )


def ridge(blocks: Iterator[Block], penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Weight [out, in] and bias, with a penalty for each input. Only products are kept, so memory is flat."""
    gram, cross = torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
    for inputs, targets, weights in blocks:
        inputs = torch.cat([inputs, torch.ones_like(inputs[:, :1])], 1)
        weighted = inputs.T * weights
        gram, cross = gram + (weighted @ inputs).double(), cross + (weighted @ targets).double()
    gram.diagonal()[:-1] += penalties  # The bias goes free.
    solution = torch.linalg.solve(gram, cross).float()
    return solution[:-1].T, solution[-1]


def _blocks(adapter: Adapter, photos: Sequence[Path], old: FeatureCache, new: FeatureCache) -> Iterator[Block]:
    with progress_bar("Fitting the map", len(photos), "photo") as progress:
        for first in range(0, len(photos), CHUNK):
            chunk = photos[first : first + CHUNK]
            given, wanted = (
                torch.stack([features.cells for features in cache.features(chunk)]) for cache in (new, old)
            )
            inputs = adapter.inputs(given)
            energy = wanted.square().sum(-1).clamp_min(1e-12)  # Loud cells hold the objects, so they count most.
            weights = energy / energy.mean((1, 2), keepdim=True)
            yield inputs.flatten(0, 2), adapter.targets(wanted).flatten(0, 2), weights.flatten()
            progress.update(len(chunk))
