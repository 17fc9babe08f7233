"""Plain Fourier sums between spectra and a grid's points, with gradients.

On a CPU the project's own transforms do this two to three times as fast as PyTorch's.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from greyswan.flow import sums
from greyswan.flow.grid import Grid


def to_points(spectra: Tensor, grid: Grid, points: Grid, scale: float = 1) -> Tensor:
    if spectra.device.type == "cpu" and sums.suits(points):
        return _Sums.apply(spectra, grid, points, scale)
    return torch.fft.irfft2(grid.resize(scale * spectra, points), s=points.shape, norm="forward")


def to_modes(fields: Tensor, grid: Grid, points: Grid, scale: float = 1) -> Tensor:
    """The result may hold the Nyquist modes."""
    if fields.device.type == "cpu" and sums.suits(points):
        return _Sums.apply(fields, grid, points, scale)
    return scale * points.resize(torch.fft.rfft2(fields), grid)


class _Sums(torch.autograd.Function):
    """Either direction. Each is the other's adjoint, but for the modes that stand for two."""

    @staticmethod
    def forward(context: Any, values: Tensor, *how: Any) -> Tensor:
        context.how = how
        direction = sums.to_points if values.is_complex() else sums.to_modes
        return torch.from_numpy(direction(values.numpy(force=True), *how))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (gradient,), how = gradients, context.how
        twice = torch.from_numpy(how[0].multiplicity.astype(np.float32))
        if gradient.is_complex():
            return _Sums.apply(gradient * (1 / twice), *how), None, None, None
        return _Sums.apply(gradient, *how) * twice, None, None, None
