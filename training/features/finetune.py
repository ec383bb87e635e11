"""Fine-tuning the encoder's last blocks: `layer4`, `layer3` and so on in a ResNet, and their like elsewhere."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from captioner.checkpoint.format import Checkpoint
from captioner.encoders import Encoder, load_backbone, run_backbone, tuned_digest
from captioner.support.errors import OptionError


class TunedEncoder(nn.Module):
    """Batch norm keeps its published statistics, so a photo's features never depend on the rest of its batch."""

    def __init__(self, start: Checkpoint, blocks: int) -> None:
        super().__init__()
        self._config, self._inherited = start.config.encoder, start.tuned_encoder
        self.backbone = load_backbone(self._config, self._inherited).eval()
        self._unfreeze(blocks)

    def forward(self, pixels: Tensor) -> Tensor:
        return run_backbone(self.backbone.eval(), pixels, self._config.grid)

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.backbone.named_parameters() if weight.requires_grad}

    def frozen_with(self, weights: Mapping[str, Tensor]) -> tuple[Encoder, dict[str, Tensor]]:
        """An encoder for inference with these values for the `trained` weights, and what its checkpoint carries."""
        tuned = self._inherited | {name: weight.detach().cpu().clone() for name, weight in weights.items()}
        backbone = copy.deepcopy(self.backbone)
        backbone.load_state_dict(tuned, strict=False)
        return Encoder(dataclasses.replace(self._config, tuned=tuned_digest(tuned)), backbone), tuned

    def _unfreeze(self, blocks: int) -> None:
        """A block ends where timm offers a feature map. All that lies after the chosen end learns."""
        levels: Any = self.backbone.feature_info
        ends = [level["module"] for level in levels.info[: levels.out_indices[-1] % len(levels.info) + 1]]
        if blocks > len(ends):
            raise OptionError(f"finetune_blocks is {blocks}, but “{self._config.name}” has only {len(ends)}.")
        modules = list(self.backbone.named_modules())
        if blocks < len(ends):
            end = f"_{ends[-blocks - 1]}_".replace(".", "_")  # timm's wrappers flatten the dots, or add a prefix.
            paths = [f"_{name.removeprefix('model.')}_".replace(".", "_") for name, _ in modules]
            last = max(at for at, path in enumerate(paths) if path.startswith(end))
            for _, module in modules[: last + 1]:
                for weight in module.parameters(recurse=False):
                    weight.requires_grad_(False)
        self(torch.zeros(1, 3, self._config.size, self._config.size)).sum().backward()
        for weight in self.backbone.parameters():  # Some lie beyond the output, such as a classifier's norm.
            weight.requires_grad_(weight.grad is not None)
            weight.grad = None
