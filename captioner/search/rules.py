"""What a search asks of the rules that a caption must keep. They speak of words, and the search of tokens.

`constraints` has them for a vocabulary whose tokens are words, and `spelling` for one whose tokens are parts of words.
"""

import dataclasses
from typing import Protocol

import torch
from torch import Tensor

from captioner.request import SearchOptions


@dataclasses.dataclass(frozen=True)
class Choice:
    """The hypotheses that survive a step, each [B, K']. A total of -inf marks an empty place."""

    totals: Tensor
    parents: Tensor
    tokens: Tensor
    complete: Tensor  # It has all that is required, so it would do as a caption.
    lengths: Tensor | int  # in words, with one for the end
    candidates: Tensor  # [B, K, V]: the totals that they were chosen from
    spared: Tensor | int = 0  # [B, 1]: so many of those that end do not use up their place in the beam


class Referee(Protocol):
    """Follows one beam search."""

    def choose(self, log_probs: Tensor, history: Tensor, totals: Tensor, room: Tensor) -> Choice:
        """From the step's [B, K, V], the tokens so far [B, K, t + 1], and how many may still finish [B, 1]."""


class Rules(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def prefix_length(self) -> int:
        """In words."""

    @property
    def forced_length(self) -> int:
        """The words that the caption must have, the prefix included."""

    @property
    def required_tokens(self) -> list[int]:
        """Those that the required phrases may be written with."""

    @property
    def is_free(self) -> bool:
        """Nothing is forced or banned."""

    def most_tokens(self, options: SearchOptions) -> int: ...

    def referee(self, options: SearchOptions, photos: int, device: torch.device) -> Referee: ...

    def allowed(self, log_probs: Tensor, history: Tensor, options: SearchOptions) -> Tensor:
        """For sampling: a copy, with -inf for what is known beforehand not to come next."""

    def review(self, drawn: Tensor, options: SearchOptions) -> tuple[Tensor, Tensor] | None:
        """For sampling, of [B, K, t + 2]: whose last token must be drawn anew, and whose is past the limit.

        None if `allowed` says all, which saves a wait for the device.
        """
