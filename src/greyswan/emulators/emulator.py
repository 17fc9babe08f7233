"""What the training loop and the sampling loop ask of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.examples import Examples
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

STARTING_STATES = 32
# PyTorch draws three times as fast as NumPy, but never beyond 5.8 σ. In a sum of so many values,
# which is what a field is, that does not show.
_MANY = 1024


@dataclass(frozen=True, kw_only=True)
class Phase:
    """One part of a model's training.

    Attributes:
        share: Its share of the budget.
        span: Consecutive snapshots in one example.
        batch: Examples per step.
        prepare: Takes whatever statistics the phase needs from the training snapshots.
        optional: Whether the untrained weights are kept if they validate best.
        needed: Whether, once prepared, there is anything left to train.
        derive: Turns snapshots into those that the windows are drawn from, once prepared.
        loss: Of windows (batch, span, ...), given a generator and the share of the phase done.
        schedule: The factor on the learning rates, given that share.
    """

    name: str
    share: float
    span: int
    batch: int
    prepare: Callable[[Examples], None]
    optional: bool = False
    needed: Callable[[], bool] = lambda: True
    derive: Callable[[Examples], Examples] = lambda examples: examples
    loss: Callable[[Tensor, np.random.Generator, float], Tensor]
    optimisers: Callable[[], list[torch.optim.Optimizer]]
    schedule: Callable[[float], float]


class Noise:
    """Random numbers for a batch, each row's from its own generator.

    Args:
        phases: The time of year and of day that each row is drawn for, (row, 2).
        by_row: Whether that must hold on a GPU too, which otherwise draws them all by itself.
    """

    def __init__(
        self,
        generators: Sequence[np.random.Generator],
        device: torch.device,
        phases: np.ndarray | None = None,
        *,
        by_row: bool = False,
    ) -> None:
        self.generators, self.device, self._phases = generators, device, phases
        self._by_row = by_row or device.type == "cpu"

    def phases(self) -> Tensor:
        phases = np.zeros((len(self.generators), 2)) if self._phases is None else self._phases
        return torch.tensor(phases, dtype=torch.float32).to(self.device, non_blocking=True)

    def normal(self, *shape: int) -> Tensor:
        shape = (len(self.generators), *shape)
        if not self._by_row:
            return torch.randn(
                shape, generator=_seeded(self.generators[0], self.device), device=self.device
            )
        values, is_shared = torch.empty(shape), self.generators[0] is self.generators[-1]
        for row, generator in zip([values] if is_shared else values, self.generators, strict=False):
            if values[0].numel() >= _MANY:
                row.normal_(generator=_seeded(generator, values.device))
            else:
                generator.standard_normal(dtype=np.float32, out=row.numpy())
        return values.to(self.device)

    def coins(self) -> Tensor:
        if not self._by_row:
            return self.normal() > 0
        return torch.tensor(
            [generator.random() < 0.5 for generator in self.generators], device=self.device
        )


def _seeded(generator: np.random.Generator, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(generator.integers(2**63)))


class Emulator(nn.Module):
    """A generative model of one system. Its state is a tensor whose first axis is the batch.

    Attributes:
        given: The fields that it generates.
        architecture: The keyword arguments that rebuild it.
        starts: Training snapshots, from whose symmetric images rollouts begin.
    """

    given: tuple[str, ...]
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

    @property
    def batch(self) -> int:
        """Snapshots that keep a core's cache full."""
        return 8

    def default_steps(self, snapshots: int) -> int:
        """The length of a training for which no budget is given."""
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        raise NotImplementedError

    def finish(self, training: Examples) -> None:
        """Called once, after the last phase."""
        chosen = np.linspace(0, len(training.snapshots) - 1, len(self.starts)).round().astype(int)
        self.starts.copy_(training.snapshots[chosen])

    def findings(self, spacing: float) -> dict[str, str | float]:
        """What training found that a user should be told, given the time between snapshots."""
        return {}

    def use_sampler(self, sampler: str | None, steps: int | None) -> tuple[str, int]:
        """Choose how `draw` samples, with None to leave that as it is. Returns the choice."""
        raise NotImplementedError

    def encode(self, snapshots: Tensor, /) -> Tensor:
        """The state of snapshots that are given as `Examples` hold them."""
        raise NotImplementedError

    def decode(self, state: Tensor) -> Tensor:
        """The `given` fields, (batch, field, y, x), in the record's units."""
        raise NotImplementedError

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        """The next state of a dynamic emulator, or fresh ones from a static emulator."""
        raise NotImplementedError
