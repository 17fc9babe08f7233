"""The solver and the emulators of flows, driven by noise that the caller holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from greyswan.emulators.emulator import Noise
from greyswan.flow.diagnostics import Fields
from greyswan.flow.kicks import shear, shear_variance
from greyswan.records.emulator_source import EmulatorSource
from greyswan.records.solver_source import SolverSource
from greyswan.records.streaming import Source
from greyswan.stats.summary import Arrays

Kind = TypeVar("Kind", bound=Source)


@dataclass(frozen=True)
class _Driven(Generic[Kind]):
    """`make` gives a source for a seed."""

    make: Callable[[int], Kind]
    spin_up: int

    @cached_property
    def source(self) -> Kind:
        return self.make(0)

    @property
    def group(self) -> int:
        return self.source.group

    def start(self, generator: np.random.Generator) -> Arrays:
        source, members = self.make(int(generator.integers(2**62))), range(self.group)
        state = source.start(members)
        for first in range(-self.spin_up, 0, source.block):
            source.advance(state, members, first, min(source.block, -first))
        return state


class KickedSolver(_Driven[SolverSource]):
    """The solver has no noise of its own, so it is sheared before each stretch of snapshots."""

    @cached_property
    def size(self) -> float:
        return shear_variance(self.source.solver.problem) ** 0.5

    def advance(self, state: Arrays, noise: np.ndarray) -> Fields:
        grid = self.source.solver.problem.grid
        state["omega"] = shear(grid, state["omega"], self.size * noise.sum(1))
        return self.source.advance(state, range(len(noise)), 0, noise.shape[1])


class SeededEmulator(_Driven[EmulatorSource]):
    """An emulator needs no kick. Each snapshot's noise is the seed of the emulator's own."""

    def advance(self, state: Arrays, noise: np.ndarray) -> Fields:
        seeds = noise.view(np.uint32).swapaxes(0, 1)
        generators = [list(map(np.random.default_rng, row)) for row in seeds]
        device = self.source.emulator.device
        return self.source.roll(state, [Noise(own, device, by_row=True) for own in generators])
