"""A linear layer that is faster on a few beams, to put in the place of a network's own."""

import torch
from torch import Tensor, nn

_FEW_ROWS = 32


class WeightsFirst(nn.Linear):
    """A CPU multiplies a few beams in fp32 on one core alone, unless the weights are the product's left side.

    It is an `nn.Linear` with the very parameters of the layer that it replaces, so tied weights stay tied, and peft
    can put adapters on it.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self.train(layer.training)

    def forward(self, input: Tensor) -> Tensor:
        rows = input.flatten(0, -2)
        if len(rows) > _FEW_ROWS or not rows.is_cpu or rows.dtype != torch.float32 or rows.requires_grad:
            return super().forward(input)
        product = (self.weight @ rows.T).T.contiguous().unflatten(0, input.shape[:-1])
        return product if self.bias is None else product + self.bias


def replace_linear_layers(network: nn.Module) -> None:
    """Call it before any hook is put on them, since a hook stays with the layer that it was put on."""
    for name, module in list(network.named_modules(remove_duplicate=False)):
        if type(module) is nn.Linear:
            network.set_submodule(name, WeightsFirst(module))
