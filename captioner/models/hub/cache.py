"""transformers' cache as a decoder's `State`."""

import copy
import dataclasses
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicCache

from captioner.decoders.base import State


@dataclasses.dataclass(frozen=True)
class CachedState(State):
    """`memory` is the photo's cells. `carry` is one empty tensor, which only tells how many hypotheses there are."""

    cache: Any = None  # with a row for each hypothesis. None until the prompt is read.
    length: int = 0  # of all that it has read

    def follow(self, parents: Tensor) -> "CachedState":
        beams, cache = self.carry[0].shape[1], self.cache
        if cache is not None and (beams > 1 or parents.shape[1] > 1):
            photos = torch.arange(len(parents), device=parents.device)[:, None]
            (cache := forked(cache)).reorder_cache((photos * beams + parents).flatten())
        return dataclasses.replace(self, carry=super().follow(parents).carry, cache=cache)


class TraceableCache(DynamicCache):
    """transformers writes a recurrent state over the one before it, which a gradient still needs."""

    def update_recurrent_state(self, recurrent_states: Tensor, layer_idx: int, *more: Any, **options: Any) -> Tensor:
        layer: Any = self.layers[layer_idx]
        if torch.is_grad_enabled():
            layer.recurrent_states = _copied(layer.recurrent_states)
        return super().update_recurrent_state(recurrent_states, layer_idx, *more, **options)


def forked(cache: Any) -> Any:
    """A cache that can go on while this one stays as it is.

    Keys and values are shared, since a layer only ever replaces them. It writes into any recurrent state.
    """
    twin = copy.copy(cache)
    for name, value in vars(cache).items():
        if name not in ("keys", "values"):
            setattr(twin, name, [forked(layer) for layer in value] if name == "layers" else _copied(value))
    return twin


def _copied(value: Any) -> Any:
    if isinstance(value, Cache):
        return forked(value)
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return value.clone() if isinstance(value, Tensor) else value
