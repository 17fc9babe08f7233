"""What the training loop and the sampling loop ask of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.examples import Examples
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

STARTING_STATES = 32


@dataclass(frozen=True, kw_only=True)
class Phase:
    """One part of a model's training.

    Attributes:
        share: Its share of the budget.
        span: Consecutive snapshots in one example.
        batch: Examples per step.
        prepare: Takes whatever statistics the phase needs from the training snapshots.
        needed: Whether, once prepared, there is anything left to train.
        derive: Turns snapshots into those that the windows are drawn from, once prepared.
        loss: Of windows (batch, span, ky, kx), given a generator and the share of the phase done.
        schedule: The factor on the learning rates, given that share.
    """

    name: str
    share: float
    span: int
    batch: int
    prepare: Callable[[Examples], None]
    needed: Callable[[], bool] = lambda: True
    derive: Callable[[Examples], Examples] = lambda examples: examples
    loss: Callable[[Tensor, np.random.Generator, float], Tensor]
    optimisers: Callable[[], list[torch.optim.Optimizer]]
    schedule: Callable[[float], float]


class Noise:
    """Random numbers for a batch, each row's from its own generator."""

    def __init__(self, generators: Sequence[np.random.Generator], device: torch.device) -> None:
        self.generators, self.device = generators, device

    def normal(self, *shape: int) -> Tensor:
        values = np.empty((len(self.generators), *shape), np.float32)
        for row, generator in zip(values, self.generators, strict=True):
            generator.standard_normal(dtype=np.float32, out=row)
        return torch.from_numpy(values).to(self.device)

    def coins(self) -> Tensor:
        return torch.tensor(
            [generator.random() < 0.5 for generator in self.generators], device=self.device
        )


class Emulator(nn.Module):
    """A generative model of one flow. Its state is a tensor whose first axis is the batch.

    Attributes:
        given: The fields that it generates.
        architecture: The keyword arguments that rebuild it.
        starts: Training snapshots, as spectra, from whose symmetric images rollouts begin.
    """

    given: ClassVar[tuple[str, ...]]
    starts: Tensor

    def __init__(
        self, grid: Grid, symmetries: Symmetries, kind: str, architecture: dict[str, Any]
    ) -> None:
        super().__init__()
        self.grid = grid
        self.symmetries = symmetries
        self.kind = kind
        self.architecture = architecture
        count = STARTING_STATES if kind == "dynamic" else 0
        self.register_buffer("starts", torch.zeros(count, *grid.modal_shape, dtype=torch.complex64))

    @property
    def device(self) -> torch.device:
        return self.starts.device

    def default_steps(self, snapshots: int) -> int:
        """The length of a training for which no budget is given."""
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        raise NotImplementedError

    def finish(self, training: Examples) -> None:
        """Called once, after the last phase."""
        chosen = np.linspace(0, len(training.spectra) - 1, len(self.starts)).round().astype(int)
        self.starts.copy_(training.spectra[chosen])

    def findings(self, spacing: float) -> dict[str, str | float]:
        """What training found that a user should be told, given the time between snapshots."""
        return {}

    def use_sampler(self, sampler: str | None, steps: int | None) -> tuple[str, int]:
        """Choose how `draw` samples, with None to leave that as it is. Returns the choice."""
        raise NotImplementedError

    def encode(self, spectra: Tensor) -> Tensor:
        """The state that has this vorticity."""
        raise NotImplementedError

    def decode(self, state: Tensor) -> Tensor:
        """The `given` fields, (batch, field, y, x), in the record's units."""
        raise NotImplementedError

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        """The next state of a dynamic emulator, or fresh ones from a static emulator."""
        raise NotImplementedError
