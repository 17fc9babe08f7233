"""Time schemes, and the rule that chooses the step.

A scheme is a sequence of stages. Before each, a solver evaluates the tendency at the `probe`
state. The stage is then plain arithmetic on each Fourier mode:

    omega, memory, probe = stage(omega, memory, tendency, a, b)

where `a` (complex) and `b` (real) are the scheme's two coefficients. Stage 0 runs once, when a
member starts; the others make up one step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from greyswan.flow import runge_kutta
from greyswan.flow.equation import Equation
from greyswan.flow.grid import Grid
from greyswan.flow.runge_kutta import Registers, Stage


@dataclass(frozen=True)
class Scheme:
    """Stages, their coefficients for a step, and the factor by which a step scales a weak wave."""

    stages: tuple[Stage, ...]
    coefficients: Callable[[Equation, Grid, float], tuple[np.ndarray, np.ndarray]]
    amplification: Callable[[np.ndarray], np.ndarray]


def _half_step(equation: Equation, grid: Grid, dt: float) -> tuple[np.ndarray, np.ndarray]:
    rate = equation.wave_rate(grid) - equation.viscous_rate(grid) - equation.drag
    return np.exp(rate * dt / 2), np.full(grid.modal_shape, dt)


def _adams_bashforth(omega: Any, memory: Any, tendency: Any, linear: Any, gain: Any) -> Registers:
    # Added as an increment: in float32, 1 + linear would round away the slowest wave's damping.
    omega = omega + (linear * omega + (tendency * 1.5 - memory * 0.5) * gain)
    return omega, tendency, omega


def _semi_implicit(equation: Equation, grid: Grid, dt: float) -> tuple[np.ndarray, np.ndarray]:
    viscous = equation.viscous_rate(grid)
    gain = dt / (1 + dt * (equation.drag + viscous / 2))
    return gain * (equation.wave_rate(grid) - viscous - equation.drag), gain


SCHEMES = {
    # Integrating-factor Runge-Kutta: linear terms exact, fourth order otherwise.
    "rk4": Scheme(runge_kutta.STAGES, _half_step, lambda a: a * a),
    # Adams-Bashforth advection, Crank-Nicolson viscosity, backward-Euler drag, forward-Euler β.
    "py2d": Scheme((runge_kutta.start, _adams_bashforth), _semi_implicit, lambda a: 1 + a),
}

# A fixed step that turns modes by more radians than this has already lost the solution.
_HOPELESS_PHASE = 8.0
# Speeds beyond this, over ten times the default flows' fastest, count as a blow-up.
_TOP_SPEED = 250.0


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that a solver needs to go from one snapshot to the next.

    Attributes:
        spacing: Time between snapshots.
        step: The longest step allowed, or None to choose one before each snapshot from the
            member's own speed.
    """

    equation: Equation
    size: int = 64
    scheme: str = "rk4"
    spacing: float = 0.06
    step: float | None = None

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.size, self.size)

    @cached_property
    def ladder(self) -> tuple[np.ndarray, np.ndarray]:
        """The choices of steps per snapshot, and the highest `speed` that each may take on."""
        radians = self.spacing * self.grid.highest[0]  # Per snapshot, at unit speed.
        if self.step is not None:
            # The tolerance keeps 0.35 / 5e-4 at 700, on whichever side the quotient rounds.
            steps = np.array([math.ceil(self.spacing / self.step * (1 - 1e-9))])
            return steps, steps * _HOPELESS_PHASE / radians
        wave = self.spacing * max(abs(self.equation.beta), 5)
        steps, limits = runge_kutta.ladder(wave, _TOP_SPEED * radians)
        return steps, limits / radians

    def coefficients(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        return SCHEMES[self.scheme].coefficients(self.equation, self.grid, self.spacing / steps)

    def slowest_decay(self) -> float:
        """The smallest rate at which the scheme damps a weak wave; negative if it feeds one."""
        steps = int(self.ladder[0][0])
        factor = SCHEMES[self.scheme].amplification(self.coefficients(steps)[0])
        return float(-np.log(abs(factor[self.grid.kept]).max()) * steps / self.spacing)
