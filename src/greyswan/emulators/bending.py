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
        return torch.autograd.functional.vjp(bend_by_rolling, *context.saved_tensors, *gradients)[1]


@numba.njit(nogil=True, cache=True, fastmath={"contract"})
def _forward(straight: np.ndarray) -> np.ndarray:
    count, _, ny, nx = straight.shape
    bent, line, quarter = np.empty_like(straight), np.empty(nx + 2, np.float32), np.float32(0.25)
    for member in range(count):
        for part in range(2):
            field = straight[member, part]
            for y in range(ny):
                row, above, below = field[y], field[(y + 1) % ny], field[y - 1]
                along_x, along_y = straight[member, 0, y], straight[member, 1, y]
                line[0], line[nx + 1], out = row[nx - 1], row[0], bent[member, part, y]
                for x in range(nx):
                    line[x + 1] = row[x]
                for x in range(nx):
                    along = along_x[x] * (line[x + 2] - line[x]) + along_y[x] * (
                        above[x] - below[x]
                    )
                    out[x] = row[x] - quarter * along
    return bent
