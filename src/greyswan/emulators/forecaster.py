"""The compact dynamic model's estimate of the next snapshot's mean."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.emulator import Noise
from greyswan.emulators.modes import Modes, power

INPUTS = 5
_CLEAN_SHARE = 0.3  # The first part of training sees clean inputs only.
_LARGE_SCALE, _SMALL_SCALE = 3, 0.4  # A wavenumber, and a share of the highest.


class Forecaster(nn.Module):
    """A least-squares linear map of each mode, plus a network for what that leaves over."""

    propagator: Tensor
    offset: Tensor
    size: Tensor
    leftover: Tensor

    def __init__(self, modes: Modes, *, widths: Sequence[int], depth: int) -> None:
        super().__init__()
        self.modes = modes
        self.network = modes.network(INPUTS, 2, widths, depth, conditioned=False)
        for name in ("propagator", "offset"):
            self.register_buffer(name, torch.zeros(modes.grid.modal_shape, dtype=torch.complex64))
        for name in ("size", "leftover"):
            self.register_buffer(name, torch.ones(modes.grid.modal_shape))

    def measure(self, pairs: Tensor) -> None:
        """Fit the linear map to consecutive snapshots, (pair, 2, ky, kx)."""
        modes, (before, after) = self.modes, pairs.unbind(1)
        mean_before, mean_after = modes.mean(before), modes.mean(after)
        covariance = modes.pooled(((after - mean_after) * (before - mean_before).conj()).mean(0))
        self.propagator = covariance / modes.deviation(before - mean_before) ** 2
        self.offset = mean_after - self.propagator * mean_before
        self.size = modes.deviation(before)
        self.leftover = modes.deviation(after - self.propagator * before - self.offset)

    def features(self, spectra: Tensor) -> Tensor:
        """ω, u, v and the gradient of ω, each of unit size in the training record."""
        filters = torch.cat([self.modes.kept[None], self.modes.velocity, self.modes.gradient])
        return self.modes.to_fields(
            filters / self.modes.size(filters * self.size) * spectra[:, None]
        )

    def forward(self, spectra: Tensor) -> Tensor:
        # One output has the leftover's spectrum; the other is flat where the leftover is strong.
        typical = self.modes.size(self.leftover)
        filters = torch.stack(
            [self.leftover, self.leftover * typical / self.leftover.hypot(typical)]
        )
        outputs = self.modes.to_spectra(self.network(self.features(spectra)))
        return (
            self.propagator * spectra + self.offset + (outputs * (filters * self.modes.kept)).sum(1)
        )

    def loss(self, triples: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
        """The error in the last of three snapshots, forecast from the middle one.

        A rollout feeds the model its own errors. So a quarter of the inputs are its own forecasts
        and another quarter carry patches of small-scale noise, always with clean targets.
        """
        inputs, quarter = triples[:, 1].clone(), len(triples) // 4
        if spent > _CLEAN_SHARE:
            with torch.no_grad():
                inputs[:quarter] = self(triples[:quarter, 0])
            inputs[-quarter:] += self._patches(Noise([generator] * quarter, inputs.device))
        # Between counting modes by variance and alike, with more on those that make u and v.
        weight = self.modes.share / self.leftover**0.8 / self.modes.k.sqrt()
        weight = weight / (weight * self.leftover**2).sum()
        return ((power(self(inputs) - triples[:, 2]) * weight).sum((1, 2)) + 1e-12).sqrt().mean()

    def _patches(self, noise: Noise) -> Tensor:
        modes = self.modes
        smooth = modes.to_fields(modes.white(noise) * (modes.k < _LARGE_SCALE))
        envelope = (smooth / smooth.std()).relu().square() / 2
        fine = modes.to_fields(
            modes.white(noise) * (modes.k > _SMALL_SCALE * min(modes.grid.highest))
        )
        return 0.3 * modes.to_spectra(fine * envelope) * self.size * modes.kept
