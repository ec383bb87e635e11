"""Show, Attend and Tell with hard attention (Xu et al. 2015): each word reads one cell, and no other.

Training draws the cell from α, which no gradient passes, so `training.reinforce` estimates one. With probability
`expectation` a caption reads Σ α a instead, as soft attention does.

Departures from the authors' code: that coin is tossed for each caption and not for each batch, and a caption is by
default decoded on the likeliest cell, where they use the expectation. A step returns the attention that it really used.
"""

import copy
import dataclasses
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from captioner.decoders.soft_attention import SoftAttentionConfig, SoftAttentionDecoder


@dataclasses.dataclass(frozen=True)
class HardAttentionConfig(SoftAttentionConfig):
    expectation: Annotated[float, Field(ge=0, le=1)] = 0.5
    look: Literal["likeliest", "sample", "expectation"] = "likeliest"  # outside training


class HardAttentionDecoder(SoftAttentionDecoder):
    architecture = "hard-attention"
    config_type = HardAttentionConfig
    draws_cells = True

    def smooth(self) -> "HardAttentionDecoder":
        twin = copy.copy(self)  # It shares the weights.
        twin.config = dataclasses.replace(self.config, look="expectation")
        return twin

    def _samplers(self, captions: int, device: torch.device) -> Tensor | None:
        return torch.rand(captions, device=device) >= self.config.expectation if self.training else None

    def _read(self, attention: Tensor, samplers: Tensor | None = None) -> Tensor:
        look = self.config.look if samplers is None else "sample"
        if look == "expectation":
            return attention
        cells = attention.argmax(-1) if look == "likeliest" else self._draw(attention)
        chosen = F.one_hot(cells, attention.shape[-1]).to(attention.dtype)
        return chosen if samplers is None else torch.where(samplers[:, None], chosen, attention)

    def _draw(self, attention: Tensor) -> Tensor:
        return torch.distributions.Categorical(attention.detach().float(), validate_args=False).sample()
