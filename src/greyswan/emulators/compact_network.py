"""The compact models' network: a small periodic U-Net that trains in minutes on a CPU.

Inside, tensors are (batch, y, x, channel), the layout in which CPU convolutions are fastest.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from greyswan.emulators.hardware import working_precision

_CODE = 32  # Width of the noise level's code.


class _SoftNorm(torch.autograd.Function):
    """x / √(1 + mean x²) over channels: linear for weak features, bounded for strong ones.

    The gradient is written out because autograd's costs half as much as a convolution.
    """

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        scale = _channel_mean(x * x).add_(1).rsqrt_()
        y = x * scale
        context.save_for_backward(y, scale)
        return y

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (y, scale), (gradient,) = context.saved_tensors, gradients
        return (gradient - y * _channel_mean(gradient * y)).mul_(scale)


soft_norm = _SoftNorm.apply


def _channel_mean(x: Tensor) -> Tensor:
    return x @ x.new_full((x.shape[-1], 1), 1 / x.shape[-1])


@lru_cache(maxsize=64)
def _halo(batch: int, ny: int, nx: int, device: torch.device) -> Tensor:
    rows, columns = (torch.arange(-1, n + 1, device=device) % n for n in (ny, nx))
    first = torch.arange(batch, device=device)[:, None, None] * ny
    return ((first + rows[:, None]) * nx + columns).flatten()


def _fold(x: Tensor) -> Tensor:
    """Move each 2 × 2 group of cells into the channels."""
    batch, ny, nx, _ = x.shape
    cells = x.reshape(batch, ny // 2, 2, nx // 2, -1).transpose(2, 3)
    return cells.reshape(batch, ny // 2, nx // 2, -1)


def _unfold(x: Tensor) -> Tensor:
    batch, ny, nx, _ = x.shape
    return x.reshape(batch, ny, nx, 2, -1).transpose(2, 3).reshape(batch, 2 * ny, 2 * nx, -1)


class _Convolution(nn.Module):
    """A periodic convolution of side 1 or 3, in the precision of its input."""

    def __init__(self, inputs: int, outputs: int, side: int, gain: float = 1.0) -> None:
        super().__init__()
        fan_in = side * side * inputs
        self.side = side
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) * gain / math.sqrt(fan_in))
        self.bias = nn.Parameter(torch.zeros(outputs)) if side == 3 else None

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.to(x.dtype)
        if self.bias is None:
            return functional.linear(x, weight)
        batch, ny, nx, channels = x.shape
        # Gathering rows is several times faster than circular padding, above all in reverse.
        padded = x.reshape(-1, channels).index_select(0, _halo(batch, ny, nx, x.device))
        image = padded.view(batch, ny + 2, nx + 2, channels).permute(0, 3, 1, 2)
        weight = weight.view(-1, 3, 3, channels).permute(0, 3, 1, 2)
        return functional.conv2d(image, weight, self.bias.to(x.dtype)).permute(0, 2, 3, 1)


class _Block(nn.Module):
    """A residual block. Its gate multiplies features, yet its output is bounded."""

    def __init__(self, width: int, conditioned: bool) -> None:
        super().__init__()
        self.spread = _Convolution(width, 2 * width, 3)
        self.mix = _Convolution(width, width, 1, gain=0.3)
        self.gain = nn.Parameter(torch.zeros(_CODE, width)) if conditioned else None

    def forward(self, x: Tensor, code: Tensor | None) -> Tensor:
        features = soft_norm(x)
        if self.gain is not None and code is not None:
            features = features * (1 + code @ self.gain).to(x.dtype)[:, None, None]
        value, gate = self.spread(features).chunk(2, dim=-1)
        return x + self.mix(value * functional.hardtanh(gate))


class CompactNetwork(nn.Module):
    """Maps fields (batch, inputs, y, x) to fields (batch, outputs, y, x), and starts at zero.

    Args:
        widths: Channels at each level. The first level has half the grid's resolution, and each
            side of the grid must be a multiple of 2 ** len(widths).
        depth: Blocks at each level, on the way down and again on the way up.
        period: Cells along y and x after which the learned position code repeats.
        conditioned: Whether `forward` takes a noise level, a number of order one per sample.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        widths: Sequence[int],
        depth: int,
        period: tuple[int, int],
        conditioned: bool,
    ) -> None:
        super().__init__()

        def levels(widths: Sequence[int]) -> list[nn.ModuleList]:
            return [nn.ModuleList(_Block(w, conditioned) for _ in range(depth)) for w in widths]

        pairs = list(pairwise(widths))
        self.stem = _Convolution(4 * inputs, widths[0], 3)
        self.position = nn.Parameter(torch.zeros(period[0] // 2, period[1] // 2, widths[0]))
        self.down, self.up = nn.ModuleList(levels(widths)), nn.ModuleList(levels(widths[:-1]))
        self.coarsen = nn.ModuleList(_Convolution(4 * fine, wide, 1) for fine, wide in pairs)
        self.refine = nn.ModuleList(_Convolution(wide, 4 * fine, 1, 0.5) for fine, wide in pairs)
        self.head = _Convolution(widths[0], 4 * outputs, 3, gain=0.0)

    def forward(self, fields: Tensor, level: Tensor | None = None) -> Tensor:
        code = None
        if level is not None:
            phase = level[:, None] * torch.linspace(0.2, 3, _CODE // 2, device=level.device)
            code = torch.cat([phase.sin(), phase.cos()], dim=1)
        x = self.stem(_fold(fields.permute(0, 2, 3, 1).to(working_precision(fields.device))))
        tiles = [
            size // period for size, period in zip(x.shape[1:], self.position.shape, strict=True)
        ]
        x = x + self.position.to(x.dtype).repeat(tiles)
        x = self.head(soft_norm(self._descend(x, code, 0)))
        return (
            _unfold(x).permute(0, 3, 1, 2).to(fields.dtype, memory_format=torch.contiguous_format)
        )

    def _descend(self, x: Tensor, code: Tensor | None, level: int) -> Tensor:
        for block in self.down[level].children():
            x = block(x, code)
        if level < len(self.up):
            coarse = self._descend(self.coarsen[level](_fold(x)), code, level + 1)
            x = x + _unfold(self.refine[level](coarse))
            for block in self.up[level].children():
                x = block(x, code)
        return x


def hidden_matrices(module: nn.Module) -> list[nn.Parameter]:
    """The weights that Muon trains: those of every convolution but a network's first and last."""
    return [
        layer.weight
        for name, layer in module.named_modules()
        if isinstance(layer, _Convolution) and not name.endswith(("stem", "head"))
    ]
