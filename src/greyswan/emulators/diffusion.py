"""The compact models' diffusion over Fourier modes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.emulator import Noise
from greyswan.emulators.modes import Modes, power
from greyswan.emulators.samplers import SAMPLERS

_LAST_LEVEL = 0.08  # Of the span: the noise that the last step removes.


class ModalDiffusion(nn.Module):
    """A diffusion model whose Gaussian part is exact, so that its network learns only the rest.

    The noise is white, of size σ. A mode of standard deviation s is divided by s and is at the
    angle atan(σ/s). The network estimates the slope of `samplers`, which is zero for Gaussian
    data, so an untrained model already has the right mean and spectrum.

    Args:
        context: How many fields the model is conditioned on.
        steps: The default number of sampling steps.
    """

    mean: Tensor
    deviation: Tensor
    span: Tensor

    def __init__(
        self, modes: Modes, *, widths: Sequence[int], depth: int, steps: int, context: int = 0
    ) -> None:
        super().__init__()
        self.modes, self.sampler, self.steps = modes, "few-step", steps
        self.network = modes.network(4 + context, 4, widths, depth, conditioned=True)
        shape = modes.grid.modal_shape
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.complex64))
        self.register_buffer("deviation", torch.ones(shape))
        self.register_buffer("span", torch.tensor([-1.0, 1.0]))

    def measure(self, spectra: Tensor) -> None:
        """Take each mode's mean and deviation from examples, and the span of log σ from those."""
        self.mean = self.modes.mean(spectra)
        self.deviation = self.modes.deviation(spectra - self.mean)
        logs = self.deviation[self.modes.kept > 0].log()
        self.span = torch.stack([logs.quantile(0.1).maximum(logs.max() - 7) - 1, logs.max() + 0.5])

    def loss(
        self, spectra: Tensor, context: Tensor | None, generator: np.random.Generator
    ) -> Tensor:
        """The squared error of the slope, in the modes that are taking shape at each level."""
        count = len(spectra)
        levels = self.span.new_tensor((np.arange(count) + generator.random(count)) / count)
        angles = self._angles(levels)
        cos, sin = angles.cos(), angles.sin()
        clean = (spectra - self.mean) / self.deviation
        noise = self.modes.white(Noise([generator] * count, spectra.device))
        error = self._slope(cos * clean + sin * noise, levels, context) - (
            cos * noise - sin * clean
        )
        weight = (cos * sin) ** 2 * self.modes.share
        return ((power(error) * weight).sum((1, 2)) / weight.sum((1, 2))).mean()

    def sample(self, noise: Noise, context: Tensor | None = None) -> Tensor:
        levels = torch.linspace(1, _LAST_LEVEL, self.steps, device=self.mean.device)
        angles = torch.cat([self._angles(levels), torch.zeros_like(self.deviation)[None]])
        clean = SAMPLERS[self.sampler](
            lambda y, step: self._slope(y, levels[step : step + 1], context),
            angles,
            lambda: self.modes.white(noise),
        )
        return clean * self.deviation + self.mean

    def _angles(self, levels: Tensor) -> Tensor:
        """Each mode's angle at noise levels that run from 0 to 1 across the span."""
        sigma = (self.span[0] + levels * (self.span[1] - self.span[0])).exp()
        return torch.atan2(sigma[:, None, None], self.deviation)

    def _slope(self, y: Tensor, levels: Tensor, context: Tensor | None) -> Tensor:
        """The network sees the Gaussian estimates of ω, u and v, and the band now taking shape.

        Its outputs return through the same filters, as the gradient of an energy would.
        """
        modes, angles = self.modes, self._angles(levels)[:, None]
        cos, sin = angles.cos(), angles.sin()
        colours = torch.cat([modes.kept[None], modes.velocity]) * self.deviation
        band = cos * sin * modes.kept
        inward, outward = (torch.cat([colours * factor, band], dim=1) for factor in (cos, sin))
        fields = modes.to_fields(inward / modes.size(inward) * y[:, None])
        if context is not None:
            fields = torch.cat([fields, context], dim=1)
        outward = outward * (0.5 * modes.size(band) / modes.size(outward * cos))
        return (modes.to_spectra(self.network(fields, 4 * levels - 2)) * outward).sum(1)
