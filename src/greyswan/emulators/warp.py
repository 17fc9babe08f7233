"""Moving a periodic field by a displacement, with cubic splines, and the gradients of that.

The spline is β³ + β³″/24 (after Blu, Thévenaz and Unser, 2001). On a grid with three points to the
shortest wave, it aliases a third as much as the plain B-spline β³.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from torch import Tensor

from greyswan.flow.grid import Grid

_BEND, _SIXTH, _HALF, _ONE, _TWO = np.array([1 / 24, 1 / 6, 0.5, 1, 2], np.float32)
_compiled = numba.njit(nogil=True, cache=True, fastmath={"contract"}, error_model="numpy")


def prefilter(points: Grid) -> np.ndarray:
    """The factor on each mode that turns a field into the coefficients of its spline."""
    along_y, along_x = (
        np.sinc(turns) ** 4 * (1 - _BEND * (2 * np.pi * turns) ** 2)
        for turns in (points.ky / points.ny, points.kx / points.nx)
    )
    return 1 / (along_y * along_x)


def warp(coefficients: Tensor, displacement: Tensor) -> Tensor:
    """The spline's values at each grid point less its displacement.

    Args:
        coefficients: Shape (batch, y, x).
        displacement: Along x and along y, in cells, (batch, 2, y, x).
    """
    is_cpu = coefficients.device.type == "cpu"
    return (_Kernels.apply if is_cpu else warp_by_gathering)(coefficients, displacement)


@register_jitable
def _weights(t: Any) -> tuple[Any, Any, Any, Any]:
    """Of the four nearest coefficients, at a share t of the way from the second to the third."""
    s = _ONE - t
    first, last = s * (s * s * _SIXTH + _BEND), t * (t * t * _SIXTH + _BEND)
    return first, s + last - _TWO * first, t + first - _TWO * last, last


@register_jitable
def _slopes(t: Any) -> tuple[Any, Any, Any, Any]:
    """The derivatives of `_weights`."""
    s = _ONE - t
    first, last = -(s * s * _HALF + _BEND), t * t * _HALF + _BEND
    return first, last - _TWO * first - _ONE, first - _TWO * last + _ONE, last


def warp_by_gathering(coefficients: Tensor, displacement: Tensor) -> Tensor:
    """`warp` in PyTorch alone, for any device."""
    (_, ny, nx), device = coefficients.shape, coefficients.device
    x = torch.arange(nx, device=device) - displacement[:, 0]
    y = torch.arange(ny, device=device)[:, None] - displacement[:, 1]
    total, along_x = torch.zeros_like(coefficients), _weights(x - x.floor())
    for down, weight_y in enumerate(_weights(y - y.floor()), start=-1):
        for across, weight_x in enumerate(along_x, start=-1):
            cells = (y.floor().long() + down) % ny * nx + (x.floor().long() + across) % nx
            values = coefficients.flatten(1).gather(1, cells.flatten(1)).view_as(total)
            total = total + values * weight_y * weight_x
    return total


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, coefficients: Tensor, displacement: Tensor) -> Tensor:
        context.save_for_backward(coefficients, displacement)
        return torch.from_numpy(_forward(*_arrays(coefficients, displacement)))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, _backward(*_arrays(*context.saved_tensors, *gradients))))


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@_compiled
def _with_halo(field: np.ndarray) -> np.ndarray:
    """One cell before each axis and two after it, flattened."""
    ny, nx = field.shape
    padded = np.empty((ny + 3, nx + 3), np.float32)
    for row in range(ny + 3):
        source, target = field[(row - 1) % ny], padded[row]
        for x in range(nx):
            target[x + 1] = source[x]
        target[0], target[nx + 1], target[nx + 2] = source[nx - 1], source[0], source[1]
    return padded.ravel()


@register_jitable
def _split(place: Any, size: Any) -> tuple[Any, Any]:
    """The cell, always a valid one even for NaN, and the share of the way through it."""
    whole = np.floor(place)
    cell = whole - size * np.floor((whole + _HALF) / size)
    return cell if (cell >= 0) & (cell < size) else np.float32(0), place - whole


@_compiled
def _locate(displacement: np.ndarray, y: int, corners: np.ndarray, shares: np.ndarray) -> None:
    """For one row: where each point's 4 × 4 coefficients start, and its shares along x and y."""
    _, ny, nx = displacement.shape
    along_x, along_y = displacement[0, y], displacement[1, y]
    for x in range(nx):
        column, shares[0, x] = _split(np.float32(np.int32(x)) - along_x[x], np.float32(nx))
        row, shares[1, x] = _split(np.float32(y) - along_y[x], np.float32(ny))
        corners[x] = np.int32(row * np.float32(nx + 3) + column)


@intrinsic
def _blend(_: Any, padded: Any, corner: Any, stride: Any, along_x: Any, along_y: Any) -> Any:
    """The weighted sum of 4 × 4 coefficients. numba would not load each row as one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        four, lane = ir.VectorType(ir.FloatType(), 4), ir.IntType(32)

        def vector(numbers: list[Any]) -> Any:
            packed = four(None)
            for index, number in enumerate(numbers):
                packed = builder.insert_element(packed, number, lane(index))
            return packed

        data = context.make_array(padded)(context, builder, values[0]).data
        pointer, total = builder.gep(data, [values[1]]), four([-0.0] * 4)
        for weight in cgutils.unpack_tuple(builder, values[4]):
            row = builder.load(builder.bitcast(pointer, four.as_pointer()), align=4)
            product = builder.fmul(row, vector([weight] * 4), flags=["contract"])
            total = builder.fadd(total, product, flags=["contract"])
            pointer = builder.gep(pointer, [values[2]])
        total = builder.fmul(total, vector(cgutils.unpack_tuple(builder, values[3])))
        a, b, c, d = (builder.extract_element(total, lane(index)) for index in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return numba.float32(padded, corner, stride, along_x, along_y), generate


@_compiled
def _forward(coefficients: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    count, ny, nx = coefficients.shape
    moved, stride = np.empty_like(coefficients), np.uint64(nx + 3)
    corners, shares = np.empty(nx, np.uint32), np.empty((2, nx), np.float32)
    w = np.empty((8, nx), np.float32)
    for member in range(count):
        padded = _with_halo(coefficients[member])
        for y in range(ny):
            _locate(displacement[member], y, corners, shares)
            for axis in range(2):  # Apart from the gathering below, so that it is vectorised.
                a, b, c, d = w[4 * axis], w[4 * axis + 1], w[4 * axis + 2], w[4 * axis + 3]
                for x in range(nx):
                    a[x], b[x], c[x], d[x] = _weights(shares[axis, x])
            for x in range(nx):
                along_x = w[0, x], w[1, x], w[2, x], w[3, x]
                along_y = w[4, x], w[5, x], w[6, x], w[7, x]
                moved[member, y, x] = _blend(
                    padded, np.uint64(corners[x]), stride, along_x, along_y
                )
    return moved


@_compiled
def _backward(
    coefficients: np.ndarray, displacement: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count, ny, nx = coefficients.shape
    of_coefficients, of_displacement = np.zeros_like(coefficients), np.empty_like(displacement)
    corners, shares = np.empty(nx, np.uint32), np.empty((2, nx), np.float32)
    stride = np.uint64(nx + 3)
    for member in range(count):
        padded = _with_halo(coefficients[member])
        spread = np.zeros_like(padded)
        for y in range(ny):
            _locate(displacement[member], y, corners, shares)
            for x in range(nx):
                corner, pull = np.uint64(corners[x]), gradient[member, y, x]
                along_x, along_y = _weights(shares[0, x]), _weights(shares[1, x])
                of_displacement[member, 0, y, x] = -pull * _blend(
                    padded, corner, stride, _slopes(shares[0, x]), along_y
                )
                of_displacement[member, 1, y, x] = -pull * _blend(
                    padded, corner, stride, along_x, _slopes(shares[1, x])
                )
                for row in range(4):
                    first, share = corner + np.uint64(row) * stride, pull * along_y[row]
                    for column in range(4):
                        spread[first + np.uint64(column)] += share * along_x[column]
        for row in range(ny + 3):
            source, target = spread[row * (nx + 3) :], of_coefficients[member, (row - 1) % ny]
            for x in range(nx):
                target[x] += source[x + 1]
            target[nx - 1] += source[0]
            target[0] += source[nx + 1]
            target[1] += source[nx + 2]
    return of_coefficients, of_displacement
