"""The compact dynamic emulator."""

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators.emulator import Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.forecaster import Forecaster
from greyswan.emulators.stepping import SteppingEmulator
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

_DEFAULT_STEPS = 7_000
_FORECAST_SHARE = 0.6


class CompactDynamic(SteppingEmulator):
    """Forecasts with a `Forecaster`, which is given no coefficient and no list of terms."""

    def __init__(
        self, grid: Grid, symmetries: Symmetries, kind: str = "dynamic", *, width: int = 32
    ) -> None:
        super().__init__(grid, symmetries, kind, width)
        self.forecaster = Forecaster(self.modes, widths=(width // 2,))

    def default_steps(self, snapshots: int) -> int:
        return min(_DEFAULT_STEPS, 4 * snapshots)

    def phases(self) -> list[Phase]:
        def prepare(training: Examples) -> None:
            self._set_scale(training)
            pairs = self._measured(training, 2)
            self.forecaster.measure(pairs)
            self.restoring.measure(pairs[:, 0])

        forecast = self._phase(
            "forecast",
            self.forecaster,
            self.forecaster.loss,
            share=_FORECAST_SHARE,
            span=3,
            batch=4,
            prepare=prepare,
        )
        return [forecast, self._departure_phase(1 - _FORECAST_SHARE)]

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        assert previous is not None
        coins = noise.coins()
        expected = self.forecaster(self.modes.mirrored(previous, coins))
        drawn = expected + self._departure(expected, noise)
        return self.restoring(self.modes.mirrored(drawn, coins, back=True))

    def _ready_forecast(self, training: Examples) -> None:
        self.forecaster.calibrate(self._images(training))

    @torch.no_grad()
    def _outcomes(self, examples: Examples) -> Examples:
        pairs = self._images(examples)
        pairs[:, 0] = self.forecaster.in_batches(pairs[:, 0])
        return Examples.of_windows((pairs * self.scale).cpu())

    def _images(self, examples: Examples) -> Tensor:
        pairs = self._measured(examples, 2)
        return self.symmetries.random_images(self.grid, pairs, np.random.default_rng(0))
