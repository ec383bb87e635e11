"""Our functions for transformers' attention interface. Each gets queries, keys and values [N, heads, tokens, width]."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask

from captioner.models.hub.passes import Pass, current
from captioner.support.errors import ModelError

WATCHED, HEAD_BY_HEAD = "captioner_watched", "captioner_head_by_head"


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """For a language model. It does as the current `Pass` says, and works out only the weights that are wanted."""
    count, keys = query.shape[2], key.shape[2]
    this = current.get() or Pass(torch.zeros(0, dtype=torch.long, device=query.device), keys)
    if keys > this.length:
        raise ModelError("its attention reads more than its text and its photo, so no weight has a known place.")
    scaling = scaling or query.shape[-1] ** -0.5
    bias = query.new_zeros(1, 1, count, keys) if attention_mask is None else attention_mask
    if (banned := _banned(this, count)) is not None:
        bias = torch.where(banned[..., -keys:], torch.finfo(bias.dtype).min, bias)

    rows = count if softcap else this.watched
    weights = _weights(query[:, :, -rows:] * scaling, key, bias[..., -rows:, :], softcap) if rows else None
    if weights is not None and rows == count:
        mixed = (_grouped(weights, value) @ value).view(*query.shape[:3], -1)
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, bias, scale=scaling, enable_gqa=True)
    if weights is not None and this.watched:
        latest = weights[:, :, -this.watched :].detach()
        if keys < this.length:  # A sliding window has dropped the earliest.
            latest = F.pad(latest, (this.length - keys, 0))
        this.weights.append(latest.index_select(-1, this.places))
    if this.kept_heads is not None:
        mixed = mixed * this.kept_heads[this.layer, :, None, None].to(mixed.dtype)
    this.layer += 1
    return mixed.transpose(1, 2).contiguous(), None


def _banned(this: Pass, count: int) -> Tensor | None:
    """What each of the last `count` tokens may not read: [N, heads, count, length], or less where all are alike."""

    def closed(places: Tensor) -> Tensor:
        """Those places stay open to each other, so that every token has something to read."""
        keys = torch.isin(torch.arange(this.length, device=places.device), places)
        return keys & ~keys[-count:, None]

    banned = None if this.hidden is None else closed(this.places[this.hidden])
    if this.blind is None:
        return banned
    blinded = closed(this.places) & this.blind[this.layer, :, :, None, None]
    return blinded if banned is None else blinded | banned


def _weights(query: Tensor, key: Tensor, bias: Tensor, softcap: float | None) -> Tensor:
    energy = (_grouped(query, key) @ key.mT).view(*query.shape[:3], -1)
    if softcap:
        energy = (energy / softcap).tanh() * softcap
    return (energy + bias).softmax(-1, dtype=torch.float32).to(query.dtype)


def _grouped(rows: Tensor, source: Tensor) -> Tensor:
    """Heads that share their keys and values become one head with more rows, so that those need no copies."""
    return rows.reshape(*source.shape[:2], -1, rows.shape[-1])


def _attend_head_by_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """For a vision tower. On 1,024 patches in bf16, a CPU's plain products take under half the time of fused ones."""
    is_causal = options.get("is_causal", getattr(module, "is_causal", True))
    if attention_mask is not None or is_causal or not options.get("scaling") or query.shape != key.shape:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    parts = (part.flatten(0, 1).contiguous() for part in (query * options["scaling"], key, value))
    mixed = torch.stack([(queries @ keys.T).softmax(-1) @ values for queries, keys, values in zip(*parts, strict=True)])
    return mixed.unflatten(0, query.shape[:2]).transpose(1, 2).contiguous(), None


AttentionInterface.register(WATCHED, _attend)
AttentionMaskInterface.register(WATCHED, eager_mask)
AttentionInterface.register(HEAD_BY_HEAD, _attend_head_by_head)
AttentionMaskInterface.register(HEAD_BY_HEAD, sdpa_mask)
