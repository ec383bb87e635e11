"""A Hub captioner's language part, as an `InferenceDecoder`. It runs through transformers' own modules."""

import copy
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import DynamicCache, DynamicLayer, EncoderDecoderCache

from captioner.decoders.base import CaptionBatch, Hints, Predictions, State, Step, TrainableDecoder
from captioner.decoders.probe import is_recording, probe
from captioner.language.vocabulary import Spelling
from captioner.models.hub import maps
from captioner.models.hub.families import Family
from captioner.models.hub.linear import replace_linear_layers
from captioner.support.errors import ModelError
from captioner.support.progress import before_pass

_OUTPUTS = "o_proj", "c_proj", "out_proj", "output.dense"  # the layer that joins an attention module's heads
_BATCHED_UP_TO = 1e9  # parameters
_TOKENS_AT_ONCE = 1000  # of several photos, each with its prompt and a known sentence
_GRADIENTS_COST = 16  # A token's activations take so many times the memory of its keys and values.


@dataclasses.dataclass
class _Pass:
    """What the hooks are to do in one pass through the network, and what they find."""

    queries: int  # the last so many
    keys: slice
    kept_heads: Tensor | None
    weights: dict[int, Tensor] = dataclasses.field(default_factory=dict)  # by layer, [N, heads, T, L]


_pass: ContextVar[_Pass | None] = ContextVar("pass", default=None)  # Threads share the network, and so its hooks.


class HubDecoder(TrainableDecoder):
    """A step's attention is [B, K, 2, L]: the map of `maps.corrected`, and then the plain mean of the heads.

    `memory` has the photo's tokens, and then any keys and values of cross-attention. `carry` begins with an empty
    tensor as long as the tokens read, and then has each layer's keys and values.
    """

    looks_back = True  # `maps` says why.

    def __init__(self, family: Family) -> None:
        super().__init__()
        self._tokenized = functools.lru_cache(64)(family.prompt_tokens)
        prompt = None if family.prompt is None else self.prompt_tokens(family.prompt)
        self.family, self._hints, self._ends = family, Hints(prompt=prompt), family.ends
        self._visible: Tensor | None = None
        self.photos_at_once = 8 if sum(weight.numel() for weight in family.parameters()) < _BATCHED_UP_TO else 1
        family.language.set_attn_implementation("eager")  # No other gives its weights.
        replace_linear_layers(family)
        layers = [module for name, module in family.language.named_modules() if re.search(family.attention, f".{name}")]
        if not layers:
            raise ModelError("its language model has no attention that captioner can find.")
        for layer, module in enumerate(layers):
            parts = dict(module.named_modules())
            parts.get("self", module).register_forward_hook(functools.partial(_keep_weights, layer))
            output = next(parts[name] for name in _OUTPUTS if name in parts)
            output.register_forward_pre_hook(functools.partial(_scale_heads, layer))
        self._heads = len(layers), family.language.config.num_attention_heads
        self.habits = torch.ones(())  # `from_family` measures them.

    @property
    def heads(self) -> tuple[int, int]:
        return self._heads

    def prompt_tokens(self, prompt: str) -> tuple[int, ...]:
        return self._tokenized(prompt)

    def looks(self, spelling: Spelling) -> Tensor:
        """The steps that have just read a word's letters."""
        lettered = spelling.sums() * (1e-6 + torch.tensor(spelling.lettered, dtype=torch.float32))
        return nn.functional.pad(lettered / lettered.sum(1, True), (1, 0))

    def word_maps(self, attention: Tensor, spelling: Spelling) -> tuple[Tensor, Tensor]:
        sums = spelling.sums()
        raw = (sums / sums.sum(1, True)) @ attention[: sums.shape[1], 1]
        return maps.sharpened(self.looks(spelling) @ attention[:, 0]), raw

    def word_vectors(self) -> Tensor:
        return self.family.language.get_input_embeddings().weight

    def given(self, hints: Hints) -> Self:
        twin = copy.copy(self)  # It shares the weights.
        twin._hints = dataclasses.replace(hints, prompt=hints.prompt or self._hints.prompt)
        return twin

    def within(self, visible: Tensor) -> Self:
        """The cells keep their places, which the network counts on."""
        twin = copy.copy(self)
        twin._visible = visible
        return twin

    def photos_to_read(self, tokens: int) -> int:
        return min(self.photos_at_once, max(_TOKENS_AT_ONCE // (len(self._hints.prompt or ()) + tokens), 1))

    def start(self, features: Tensor) -> State:
        photo = features if self._hints.pooled is None else torch.cat([self._hints.pooled, features], 1)
        return State((photo.to(self.family.network.dtype),), (features.new_zeros(len(features), 1, 0),))

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        logits, weights, state = self._read(state, tokens[..., None])
        return self._step(logits[:, :, 0], weights[:, :, 0]), state

    def steps(self, state: State, tokens: Tensor) -> Iterator[Step]:
        logits, weights, _ = self._read(state, tokens)
        return map(self._step, logits.unbind(2), weights.unbind(2))

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        """A photo and its prompt are read once, and its captions go on from there side by side."""
        photos, device = batch.photos, features.device
        seats = torch.arange(len(photos), device=device) - torch.searchsorted(photos, photos)
        table = batch.tokens.new_zeros(len(features), int(seats.max()) + 1, batch.tokens.shape[1] - 1)
        table[photos, seats] = batch.tokens[:, :-1]
        logits, _, state = self._read(self.start(features), table[:, :1, :1])
        logits = logits.expand(-1, table.shape[1], -1, -1)
        if table.shape[2] > 1:
            logits = torch.cat(
                [logits, self._read(state.follow(torch.zeros_like(table[..., 0])), table[..., 1:])[0]], 2
            )
        places = torch.arange(table.shape[2], device=device)
        wanted = (places < batch.lengths[:, None]) & (places >= (0 if batch.given is None else batch.given[:, None]))
        captions, places = wanted.nonzero().T
        return Predictions(
            logits[photos[captions], seats[captions], places], batch.tokens[captions, places + 1], captions, None
        )

    def weights(self, features: Tensor, tokens: Sequence[int]) -> Tensor:
        """[B, T, layers, heads, L]: on the cells, as it reads these tokens."""
        rows = torch.tensor(tokens, device=features.device).expand(len(features), 1, -1)
        return self._read(self.start(features), rows)[1][:, 0]

    def _read(self, state: State, tokens: Tensor) -> tuple[Tensor, Tensor, State]:
        """From [B, K, T]: the logits [B, K, T, V], and the weights on the cells [B, K, T, layers, heads, L]."""
        (photos, beams, count), done = tokens.shape, state.carry[0].shape[-1]
        length = len(self._hints.prompt or ()) + done + count
        before_pass.get()(photos * beams * length * (_GRADIENTS_COST if self._is_traced(state) else 1))
        photo, *crossed = (part[:, None].expand(-1, beams, *part.shape[1:]).flatten(0, 1) for part in state.memory)
        text, across = _cache([part.flatten(0, 1) for part in state.carry[1:]]), _cache(crossed)
        cache = EncoderDecoderCache(text, across) if self.family.crosses else text
        visible, prompt = torch.ones(photo.shape[1], dtype=torch.bool, device=photo.device), self._hints.prompt or ()
        extra = 0 if self._hints.pooled is None else self._hints.pooled.shape[1]
        if self._visible is not None and not self._visible.all():  # A class token would give the other cells away.
            visible[:extra], visible[extra:] = False, self._visible
        first = self.family.first_key(prompt)
        reset = _pass.set(this := _Pass(count, slice(first, first + len(visible)), self.kept_heads))
        try:
            logits = self.family.read(photo, visible, prompt, tokens.flatten(0, 1), done, cache)
        finally:
            _pass.reset(reset)
        weights = torch.stack(list(this.weights.values()), 1).float().permute(0, 3, 1, 2, 4)
        if weights.shape[-1] < len(visible):
            weights = weights.new_zeros(*weights.shape[:-1], len(visible)).masked_scatter(visible, weights)
        weights = weights[..., extra:]
        memory = state.memory if done else (state.memory[0], *(part[::beams] for part in _tensors(across)))
        carry = logits.new_zeros(photos * beams, done + count), *_tensors(text)
        logits, weights, *carried = (part.unflatten(0, (photos, beams)) for part in (logits, weights, *carry))
        return logits, weights, State(memory, tuple(carried))

    def _is_traced(self, state: State) -> bool:
        inputs = state.memory[0], self.kept_heads
        return torch.is_grad_enabled() and any(part is not None and part.requires_grad for part in inputs)

    def _step(self, logits: Tensor, weights: Tensor) -> Step:
        log_probs = logits.float().log_softmax(-1)
        if len(self._ends) > 1:  # The first stands for them all.
            likeliest, log_probs = log_probs[..., self._ends].amax(-1), log_probs.clone()
            log_probs[..., self._ends] = -torch.inf
            log_probs[..., self._ends[0]] = likeliest
        for layer in weights.unbind(2) if is_recording() else ():
            probe("heads", layer.transpose(1, 2)[None])
        return Step(log_probs, torch.stack([maps.corrected(weights, self.habits), maps.plain(weights)], -2), None)


def _keep_weights(layer: int, module: nn.Module, inputs: Any, outputs: Sequence[Tensor]) -> None:
    if (this := _pass.get()) is not None:
        this.weights[layer] = outputs[1][:, :, -this.queries :, this.keys].detach().clone()


def _scale_heads(layer: int, module: nn.Module, inputs: Sequence[Tensor]) -> Tensor | None:
    if (this := _pass.get()) is None or this.kept_heads is None:
        return None
    kept = this.kept_heads[layer].to(inputs[0].dtype)
    return inputs[0] * kept.repeat_interleave(inputs[0].shape[-1] // len(kept))


def _cache(tensors: Sequence[Tensor]) -> DynamicCache:
    """It shares their memory, and never writes to it."""
    cache = DynamicCache()
    for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
        cache.layers.append(layer := DynamicLayer())
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
    return cache


def _tensors(cache: Any) -> list[Tensor]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]
