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

from greyswan.emulators.fused import gated, normed, padded
from greyswan.hardware import working_precision

_CODE = 32  # Width of the noise level's code.


class _Shuffled(torch.autograd.Function):
    """Each sample's values in another order. The gradient is another such gathering."""

    @staticmethod
    def forward(context: Any, x: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        context.inverse = inverse
        return x.index_select(1, order)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return gradients[0].index_select(1, context.inverse), None, None


@lru_cache(maxsize=64)
def _folding(channels: int, ny: int, nx: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The order that takes fields (channel, y, x) to the network's first level, and its inverse."""
    places = torch.arange(channels * ny * nx, device=device).view(1, channels, ny, nx)
    order = _fold(places.permute(0, 2, 3, 1)).flatten()
    return order, order.argsort()


def _fold(x: Tensor) -> Tensor:
    """Move each 2 × 2 group of cells into the channels."""
    batch, ny, nx, _ = x.shape
    cells = x.reshape(batch, ny // 2, 2, nx // 2, -1).transpose(2, 3)
    return cells.reshape(batch, ny // 2, nx // 2, -1)


def _unfold(x: Tensor) -> Tensor:
    batch, ny, nx, _ = x.shape
    return x.reshape(batch, ny, nx, 2, -1).transpose(2, 3).reshape(batch, 2 * ny, 2 * nx, -1)


class _Convolution(nn.Module):
    """Of side 1, or of side 3 on an input with a halo. It works in its input's precision."""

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
        weight = weight.view(-1, 3, 3, x.shape[-1]).permute(0, 3, 1, 2)
        image = functional.conv2d(x.permute(0, 3, 1, 2), weight, self.bias.to(x.dtype))
        return image.permute(0, 2, 3, 1)


class _Block(nn.Module):
    """A residual block. Its gate multiplies features, yet its output is bounded."""

    def __init__(self, width: int, conditioned: bool) -> None:
        super().__init__()
        self.spread = _Convolution(width, 2 * width, 3)
        self.mix = _Convolution(width, width, 1, gain=0.3)
        self.gain = nn.Parameter(torch.zeros(_CODE, width)) if conditioned else None

    def forward(self, x: Tensor, code: Tensor | None) -> Tensor:
        gain = None if self.gain is None or code is None else 1 + code @ self.gain
        return self.mix(gated(self.spread(normed(x, gain)))).add_(x)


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
        batch, inputs, ny, nx = fields.shape
        x = _Shuffled.apply(fields.flatten(1), *_folding(inputs, ny, nx, fields.device))
        x = x.view(batch, ny // 2, nx // 2, -1).to(working_precision(fields.device))
        x = self.stem(padded(x))
        tiles = [
            size // period for size, period in zip(x.shape[1:], self.position.shape, strict=True)
        ]
        x = x + self.position.to(x.dtype).repeat(tiles)
        x = self.head(normed(self._descend(x, code, 0), None)).to(fields.dtype)
        order, inverse = _folding(x.shape[-1] // 4, ny, nx, fields.device)
        return _Shuffled.apply(x.flatten(1), inverse, order).view(batch, -1, ny, nx)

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
