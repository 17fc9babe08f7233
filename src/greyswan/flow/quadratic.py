"""A kernel that steps any equation that is quadratic in a field and its derivatives.

    ∂ω̂/∂t = rate·ω̂ + gain·(Σ c_ij φ_i φ_j)^ + forcing,    φ = (ψ, ω, u, v, ∂ω/∂x, ∂ω/∂y)

It holds no coefficient of its own. Time counts snapshots.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from greyswan.flow import runge_kutta
from greyswan.flow.grid import Grid
from greyswan.flow.lanes import (
    WIDTH,
    Complex,
    Complexes,
    Index,
    Reals,
    aligned,
    kernel,
    loop,
    routine,
    run,
)
from greyswan.flow.staging import apply_stage, rung_for
from greyswan.flow.transforms import Transform, pack, unpack, workspace

FIELDS = "ψ", "ω", "u", "v", "ω_x", "ω_y"
_FIRST_ODD, _GRADIENT = 2, (4, 5)  # From u on, a field's multiplier is imaginary.
# Radians by which advection turns the highest mode in one snapshot. More counts as a blow-up.
_MOST_TURNING = 500.0
_FASTEST_WAVE = 30.0  # Radians a snapshot.
Product = tuple[int, int]


def multipliers(grid: Grid) -> np.ndarray:
    """What turns the spectrum of ω into that of each of `FIELDS`."""
    odd = [1j * factor * grid.kept for factor in (*grid.velocity_factors, grid.kx, grid.ky)]
    return np.stack([-grid.inverse_k2, grid.kept, *odd])


def _stage(grid: Grid, products: tuple[Product, ...], stage: Index, *arrays: Reals) -> None:
    """Evaluate the tendency at the probe, note the top speed, and apply one stage."""
    *_, probe = registers = [Complexes(array) for array in arrays[:3]]
    filters, weights, outer, coefficients, top_speed, work = arrays[3:]
    used = sorted({field for product in products for field in product})
    pairs = [used[first : first + 2] for first in range(0, len(used), 2)]
    points, room = grid.dealiased, workspace(grid.dealiased).size // WIDTH
    result = Transform(grid, points, work, count=1)
    inputs = [
        Transform(grid, points, work.at((1 + index) * room), count=len(pair))
        for index, pair in enumerate(pairs)
    ]

    def spectrum(mode: Index, field: int) -> Complex:
        value = probe[mode] * filters[len(FIELDS) * mode + field]
        return 1j * value if field >= _FIRST_ODD else value

    for pair, transform in zip(pairs, inputs, strict=True):
        transform.from_modes(lambda mode, pair=pair: tuple(spectrum(mode, f) for f in pair))  # type: ignore[misc]
    top_speed[0] = 0.0
    for block in loop(0, result.y_blocks):
        strips = [transform.load_strip(block) for transform in inputs]
        for x in loop(0, points.nx):
            parts = [part for strip in strips for part in (strip[x].real, strip[x].imag)]
            values = dict(zip(used, parts, strict=False))
            factors: dict[int, Any] = dict.fromkeys(used, 0.0)
            for index, (first, second) in enumerate(products):
                factors[second] = values[first] * weights[index] + factors[second]
            result.spare[x] = Complex(sum(values[field] * factors[field] for field in used), 0.0)
            # Whatever multiplies the gradient of ω carries ω along, and so limits the step.
            if speed := sum(abs(factors.get(field, 0.0)) for field in _GRADIENT):
                top_speed[0] = speed.maximum(top_speed[0])
        result.store_strip(block)
    for mode, (total,) in result.to_modes():
        gain, forcing = (Complexes(outer)[2 * mode + index] for index in (0, 1))
        tendency = total * gain + forcing
        apply_stage(runge_kutta.STAGES, stage, mode, tendency, registers, coefficients)


@cache
def _compile(grid: Grid, products: tuple[Product, ...]) -> Callable[..., Any]:
    one_stage, stages = routine(_stage, grid, products), len(runge_kutta.STAGES)

    @kernel(one_stage)
    def step(state: Any, tables: Any, ladder: Any, work: Any) -> bool:
        omega, memory, probe, top_speed = state
        filters, weights, outer, coefficients = tables
        steps, limits = ladder
        rung, done, stage = 0, 0, 0
        while done < steps[rung]:  # One call of the routine, so that it is compiled once.
            tail = filters, weights, outer, coefficients[rung], top_speed, work
            run(one_stage, (stage, omega, memory, probe) + tail)  # noqa: RUF005
            if stage == 0:
                rung = rung_for(top_speed, limits)
                if rung == len(limits):
                    return False
            done += stage == stages - 1
            stage = stage % (stages - 1) + 1
        return True

    return step


class QuadraticStepper:
    """Takes one spectrum to the next snapshot's. It releases the GIL and keeps no state.

    Args:
        products: c_ij for each (i, j), with i ≤ j, that is wanted. Each set is compiled once.
        care: How many times more steps to take than stability demands.
    """

    def __init__(
        self,
        grid: Grid,
        products: Mapping[Product, float],
        *,
        rate: np.ndarray,
        gain: np.ndarray,
        forcing: np.ndarray,
        care: float = 1.0,
    ) -> None:
        self.grid, self._step = grid, _compile(grid, tuple(products))
        wave = min(float(abs(rate.imag).max()), _FASTEST_WAVE)
        steps, turning = runge_kutta.ladder(care * wave, care * _MOST_TURNING)
        self._ladder = steps, turning / care / max(grid.highest)
        halves = np.exp(rate / 2 / steps[:, None, None])
        rungs = [
            pack(grid, half.real, half.imag, np.full(half.shape, 1 / count))
            for half, count in zip(halves, steps, strict=True)
        ]
        weights = aligned(len(products), WIDTH)
        weights.T[:] = list(products.values())
        gain = gain * grid.kept / np.prod(grid.dealiased.shape)  # The forward transform's norm.
        self._tables = (
            pack(grid, *(factor.real + factor.imag for factor in multipliers(grid))),
            weights,
            pack(grid, gain.real, gain.imag, forcing.real, forcing.imag),
            np.stack(rungs, out=aligned(len(rungs), *rungs[0].shape)),
        )

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        """Step each spectrum along the first axis. One that has blown up comes back as NaN."""
        grid, later = self.grid, np.empty_like(spectra)
        work = aligned(1 + len(FIELDS) // 2, *workspace(grid.dealiased).shape)
        for index, spectrum in enumerate(spectra):
            omega = pack(grid, spectrum.real, spectrum.imag)
            memory, probe = aligned(2, *omega.shape)
            probe[:] = omega
            state = omega, memory, probe, aligned(WIDTH)
            real, imag = (
                unpack(grid, omega)
                if self._step(state, self._tables, self._ladder, work)
                else (np.nan, np.nan)
            )
            later[index].real, later[index].imag = real, imag
        return later
