"""The steps between a block's convolutions, each in one pass over memory on a CPU.

Tensors are (batch, y, x, channel). Each step also has a plain form, for any device and any width.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from greyswan.flow.lanes import Index, Real, Rows, kernel, loop, routine, run

_WORTH_COMPILING = 16  # Channels.


def padded(x: Tensor) -> Tensor:
    """With a periodic halo of one cell."""
    batch, ny, nx, channels = x.shape
    # Gathering rows is several times faster than circular padding, above all in reverse.
    rows = x.reshape(-1, channels).index_select(0, _halo(batch, ny, nx, x.device))
    return rows.view(batch, ny + 2, nx + 2, channels)


def normed(x: Tensor, gain: Tensor | None) -> Tensor:
    """gain · x / √(1 + mean x²), `padded`: linear for weak features, bounded for strong ones.

    Args:
        gain: Float32, (batch or 1, channel).
    """
    if not _suits(x, x.shape[-1]):
        return normed_plainly(x, gain)
    gain = torch.ones(x.shape[-1]) if gain is None else gain
    return _Normed.apply(x.contiguous(), gain.expand(len(x), -1).contiguous())


def normed_plainly(x: Tensor, gain: Tensor | None) -> Tensor:
    x = x * (1 + (x * x).mean(-1, keepdim=True)).rsqrt()
    return padded(x if gain is None else x * gain.to(x.dtype)[:, None, None])


def gated(x: Tensor) -> Tensor:
    """The first half of the channels times the second, which is held between −1 and 1."""
    return _Gated.apply(x.contiguous()) if _suits(x, x.shape[-1] // 2) else gated_plainly(x)


def gated_plainly(x: Tensor) -> Tensor:
    value, gate = x.chunk(2, dim=-1)
    return value * functional.hardtanh(gate)


def _suits(x: Tensor, channels: int) -> bool:
    return x.device.type == "cpu" and channels >= _WORTH_COMPILING and channels % 8 == 0


@lru_cache(maxsize=64)
def _halo(batch: int, ny: int, nx: int, device: torch.device) -> Tensor:
    rows, columns = (torch.arange(-1, n + 1, device=device) % n for n in (ny, nx))
    first = torch.arange(batch, device=device)[:, None, None] * ny
    return ((first + rows[:, None]) * nx + columns).flatten()


class _Normed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, gain: Tensor) -> Tensor:
        context.save_for_backward(x, gain)
        batch, ny, nx, channels = x.shape
        out = x.new_empty(batch, ny + 2, nx + 2, channels)
        _apply(_norm, x, gain, out)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        x, gain = context.saved_tensors
        of_x, of_gain, scratch = (
            torch.empty_like(x),
            torch.zeros_like(gain),
            torch.zeros(x.shape[1:]),
        )
        _apply(_norm_back, x, gain, gradients[0].contiguous(), of_x, of_gain, scratch)
        return of_x, of_gain


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        out = x.new_empty(*x.shape[:-1], x.shape[-1] // 2)
        _apply(_gate, out, x)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (x,) = context.saved_tensors
        _apply(_gate_back, gradients[0].contiguous(), x, of_x := torch.empty_like(x))
        return of_x


Shape = tuple[Index, Index, Index]
Cells = Callable[[Index], Rows]


def _scale(x: Real) -> Real:
    return ((x * x).mean() + 1.0).inverse_root()


def _norm(cells: Cells, plain: Cells, shape: Shape, *arrays: Index) -> None:
    (batch, ny, nx), x, gain, out = shape, cells(arrays[0]), plain(arrays[1]), cells(arrays[2])
    for member in loop(0, batch):
        own, top = gain[member], member * (ny + 2) * (nx + 2)
        for row in loop(0, ny):
            source, target = (member * ny + row) * nx, top + (row + 1) * (nx + 2)
            for column in loop(0, nx):
                value = x[source + column]
                out[target + column + 1] = value * _scale(value) * own
            out[target], out[target + nx + 1] = out[target + nx], out[target + 1]
        for column in loop(0, nx + 2):
            first, last = top + column, top + (ny + 1) * (nx + 2) + column
            out[first], out[last] = out[first + ny * (nx + 2)], out[first + nx + 2]


def _norm_back(cells: Cells, plain: Cells, shape: Shape, *arrays: Index) -> None:
    (batch, ny, nx), (x, of_out, of_x) = shape, (cells(arrays[i]) for i in (0, 2, 3))
    gain, of_gain, total = (plain(arrays[i]) for i in (1, 4, 5))
    for member in loop(0, batch):
        for row in loop(0, ny + 2):
            source, target = (member * (ny + 2) + row) * (nx + 2), (row + ny + -1) % ny * nx
            for column in loop(0, nx):
                total[target + column] += of_out[source + column + 1]
            total[target + nx + -1] += of_out[source]
            total[target] += of_out[source + nx + 1]
        for cell in loop(0, ny * nx):
            value, pull = x[place := member * ny * nx + cell], total[cell]
            value, total[cell] = value * (scale := _scale(value)), 0.0
            of_gain[member] += pull * value
            pull = pull * gain[member]
            of_x[place] = (pull - value * (pull * value).mean()) * scale


def _gate(cells: Cells, _: Cells, shape: Shape, *arrays: Index) -> None:
    out, x = map(cells, arrays[:2])
    for cell in loop(0, shape[0] * shape[1] * shape[2]):
        out[cell] = x[2 * cell] * x[2 * cell + 1].within(1.0)


def _gate_back(cells: Cells, _: Cells, shape: Shape, *arrays: Index) -> None:
    of_out, x, of_x = map(cells, arrays[:3])
    for cell in loop(0, shape[0] * shape[1] * shape[2]):
        pull, value, gate = of_out[cell], x[2 * cell], x[2 * cell + 1]
        of_x[2 * cell] = pull * gate.within(1.0)
        of_x[2 * cell + 1] = pull * value * abs(gate).is_below(1.0)


_STEPS = _norm, _norm_back, _gate, _gate_back


def _any_step(channels: int, is_half: bool, number: Index, *rest: Any) -> None:
    for own, step in enumerate(_STEPS):
        with number.equals(own):
            step(
                lambda address: Rows(address, channels, is_half),
                lambda address: Rows(address, channels, False),
                rest[:3],
                *rest[3:],
            )


@cache
def _compile(channels: int, is_half: bool) -> Callable[..., None]:
    name = routine(_any_step, channels, is_half)

    @kernel(name)
    def step(*arguments: Any) -> None:
        run(name, arguments)

    return step


def _apply(step: Any, *tensors: Tensor) -> None:
    """The first tensor gives the sizes. One kernel has every step, so that it is compiled once."""
    *shape, channels = tensors[0].shape
    addresses = [tensor.data_ptr() for tensor in tensors] + [0] * (6 - len(tensors))
    _compile(channels, tensors[0].dtype == torch.bfloat16)(_STEPS.index(step), *shape, *addresses)
