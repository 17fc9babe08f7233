"""Between spectra and a finer grid's points, with gradients. Neither direction is scaled.

On a CPU the project's own transforms do this three times as fast as PyTorch's.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from greyswan.flow import sums
from greyswan.flow.grid import Grid


def to_points(spectra: Tensor, grid: Grid, points: Grid) -> Tensor:
    if spectra.device.type == "cpu":
        return _Sums.apply(spectra, grid, points)
    return torch.fft.irfft2(grid.resize(spectra, points), s=points.shape, norm="forward")


def to_modes(fields: Tensor, grid: Grid, points: Grid) -> Tensor:
    if fields.device.type == "cpu":
        return _Sums.apply(fields, grid, points)
    return points.resize(torch.fft.rfft2(fields), grid)


class _Sums(torch.autograd.Function):
    """Either direction. Each is the other's adjoint, but for the modes that stand for two."""

    @staticmethod
    def forward(context: Any, values: Tensor, grid: Grid, points: Grid) -> Tensor:
        context.grids = grid, points
        direction = sums.to_points if values.is_complex() else sums.to_modes
        array = values.detach().resolve_conj().contiguous().numpy()
        return torch.from_numpy(direction(array, grid, points))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (gradient,), (grid, points) = gradients, context.grids
        twice = torch.from_numpy(grid.multiplicity.astype(np.float32))
        if gradient.is_complex():
            return _Sums.apply(gradient * (1 / twice), grid, points), None, None
        return _Sums.apply(gradient, grid, points) * twice, None, None
