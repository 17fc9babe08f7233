"""The U-Net of Jakhar et al. (2025): periodic, with global attention at every resolution."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, padding=1, padding_mode="circular")


def _norm(channels: int, width: int) -> nn.GroupNorm:
    return nn.GroupNorm(width // 4, channels)


def _activated(inputs: int, outputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(_norm(inputs, width), nn.SiLU(), _convolution(inputs, outputs))


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.first = _activated(inputs, outputs, width)
        self.second = _activated(outputs, outputs, width)
        self.bias = nn.Sequential(nn.SiLU(), nn.Linear(4 * width, outputs))
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        return self.second(self.first(x) + self.bias(code)[:, :, None, None]) + self.shortcut(x)


class _Attention(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.norm, self.heads = _norm(channels, width), width // 8
        self.project, self.merge = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        tokens = self.project(self.norm(x).flatten(2).mT)
        query, key, value = tokens.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return x + self.merge(mixed.transpose(1, 2).flatten(2)).mT.view_as(x)


class _Stage(nn.ModuleList):
    """Units with attention after each, or with `ends_in_unit` between them."""

    def __init__(
        self, inputs: int, outputs: int, width: int, *, ends_in_unit: bool = False
    ) -> None:
        layers = [_Unit(inputs, outputs, width), _Attention(outputs, width)]
        layers += [_Unit(outputs, outputs, width), _Attention(outputs, width)]
        super().__init__([*layers, _Unit(outputs, outputs, width)] if ends_in_unit else layers)

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        for layer in self:
            x = layer(x, code)
        return x


class PaperNetwork(nn.Module):
    """Maps noisy (u, v), two conditioning fields and the noise step to the noise in (u, v).

    Args:
        width: Channels after the first convolution; a multiple of 8. The paper's is 32, with 4
            attention heads and 8 normalisation groups, and all of these scale with it.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        down = [width, 2 * width, 4 * width, 8 * width]
        up = [4 * width, 2 * width, width, width // 2]
        self.code = code = 4 * width
        self.embed = nn.Sequential(nn.Linear(code, code), nn.SiLU(), nn.Linear(code, code))
        self.lift = _convolution(4, width)
        self.down = nn.ModuleList(_Stage(a, b, width) for a, b in pairwise(down))
        self.halve = nn.ModuleList(_convolution(c, c, side=4, stride=2) for c in down[1:3])
        self.middle = nn.ModuleList(
            _Stage(down[3], c, width, ends_in_unit=True) for c in (down[3], up[0])
        )
        self.up = nn.ModuleList(_Stage(2 * a, b, width) for a, b in pairwise(up))
        self.doubling = nn.ModuleList(_convolution(c, c) for c in up[1:3])
        self.head = _activated(up[3], 2, width)

    def forward(self, fields: Tensor, step: Tensor) -> Tensor:
        half = self.code // 2
        phase = step[:, None] * 10_000 ** -(torch.arange(half, device=step.device) / half)
        code = self.embed(torch.cat([phase.sin(), phase.cos()], dim=1))
        x, skips = self.lift(fields), []
        for level, stage in enumerate(self.down):
            x = self.halve[level - 1](x) if level else x
            skips.append(x)
            x = stage(x, code)
        for stage in self.middle:
            x = stage(x, code)
        for level, stage in enumerate(self.up):
            x = self.doubling[level - 1](functional.interpolate(x, scale_factor=2)) if level else x
            x = stage(torch.cat([x, skips.pop()], dim=1), code)
        return self.head(x)
