"""One pass through a Hub captioner's network: what its attention and its hooks are to do, and what they find.

Threads share the network, so none of this is kept on its modules.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from torch import Tensor, nn


@dataclasses.dataclass
class Pass:
    """N sequences read T tokens, up to a `length` that counts the earlier ones too. A photo has n tokens."""

    places: Tensor  # [n]: where the photo's tokens stand among all that attention can read
    length: int
    hidden: Tensor | None = None  # [n]: those that nothing may read
    kept_heads: Tensor | None = None  # [layers, heads]: a factor on each one's output
    blind: Tensor | None = None  # [layers, N, heads]: through these, no text reads the photo
    watched: int = 0  # So many last tokens have their attention kept.
    weights: list[Tensor] = dataclasses.field(default_factory=list)  # by layer, [N, heads, watched, n]
    layer: int = 0  # the next that attends
    # These are filled if they are lists:
    states: list[Tensor] | None = None  # [N, T, width] after each layer
    inputs: list[Tensor] | None = None  # [N, T, width] before the first
    embedded: list[Tensor] | None = None  # [N, T, width], ready to be asked for their gradients
    last_states: Tensor | None = None  # They take the place of the last layer's output.

    @contextlib.contextmanager
    def running(self) -> Iterator["Pass"]:
        reset = current.set(self)
        try:
            yield self
        finally:
            current.reset(reset)


current: ContextVar[Pass | None] = ContextVar("pass", default=None)


def watch_states(embedding: nn.Module, layers: Sequence[nn.Module]) -> None:
    embedding.register_forward_hook(_after_embedding)
    layers[0].register_forward_pre_hook(_before_layers, with_kwargs=True)
    for layer in layers:
        layer.register_forward_hook(functools.partial(_after_layer, layer is layers[-1]))


def _after_embedding(module: nn.Module, inputs: Any, rows: Tensor) -> Tensor | None:
    if (this := current.get()) is None or this.embedded is None:
        return None
    this.embedded.append(rows.detach().requires_grad_())
    return this.embedded[-1].clone()  # A network may write into it.


def _before_layers(module: nn.Module, inputs: Sequence[Tensor], options: dict[str, Any]) -> None:
    if (this := current.get()) is not None and this.inputs is not None:
        this.inputs.append(inputs[0] if inputs else options["hidden_states"])


def _after_layer(is_last: bool, module: nn.Module, inputs: Any, output: Tensor | tuple[Any, ...]) -> Any:
    if (this := current.get()) is None:
        return None
    if this.states is not None:
        this.states.append(output if isinstance(output, Tensor) else output[0])
    if not is_last or this.last_states is None:
        return None
    return this.last_states if isinstance(output, Tensor) else (this.last_states, *output[1:])
