"""Diffusion over Fourier modes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.emulator import Noise
from greyswan.emulators.modes import Modes, fixed_once_trained, power
from greyswan.emulators.samplers import SAMPLERS

_LEAST_RING = 0.2  # A smaller r⁴ is within the sampling error of a Gaussian mode's.
# The noise, in deviations of the modes that a coarse grid lacks, that hides them. Those modes
# follow the large scales, so by a later handover a sample would have left out part of them.
_DROWNED = 6.0


@dataclass(frozen=True)
class _Level:
    """All that a denoiser needs of some noise levels. The first axis is the level's."""

    code: Tensor
    cos: Tensor
    sin: Tensor
    inward: Tensor
    outward: Tensor
    radius: Tensor


class Denoiser(nn.Module):
    """Estimates the slope of `samplers`, on its own grid.

    Each mode alone is modelled as a ring of radius r blurred by a Gaussian, whose slope is known.
    A turbulent mode has r = 0 and no slope, and a steady wave has r near 1. The network adds what
    the modes know of each other. It sees the Gaussian estimates of ω, u and v, and the band now
    taking shape. Its outputs return through the same filters, as the gradient of an energy would.

    Args:
        context: How many fields it is conditioned on.
    """

    def __init__(
        self, modes: Modes, *, widths: Sequence[int], depth: int, context: int = 0
    ) -> None:
        super().__init__()
        self.modes = modes
        self.network = modes.network(4 + context, 4, widths, depth, conditioned=True)

    def level(self, code: Tensor, angles: Tensor, deviation: Tensor, radius: Tensor) -> _Level:
        modes, cos, sin = self.modes, angles.cos()[:, None], angles.sin()[:, None]
        colours, band = modes.colours * deviation, cos * sin * modes.kept
        inward, outward = (torch.cat([colours * factor, band], dim=1) for factor in (cos, sin))
        inward = inward / modes.size(inward)
        outward = outward * (0.5 * modes.size(band) / modes.size(outward * cos))
        return _Level(code, cos[:, 0], sin[:, 0], inward, outward, radius)

    def forward(self, y: Tensor, level: _Level, context: Tensor | None) -> Tensor:
        fields = self.modes.to_fields(level.inward * y[:, None])
        if context is not None:
            fields = torch.cat([fields, context], dim=1)
        learned = self.modes.to_spectra(self.network(fields, level.code)) * level.outward
        return learned.sum(1) + ring_slope(y, level.cos, level.sin, level.radius)


def ring_slope(y: Tensor, cos: Tensor, sin: Tensor, radius: Tensor) -> Tensor:
    """For modes r·e^(iφ) + √(1 − r²)·n, with I₁(κ)/I₀(κ) ≈ κ/(½ + √(κ² + 9/4)) (Amos, 1974)."""
    seen = cos * radius
    variance = 1 - seen**2
    pull = 2 * seen / variance
    return y * (
        sin * radius / variance * (seen - pull / (0.5 + (pull**2 * power(y) + 2.25).sqrt()))
    )


class ModalDiffusion(nn.Module):
    """A diffusion model whose Gaussian part is exact, so that its networks learn only the rest.

    The noise is white, of size σ. A mode of standard deviation s is divided by s and is at the
    angle atan(σ/s). So an untrained model already has the right mean and spectrum. Levels run
    from 0 to 1 across the span of log σ.

    Args:
        denoisers: One on the whole grid, which may follow one on a coarser grid.
        sampler: The default one, which takes `steps` steps.
        last: The level of the noise that the last step removes.

    Attributes:
        handover: The level below which a second denoiser takes over.
    """

    mean: Tensor
    deviation: Tensor
    radius: Tensor
    span: Tensor
    handover: Tensor

    def __init__(
        self, modes: Modes, denoisers: Sequence[Denoiser], *, sampler: str, steps: int, last: float
    ) -> None:
        super().__init__()
        self.modes, self.sampler, self.steps, self.last = modes, sampler, steps, last
        self.denoisers = nn.ModuleList(denoisers)
        shape = modes.grid.modal_shape
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.complex64))
        self.register_buffer("deviation", torch.ones(shape))
        self.register_buffer("radius", torch.zeros(shape))
        self.register_buffer("span", torch.tensor([-1.0, 1.0]))
        self.register_buffer("handover", torch.tensor(0.5 * (len(denoisers) > 1)))

    def measure(self, spectra: Tensor) -> None:
        """Take each mode's moments from examples, and the span of log σ from those."""
        modes = self.modes
        self.mean = modes.mean(spectra)
        self.deviation = modes.deviation(spectra - self.mean)
        squares = power((spectra - self.mean) / self.deviation)
        fourth = modes.symmetries.pool(2 * squares.mean(0) ** 2 - squares.square().mean(0))
        self.radius = (fourth.clamp(max=0.9999) * (fourth > _LEAST_RING)) ** 0.25
        logs = self.deviation[modes.kept > 0].log()
        low, high = logs.quantile(0.1).maximum(logs.max() - 7) - 1, logs.max() + 0.5
        self.span = torch.stack([low, high])
        if len(self.denoisers) > 1:
            coarse = self._denoiser(0).modes
            lacking = modes.kept - coarse.grid.resize(coarse.kept, modes.grid)
            drowned = (_DROWNED * (self.deviation * lacking).max()).log()
            self.handover = ((drowned - low) / (high - low)).clamp(0.2, 0.9)

    def loss(
        self, spectra: Tensor, context: Tensor | None, generator: np.random.Generator, part: int = 0
    ) -> Tensor:
        """One denoiser's squared error, in the modes that are taking shape at each level."""
        count, denoiser = len(spectra), self._denoiser(part)
        high, low = [1.0, float(self.handover), 0.0][part : part + 2]
        shares = (np.arange(count) + generator.random(count)) / count
        level = self._level(part, self.span.new_tensor(low + shares * (high - low)))
        modes, cos, sin = denoiser.modes, level.cos, level.sin
        clean = self.modes.grid.resize((spectra - self.mean) / self.deviation, modes.grid)
        noise = modes.white(Noise([generator] * count, spectra.device))
        error = denoiser(cos * clean + sin * noise, level, context) - (cos * noise - sin * clean)
        weight = (cos * sin) ** 2 * modes.share
        return ((power(error) * weight).sum((1, 2)) / weight.sum((1, 2))).mean()

    def sample(self, noise: Noise, context: Tensor | None = None) -> Tensor:
        angles, path = self._path(self.steps)

        def slope(y: Tensor, step: int) -> Tensor:
            denoiser, level = path[step]
            own, whole = denoiser.modes.grid, self.modes.grid
            return own.resize(denoiser(whole.resize(y, own), level, context), whole)

        clean = SAMPLERS[self.sampler](slope, angles, lambda: self.modes.white(noise))
        return clean * self.deviation + self.mean

    def sample_gaussian(self, noise: Noise) -> Tensor:
        """What `sample` gives when the slope is zero, without its steps."""
        return self.modes.white(noise) * self.deviation + self.mean

    @fixed_once_trained
    def _path(self, steps: int) -> tuple[Tensor, list[tuple[Denoiser, _Level]]]:
        levels = torch.linspace(1, self.last, steps, device=self.mean.device)
        angles = torch.cat([self._angles(levels), torch.zeros_like(self.deviation)[None]])
        parts = (levels < self.handover).int().tolist()
        return angles, [
            (self._denoiser(part), self._level(part, level[None]))
            for part, level in zip(parts, levels, strict=True)
        ]

    def _denoiser(self, part: int) -> Denoiser:
        denoiser = self.denoisers[part]
        assert isinstance(denoiser, Denoiser)
        return denoiser

    def _level(self, part: int, levels: Tensor) -> _Level:
        denoiser, tables = self._denoiser(part), (self._angles(levels), self.deviation, self.radius)
        own = [self.modes.grid.resize(table, denoiser.modes.grid) for table in tables]
        return denoiser.level(4 * levels - 2, *own)

    def _angles(self, levels: Tensor) -> Tensor:
        sigma = (self.span[0] + levels * (self.span[1] - self.span[0])).exp()
        return torch.atan2(sigma[:, None, None], self.deviation)
