"""Steering a static sampler toward an event, through the Gaussian noise of all its steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from greyswan.flow.diagnostics import Fields
from greyswan.rare_events.climbing import CHAIN, Batches, Causes


@dataclass(frozen=True)
class Guided:
    """A sampler to `climb` with.

    Attributes:
        make: Turns noise, (sample, size), into the observable's values and the fields.
    """

    make: Callable[[np.ndarray], tuple[np.ndarray, Fields]]
    size: int
    chains: int
    first_move = 0.6

    @property
    def costs(self) -> tuple[int, int]:
        return self.chains * CHAIN, 1

    def fresh(self, generator: np.random.Generator) -> Batches:
        for _ in range(CHAIN):
            causes = {"noise": generator.standard_normal((self.chains, self.size), np.float32)}
            yield causes, self.draw(causes)[0]

    def nudge(self, causes: Causes, move: float, generator: np.random.Generator) -> Causes:
        other = generator.standard_normal(causes["noise"].shape, np.float32)
        return {"noise": (1 - move**2) ** 0.5 * causes["noise"] + move * other}

    def draw(self, causes: Causes) -> tuple[np.ndarray, Fields]:
        values, fields = self.make(causes["noise"])
        return values[:, None], {name: array[:, None] for name, array in fields.items()}
