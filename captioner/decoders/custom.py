"""A user's own decoder: a plain `nn.Module` that knows nothing of ours, behind the interface in `base`.

    __init__(feature_size, vocabulary_size)
    start(cells)                 cells [N, L, D] → a state: a tensor or a tuple of them, each [N, ...]
    step(cells, state, tokens)   tokens [N] → logits [N, V], attention [N, L] or None, and the next state

The module sees only rows, one for each caption. Beams and training batches are laid out as rows here.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from captioner.decoders.base import CaptionBatch, Decoder, Predictions, State, Step
from captioner.support.errors import ModelError, OptionError
from captioner.support.user_code import user_code

Parts = tuple[Tensor, ...]  # a module's state, each [N, ...]


@dataclasses.dataclass(frozen=True)
class CustomConfig:
    name: str  # of the class. A checkpoint holds no code.


class CustomDecoder(Decoder):
    architecture = "custom"

    def __init__(self, module: type[nn.Module], feature_size: int, vocabulary_size: int) -> None:
        super().__init__()
        check_class(module)
        self.config = CustomConfig(module.__name__)
        self.feature_size, self.vocabulary_size = feature_size, vocabulary_size
        with user_code(f"{module.__name__}(feature_size, vocabulary_size)", ModelError):
            self.module: Any = module(feature_size, vocabulary_size)
        self._as_state: Callable[[Parts], Any] = tuple

    def start(self, features: Tensor) -> State:
        return State((features,), tuple(part[:, None] for part in self.start_rows(features)))

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        def by_photo(rows: Tensor) -> Tensor:
            return rows.unflatten(0, tokens.shape)

        cells = state.memory[0].repeat_interleave(tokens.shape[1], 0)
        parts = tuple(part.flatten(0, 1) for part in state.carry)
        logits, attention, parts = self.step_rows(cells, parts, tokens.flatten())
        step = Step(by_photo(logits.log_softmax(-1)), None if attention is None else by_photo(attention), None)
        return step, State(state.memory, tuple(map(by_photo, parts)))

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        # Longest first: the captions still running are then the first n rows, and the rest cost nothing.
        lengths, order = batch.lengths.sort(descending=True, stable=True)
        running = torch.arange(int(lengths[0]), device=lengths.device)[:, None] < lengths  # [T, N]
        tokens, cells = batch.tokens[order].T, features[batch.photos[order]]
        parts, logits, maps = self.start_rows(cells), [], []
        for at, n in enumerate(running.sum(1).tolist()):
            if n < len(cells):
                cells, parts = cells[:n], tuple(part[:n] for part in parts)
            scores, attention, parts = self.step_rows(cells, parts, tokens[at, :n])
            logits.append(scores)
            if attention is not None:
                maps.append(attention)
        targets, captions = tokens[1 : len(running) + 1][running], order.expand_as(running)[running]
        return Predictions(torch.cat(logits), targets, captions, torch.cat(maps) if maps else None)

    def start_rows(self, cells: Tensor) -> Parts:
        """The module's own `start`, with its shapes checked."""
        title = f"{self.config.name}.start"
        with user_code(f"{title}, given cells {list(cells.shape)},", ModelError):
            state = self.module.start(cells)
        return self._parts_of(state, len(cells), title)

    def step_rows(self, cells: Tensor, parts: Parts, tokens: Tensor) -> tuple[Tensor, Tensor | None, Parts]:
        """The module's own `step`, with its shapes checked."""
        title, (count, places, _) = f"{self.config.name}.step", cells.shape
        with user_code(f"{title}, given cells {list(cells.shape)} and tokens {list(tokens.shape)},", ModelError):
            result = self.module.step(cells, self._as_state(parts), tokens)
        if not isinstance(result, tuple | list) or len(result) != 3:
            raise ModelError(f"{title} must return three things: logits, attention or None, and the state.")
        logits, attention, state = result
        if _shape(logits) != (wanted := [count, self.vocabulary_size]):
            raise ModelError(
                f"{title} returned logits of the wrong shape: {_shape(logits)}. They must be [N, V], here {wanted}: "
                "for each caption, a score for each word of the vocabulary."
            )
        if attention is not None and _shape(attention) != [count, places]:
            raise ModelError(
                f"{title} returned attention of the wrong shape: {_shape(attention)}. It must be [N, L], here "
                f"{[count, places]}: for each caption, a weight for each cell."
            )
        return logits, attention, self._parts_of(state, count, title)

    @property
    def word_tables(self) -> list[nn.Embedding]:
        tables = (part for part in self.module.modules() if isinstance(part, nn.Embedding))
        return [table for table in tables if table.num_embeddings == self.vocabulary_size]

    def word_vectors(self) -> Tensor:
        [table] = self.word_tables
        return table.weight

    @torch.no_grad()
    def fingerprint(self, places: int) -> Tensor:
        """What it answers on so many made-up cells. Other code gives other answers from the same weights."""
        device = next(self.parameters()).device
        cells = torch.arange(places * self.feature_size, device=device).sin().relu().view(1, places, -1)
        tokens = torch.arange(1, 5, device=device).view(1, 1, -1)
        return torch.cat([step.log_probs[0] for step in self.steps(self.start(cells), tokens)]).cpu()

    def _parts_of(self, state: Any, count: int, title: str) -> Parts:
        """It also notes the state's form, in which the module gets it back."""
        parts = tuple(state) if isinstance(state, tuple | list) else (state,)
        for part in parts:
            if not isinstance(part, Tensor) or part.shape[:1] != (count,):
                raise ModelError(
                    f"{title} returned a state of the wrong shape: it holds {_shape(part)}. A state is a tensor or a "
                    f"tuple of tensors, each [N, ...] with a row for each caption, here [{count}, ...]."
                )
        self._as_state = _only if isinstance(state, Tensor) else getattr(type(state), "_make", type(state))
        return parts


def check_class(module: object) -> None:
    if isinstance(module, nn.Module):
        name = type(module).__name__
        raise OptionError(f"Give the class itself, {name}, and not {name}(…). It is built with the data's sizes.")
    if not isinstance(module, type) or not issubclass(module, nn.Module):
        raise OptionError(f"A decoder is a class that inherits torch.nn.Module, and {module!r:.60} is none.")
    for method, arguments in {"start": "cells", "step": "cells, state, tokens"}.items():
        if not callable(getattr(module, method, None)):
            raise OptionError(f"{module.__name__} needs a method {method}(self, {arguments}).")


def _shape(value: object) -> list[int] | str:
    if isinstance(value, Tensor):
        return list(value.shape)
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _only(parts: Sequence[Tensor]) -> Tensor:
    return parts[0]
