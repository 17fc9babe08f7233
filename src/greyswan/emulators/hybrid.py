"""The hybrid emulator: an equation learned from a library of terms, and diffusion for the rest."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators.emulator import Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.identification import CLOSED, forecast, identify
from greyswan.emulators.library import LearnedEquation
from greyswan.emulators.stepping import SteppingEmulator
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

_DEFAULT_STEPS = 5_000
_ARRAYS = "coefficients", "active", "forcing", "rate", "gain"


class Hybrid(SteppingEmulator):
    """Its state is on the equation's working grid, so it carries any hidden modes."""

    care: Tensor
    hidden: Tensor

    def __init__(
        self, grid: Grid, symmetries: Symmetries, kind: str = "dynamic", *, width: int = 32
    ) -> None:
        super().__init__(grid, symmetries, kind, width)
        self._keep(LearnedEquation.empty(grid))

    @cached_property
    def equation(self) -> LearnedEquation:
        arrays = {name: self.get_buffer(name).cpu().numpy() for name in _ARRAYS}
        working = self.grid.doubled if self.hidden else self.grid
        return LearnedEquation(grid=self.grid, working=working, care=float(self.care), **arrays)

    def default_steps(self, snapshots: int) -> int:
        return min(_DEFAULT_STEPS, 3 * snapshots)

    def phases(self) -> list[Phase]:
        return [self._departure_phase(1)]

    def findings(self, spacing: float) -> dict[str, str | float]:
        return {
            "equation": self.equation.text(spacing),
            "hidden_modes": bool(self.hidden),
            **super().findings(spacing),
        }

    def encode(self, spectra: Tensor) -> Tensor:
        return self.grid.resize(super().encode(spectra), self.equation.working)

    def decode(self, state: Tensor) -> Tensor:
        return super().decode(self.equation.working.resize(state, self.grid))

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        assert previous is not None
        working, stepped = self.equation.working, self.equation.step(self._in_units(previous))
        later = torch.from_numpy(stepped).to(self.device) / self.scale
        expected = working.resize(later, self.grid)
        drawn = expected + self._departure(expected, noise)
        if self.miss > CLOSED:
            drawn = self.restoring(drawn)
        return later + self.grid.resize(drawn - expected, working)

    def _in_units(self, state: Tensor) -> np.ndarray:
        return (state * self.scale).cpu().numpy()

    def _keep(self, equation: LearnedEquation) -> None:
        values = {name: getattr(equation, name) for name in (*_ARRAYS, "care")}
        for name, value in {**values, "hidden": equation.working != self.grid}.items():
            kind = torch.complex64 if np.iscomplexobj(value) else None
            self.register_buffer(name, torch.tensor(value, dtype=kind, device=self.device))
        vars(self).pop("equation", None)

    def _ready_forecast(self, training: Examples) -> None:
        self._set_scale(training)
        self._keep(identify(self.grid, self.symmetries, training))
        self.restoring.measure(self._measured(training, 1)[:, 0])

    def _outcomes(self, examples: Examples) -> Examples:
        stretch = examples.first(self._most_measured, min(examples.longest_run, 64))
        found = forecast(self.equation, stretch)
        return Examples.of_windows(torch.from_numpy(np.stack([found.expected, found.after], 1)))
