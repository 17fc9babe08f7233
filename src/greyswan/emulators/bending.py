"""Turning a velocity times a time into the displacement along a curved path.

    d − ½ (d·∇)d

A straight path leaves a vortex by its tangent, so each move would shrink the vortex, and the
stronger it is the more.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor


def bend(straight: Tensor) -> Tensor:
    """Displacements are along x and along y, in cells, (batch, 2, y, x)."""
    return (_Bend.apply if straight.device.type == "cpu" else bend_by_rolling)(straight)


def bend_by_rolling(straight: Tensor) -> Tensor:
    """`bend` in PyTorch alone, for any device."""
    along = straight[:, :1] * _difference(straight, -1) + straight[:, 1:] * _difference(
        straight, -2
    )
    return straight - 0.25 * along


def _difference(fields: Tensor, axis: int) -> Tensor:
    return fields.roll(-1, axis) - fields.roll(1, axis)


class _Bend(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, straight: Tensor) -> Tensor:
        context.save_for_backward(straight)
        return torch.from_numpy(_forward(straight.detach().contiguous().numpy()))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        arrays = (x.detach().contiguous().numpy() for x in (*context.saved_tensors, *gradients))
        return torch.from_numpy(_backward(*arrays))


_compiled = numba.njit(nogil=True, cache=True, fastmath={"contract"})
_QUARTER = np.float32(0.25)


@numba.njit(inline="always")
def _across(row: np.ndarray, out: np.ndarray) -> None:
    """`_difference` along a row."""
    for x in range(len(row) - 2):
        out[x + 1] = row[x + 2] - row[x]
    out[0], out[-1] = row[1] - row[-1], row[0] - row[-2]


@_compiled
def _forward(straight: np.ndarray) -> np.ndarray:
    count, _, ny, nx = straight.shape
    bent, across = np.empty_like(straight), np.empty(nx, np.float32)
    for member in range(count):
        for part in range(2):
            field = straight[member, part]
            for y in range(ny):
                row, above, below = field[y], field[(y + 1) % ny], field[y - 1]
                along_x, along_y = straight[member, 0, y], straight[member, 1, y]
                out = bent[member, part, y]
                _across(row, across)
                for x in range(nx):
                    along = along_x[x] * across[x] + along_y[x] * (above[x] - below[x])
                    out[x] = row[x] - _QUARTER * along
    return bent


@_compiled
def _backward(straight: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Each field is differenced, which is its own adjoint but for the sign, and is a factor."""
    count, _, ny, nx = straight.shape
    result, (across, flux) = gradient.copy(), np.empty((2, nx), np.float32)
    for member in range(count):
        along_x, along_y = straight[member, 0], straight[member, 1]
        for part in range(2):
            field, pull = straight[member, part], gradient[member, part]
            for y in range(ny):
                up, own = (y + 1) % ny, result[member, part, y]
                of_x, of_y = result[member, 0, y], result[member, 1, y]
                for x in range(nx):
                    flux[x] = pull[y, x] * along_x[y, x]
                _across(flux, across)
                for x in range(nx):
                    rise = pull[up, x] * along_y[up, x] - pull[y - 1, x] * along_y[y - 1, x]
                    own[x] += _QUARTER * (across[x] + rise)
                _across(field[y], across)
                for x in range(nx):
                    of_x[x] -= _QUARTER * pull[y, x] * across[x]
                for x in range(nx):
                    of_y[x] -= _QUARTER * pull[y, x] * (field[up, x] - field[y - 1, x])
    return result
