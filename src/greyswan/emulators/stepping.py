"""Dynamic emulators that forecast the next snapshot, and draw the departure by diffusion."""

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators.diffusion import Denoiser, ModalDiffusion
from greyswan.emulators.emulator import Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.modes import fixed_once_trained
from greyswan.emulators.restoring import Restoring
from greyswan.emulators.spectral import SpectralEmulator
from greyswan.errors import GreyswanError
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

# Of the field's size. The shape of a smaller departure does not show in the climate or the tails.
GAUSSIAN_BELOW = 0.015
LONGEST_SIDE = 512


class SteppingEmulator(SpectralEmulator):
    """The part that does not depend on how the forecast is made.

    Attributes:
        miss: The size of the departure in the training record, as a share of the field's.
        size: Each mode's size in the forecasts.
    """

    miss: Tensor
    size: Tensor

    def __init__(self, grid: Grid, symmetries: Symmetries, kind: str, width: int) -> None:
        if max(grid.shape) > LONGEST_SIDE:
            raise GreyswanError(
                f"a dynamic emulator takes up to {LONGEST_SIDE} points a side, not "
                f"{max(grid.shape)}; coarsen the record, or use --kind static"
            )
        super().__init__(grid, symmetries, kind, width)
        denoiser = Denoiser(self.modes, widths=(width * 3 // 4,), depth=1, context=5)
        self.diffusion = ModalDiffusion(
            self.modes, [denoiser], sampler="few-step", steps=3, last=0.1
        )
        self.restoring = Restoring(self.modes)
        self.register_buffer("miss", torch.zeros(()))
        self.register_buffer("size", torch.ones(grid.modal_shape))

    def findings(self, spacing: float) -> dict[str, str | float]:
        return {"miss": float(self.miss), "departure_network": self._uses_network()}

    def _outcomes(self, examples: Examples) -> Examples:
        """Pairs of a forecast and the snapshot that it is of."""
        raise NotImplementedError

    def _ready_forecast(self, training: Examples) -> None:
        """The last that the forecast learns, before its departures are measured."""
        raise NotImplementedError

    def _departure_phase(self, share: float) -> Phase:
        def prepare(training: Examples) -> None:
            self._ready_forecast(training)
            expected, after = self._measured(self._outcomes(training), 2).unbind(1)
            self.size = self.modes.deviation(expected)
            self.miss = self.modes.size(after - expected).square().mean().sqrt()
            self.diffusion.measure(after - expected)

        def loss(pairs: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
            expected, after = pairs.unbind(1)
            return self.diffusion.loss(after - expected, self._context(expected), generator)

        return self._phase(
            "departure",
            self.diffusion,
            loss,
            share=share,
            span=2,
            batch=8,
            prepare=prepare,
            needed=self._uses_network,
            derive=self._outcomes,
        )

    def _departure(self, expected: Tensor, noise: Noise) -> Tensor:
        if self._uses_network():
            return self.diffusion.sample(noise, self._context(expected))
        return self.diffusion.sample_gaussian(noise)

    @fixed_once_trained
    def _uses_network(self) -> bool:
        return bool(self.miss > GAUSSIAN_BELOW)

    def _context(self, expected: Tensor) -> Tensor:
        """ω, u, v and the gradient of ω, each of unit size in the training record."""
        return self.modes.to_fields(self._filters() * expected[:, None])

    @fixed_once_trained
    def _filters(self) -> Tensor:
        filters = torch.cat([self.modes.colours, self.modes.gradient])
        return filters / self.modes.size(filters * self.size)
