"""The solver as a source of snapshots."""

from typing import Any

import numpy as np

from greyswan.flow.diagnostics import Fields
from greyswan.flow.grid import Grid
from greyswan.flow.kernel import KernelSolver
from greyswan.flow.presets import Flow, kick
from greyswan.outputs import DeadEndError
from greyswan.records.streaming import block_for
from greyswan.stats.summary import Arrays

_GPU_POINTS = 1 << 18  # Grid points that it takes to keep a GPU busy.


class SolverSource:
    """Members of one flow, each with a random stream of its own."""

    def __init__(
        self,
        flow: Flow,
        *,
        seed: int,
        observe: int,
        cold: bool,
        initial: np.ndarray | None = None,
        backend: str = "numba",
        device: str = "cpu",
        precision: str = "float32",
    ) -> None:
        self.flow, self.seed, self.cold, self.initial = flow, seed, cold, initial
        self.observed, problem = Grid(observe, observe), flow.problem
        self.largest: dict[str, float] = {}
        self.solver: Any
        if backend == "numba":
            self.solver = KernelSolver(problem, self.observed)
        else:
            from greyswan.flow.plain import PlainSolver
            from greyswan.hardware import choose_device

            batch = 1 if choose_device(device).type == "cpu" else _GPU_POINTS // flow.grid**2
            self.solver = PlainSolver(
                problem, self.observed, device=device, precision=precision, batch=batch
            )
        self.group, self.block = self.solver.batch, block_for(problem.grid)

    def start(self, members: range) -> Arrays:
        return self.solver.start(np.stack([self._first_spectrum(member) for member in members]))

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        vorticity = self.solver.advance(state, count).astype(np.float32, copy=False)
        if not (state["speed"] <= self.solver.problem.ladder[1][-1]).all():
            when = "during spin-up" if first < 0 else f"within {first + count:,} snapshots"
            raise DeadEndError(f"the flow blew up {when}; {self._remedy()}")
        return {"vorticity": vorticity}

    def _first_spectrum(self, member: int) -> np.ndarray:
        generator, grid = np.random.default_rng([self.seed, member]), self.solver.problem.grid
        if self.initial is None:
            return (self.flow.cold_start if self.cold else self.flow.warm_start)(generator)
        spectrum = grid.to_modal(self.initial)
        return kick(grid, spectrum, generator) if member else spectrum

    def _remedy(self) -> str:
        step = self.solver.problem.step
        if step is None:
            return (
                "it outran every automatic step, so add --drag, "
                "lower --reynolds or set a small --step"
            )
        automatic = "use --flow jets" if self.flow.name == "paper" else "leave --step out"
        return f"take a --step below {step:g}, or {automatic} to have one chosen"
