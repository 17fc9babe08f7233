"""The tuned solver: float32, one member at a time, compiled for each grid."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from greyswan.flow import equation
from greyswan.flow.grid import Grid, velocity
from greyswan.flow.lanes import (
    WIDTH,
    Complex,
    Complexes,
    Index,
    Real,
    Reals,
    aligned,
    kernel,
    routine,
    run,
)
from greyswan.flow.schemes import SCHEMES, Problem
from greyswan.flow.staging import apply_stage, rung_for
from greyswan.flow.transforms import Transform, pack, padded_shape, unpack, workspace

State = dict[str, np.ndarray]


def _stage(grid: Grid, scheme: str, stage: Index, *arrays: Reals) -> None:
    """Evaluate the tendency at the probe, note the top speed, and apply one stage."""
    *_, probe = registers = [Complexes(array) for array in arrays[:3]]
    inversion, advection, coefficients, top_speed, work = arrays[3:]

    def stresses(points: list[tuple[Real, Real]]) -> list[Complex]:
        with (stage % (len(SCHEMES[scheme].stages) - 1)).equals(0):  # The start, or a step's end.
            fastest = top_speed[0]
            for u, v in points:
                fastest = equation.speed(u, v).maximum(fastest)
            top_speed[0] = fastest
        return [Complex(*equation.stresses(u, v)) for u, v in points]

    top_speed[0] = 0.0
    transform = Transform(grid, grid.dealiased, work)
    transform.from_modes(lambda m: velocity(probe[m], inversion[2 * m], inversion[2 * m + 1]))
    transform.map_points(stresses)
    for mode, (normal, shear) in transform.to_modes():
        tendency = equation.tendency(normal, shear, *(advection[3 * mode + i] for i in range(3)))
        apply_stage(SCHEMES[scheme].stages, stage, mode, tendency, registers, coefficients)


def _observe(grid: Grid, observed: Grid, omega: Reals, field: Reals, work: Reals) -> None:
    transform = Transform(grid, observed, work, count=1)
    transform.from_modes(lambda mode: (Complexes(omega)[mode],))
    transform.to_points(field)


@cache
def _compile(grid: Grid, observed: Grid, scheme: str) -> Callable[..., Any]:
    one_stage, observe = routine(_stage, grid, scheme), routine(_observe, grid, observed)

    @kernel(one_stage + observe)
    def advance(state: Any, tables: Any, stages: Any, ladder: Any, out: Any, work: Any) -> int:
        omega, memory, probe, top_speed = state
        inversion, advection, coefficients = tables
        steps, limits = ladder
        for snapshot in range(len(out)):
            rung = rung_for(top_speed, limits)
            if rung == len(limits):
                return snapshot
            arrays = omega, memory, probe, inversion, advection, coefficients[rung], top_speed, work
            for _ in range(steps[rung]):
                for stage in stages:
                    run(one_stage, (stage,) + arrays)  # noqa: RUF005 (numba has no * in tuples)
            run(observe, (omega, out[snapshot], work))
        return len(out)

    return advance


class KernelSolver:
    """Advances one member. Its methods release the GIL and may be called from many threads."""

    batch = 1

    def __init__(self, problem: Problem, observed: Grid) -> None:
        self.problem, self.observed = problem, observed
        grid = problem.grid
        operators = problem.equation.operators(grid)
        operators[2:4] /= np.prod(grid.dealiased.shape)  # The forward transform's norm.
        rungs = [
            pack(grid, a.real, a.imag, b) for a, b in map(problem.coefficients, problem.ladder[0])
        ]
        coefficients = np.stack(rungs, out=aligned(len(rungs), *rungs[0].shape))
        self._tables = pack(grid, *operators[:2]), pack(grid, *operators[2:]), coefficients
        self._advance = _compile(grid, observed, problem.scheme)

    def start(self, omega_hat: np.ndarray) -> State:
        """The state of members with these spectra, shape (member, ky, kx)."""
        state = {"omega": omega_hat, "memory": omega_hat, "speed": np.zeros(1)}
        self._run(state, np.array([0]), (np.array([1]), np.array([np.inf])), 1)
        return state

    def advance(self, state: State, snapshots: int) -> np.ndarray:
        """Update the state and return vorticity, (member, time, y, x); NaN after a blow-up."""
        stages = np.arange(1, len(SCHEMES[self.problem.scheme].stages))
        return self._run(state, stages, self.problem.ladder, snapshots)

    def _run(self, state: State, stages: np.ndarray, ladder: Any, snapshots: int) -> np.ndarray:
        grid = self.problem.grid
        omega, memory, probe = (
            pack(grid, state[name][0].real, state[name][0].imag)
            for name in ("omega", "memory", "omega")
        )
        top_speed = aligned(WIDTH)
        top_speed[:] = state["speed"]
        out = aligned(snapshots, *padded_shape(self.observed), make=np.empty)
        registers, work = (omega, memory, probe, top_speed), workspace(grid.dealiased)
        out[self._advance(registers, self._tables, stages, ladder, out, work) :] = np.nan
        for name, packed in (("omega", omega), ("memory", memory)):
            real, imag = unpack(grid, packed)
            state[name] = (real + 1j * imag)[None]
        state["speed"] = top_speed.max(keepdims=True)
        return out[None, :, : self.observed.ny, : self.observed.nx]
