"""Statistics of a whole training batch, also where several processes each hold a share of it."""

import torch
from torch import Tensor, distributed, nn


def batch_mean(rows: Tensor) -> Tensor:
    """[N, D] → [D]. Every process must call it. Gradients pass."""
    return _mean_and_count(rows)[0] if _is_shared() else rows.mean(0)


class BatchNorm(nn.BatchNorm2d):
    """Of rows [N, C] or grids [N, C, H, W]. Torch's own SyncBatchNorm runs on GPUs alone."""

    def _check_input_dim(self, grid: Tensor) -> None:
        pass

    def forward(self, grid: Tensor) -> Tensor:
        cells = grid.movedim(1, -1)  # As rows, since torch's gradient is wrong for a lone grid with its channels last.
        normalise = self._over_processes if self.training and _is_shared() else super().forward
        return normalise(cells.flatten(0, -2)).view_as(cells).movedim(-1, 1)

    def _over_processes(self, rows: Tensor) -> Tensor:
        mean, count = _mean_and_count(rows.float())
        variance = batch_mean((rows - mean).square())
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_((variance * count / (count - 1)).detach(), self.momentum)
        return ((rows - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias).to(rows.dtype)


def _is_shared() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _mean_and_count(rows: Tensor) -> tuple[Tensor, Tensor]:
    from torch.distributed.nn.functional import all_reduce

    sums = all_reduce(torch.cat([rows.sum(0), rows.new_full((1,), len(rows))]))
    return sums[:-1] / sums[-1], sums[-1]
