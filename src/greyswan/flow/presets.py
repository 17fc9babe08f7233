"""The two named flows, and how their members start."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from greyswan.flow.equation import Equation
from greyswan.flow.grid import Grid
from greyswan.flow.schemes import Problem
from greyswan.flow.symmetries import Symmetries

PY2D_STEP = 5e-4
# Snapshots after which members that began as near copies are unrelated, slow jets included.
FORGETTING = 2_000
_LONGEST_SPIN_UP = 150_000
_E_FOLDINGS = 18


@dataclass(frozen=True, kw_only=True)
class Flow:
    """A named flow with its parameters. The defaults are those of Jakhar et al. (2025)."""

    name: str = "jets"
    grid: int = 64
    reynolds: float = Equation.reynolds
    drag: float = Equation.drag
    beta: float = Equation.beta
    forcing: tuple[int, int] = Equation.forcing
    spacing: float = Problem.spacing
    step: float | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Flow":
        """The flow that stored settings describe."""
        return cls(**{**settings, "forcing": tuple(settings["forcing"])})

    @property
    def symmetries(self) -> Symmetries:
        return Symmetries.of_forcing(*self.forcing)

    @property
    def problem(self) -> Problem:
        paper = self.name == "paper"
        equation = Equation(
            reynolds=self.reynolds,
            drag=self.drag,
            beta=self.beta,
            forcing=self.forcing,
            sign=-1 if paper else 1,
        )
        # py2d's step is part of the paper's climate, so it shrinks only where it would be unstable.
        step = self.step or (PY2D_STEP * min(1, 128 / self.grid) if paper else None)
        scheme = "py2d" if paper else "rk4"
        return Problem(
            equation=equation, size=self.grid, scheme=scheme, spacing=self.spacing, step=step
        )

    @property
    def has_spun_up_states(self) -> bool:
        """Whether the shipped states are of this climate. Finer grids resolve the same one."""
        ours, theirs = self.problem, Flow(name="paper").problem
        return ours.equation == theirs.equation and ours.step == theirs.step and self.grid >= 64

    def spin_up(self, *, cold: bool) -> int:
        """Snapshots to discard: after a cold start, until the slowest mode has forgotten it."""
        duration = FORGETTING * Problem.spacing
        if cold:
            slowest = _E_FOLDINGS / (_LONGEST_SPIN_UP * Problem.spacing)
            duration = max(duration, _E_FOLDINGS / max(self.problem.slowest_decay(), slowest))
        return math.ceil(round(duration / self.spacing, 6))

    def cold_start(self, generator: np.random.Generator) -> np.ndarray:
        """The spectrum of a weak, smooth random field."""
        return _smooth_noise(self.problem.grid, generator)

    def warm_start(self, generator: np.random.Generator) -> np.ndarray:
        """The spectrum of a shipped state of the `paper` flow, under a symmetry and kicked."""
        with (files("greyswan.flow") / "data" / "paper_spun_up.npy").open("rb") as file:
            field = generator.choice(np.load(file))
        shipped, grid = Grid(*field.shape), self.problem.grid
        spectrum = shipped.resize(shipped.to_modal(field), grid)
        return kick(
            grid, self.symmetries.random_images(grid, spectrum[None], generator)[0], generator
        )


def kick(grid: Grid, spectrum: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Add smooth noise with a thousandth of the default flows' typical vorticity."""
    return spectrum + 0.01 * _smooth_noise(grid, generator)


def _smooth_noise(grid: Grid, generator: np.random.Generator) -> np.ndarray:
    spectrum = grid.to_modal(generator.standard_normal(grid.shape)) * np.exp(-grid.k2 / 64)
    return spectrum / grid.to_nodal(spectrum).std()
