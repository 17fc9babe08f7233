"""Forced, damped vorticity on a β-plane.

    ∂ω/∂t + u·∇ω = ∇²ω/Re − drag·ω + sign·(F − βv),    F = kx cos(kx x) + ky cos(ky y)

Both solvers call the functions here, one with tensors and one with the kernel's lanes, so these
use nothing but arithmetic.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from greyswan.flow.grid import Grid


@dataclass(frozen=True, kw_only=True)
class Equation:
    """The coefficients. `sign` is +1 as Jakhar et al. (2025) print it and −1 as py2d codes it."""

    reynolds: float = 500.0
    drag: float = 0.1
    beta: float = 20.0
    forcing: tuple[int, int] = (4, 4)
    sign: int = 1

    def viscous_rate(self, grid: Grid) -> np.ndarray:
        return grid.k2 / self.reynolds

    def wave_rate(self, grid: Grid) -> np.ndarray:
        """−sign·β v̂/ω̂, which is imaginary: the frequency of each Rossby wave."""
        return -1j * self.sign * self.beta * grid.velocity_factors[1]

    def operators(self, grid: Grid) -> np.ndarray:
        """Five real factors per mode: two for `velocity`, then three for `tendency`."""
        kx, ky = self.forcing
        forcing = kx * np.cos(kx * grid.x) + ky * np.cos(ky * grid.y)[:, None]
        return grid.kept * np.stack(
            [
                *grid.velocity_factors,
                grid.kx * grid.ky,
                grid.kx**2 - grid.ky**2,
                self.sign * grid.to_modal(forcing).real.round(9),
            ]
        )


def stresses(u: Any, v: Any) -> tuple[Any, Any]:
    """The two products that advection needs (Basdevant's form): v² − u² and uv."""
    return (v - u) * (v + u), u * v


def speed(u: Any, v: Any) -> Any:
    """|u| + |v|: times the highest wavenumber, the fastest rate at which advection turns a mode."""
    return abs(u) + abs(v)


def tendency(normal_hat: Any, shear_hat: Any, cross: Any, difference: Any, forcing: Any) -> Any:
    """Forcing less advection, where u·∇ω = ∂x∂y(v² − u²) + (∂xx − ∂yy)(uv)."""
    return normal_hat * cross + forcing + shear_hat * difference
