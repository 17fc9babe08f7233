"""What the compact and hybrid emulators share.

They generate vorticity, so their velocities have no divergence.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.diffusion import ModalDiffusion
from greyswan.emulators.emulator import Emulator, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.modes import Modes
from greyswan.emulators.muon import compact_phase
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

_MEASURED = 1 << 24  # The most grid points, over all snapshots, that statistics are taken from.
Loss = Callable[[Tensor, np.random.Generator, float], Tensor]


class SpectralEmulator(Emulator):
    """Its state is the spectrum of vorticity, in units of the training record's size."""

    given = ("vorticity",)
    scale: Tensor
    diffusion: ModalDiffusion

    def __init__(self, grid: Grid, symmetries: Symmetries, kind: str, width: int) -> None:
        super().__init__(grid, symmetries, kind, {"width": width})
        self.modes = Modes(grid, symmetries)
        self._most_measured = max(64, _MEASURED // (grid.ny * grid.nx))
        self.register_buffer("scale", torch.ones(()))

    def use_sampler(self, sampler: str | None, steps: int | None) -> tuple[str, int]:
        diffusion = self.diffusion
        diffusion.sampler, diffusion.steps = sampler or diffusion.sampler, steps or diffusion.steps
        return diffusion.sampler, diffusion.steps

    def encode(self, spectra: Tensor) -> Tensor:
        return spectra / self.scale

    def decode(self, state: Tensor) -> Tensor:
        return torch.fft.irfft2(state * self.scale, s=self.grid.shape, norm="forward")[:, None]

    def _set_scale(self, training: Examples) -> None:
        self.scale.copy_(self.modes.size(training.evenly(1, 256).to(self.device)).mean())

    def _measured(self, training: Examples, span: int) -> Tensor:
        return training.evenly(span, self._most_measured).to(self.device) / self.scale

    def _phase(self, name: str, learner: nn.Module, loss: Loss, **rest: Any) -> Phase:
        """Train `learner` on random symmetric images."""

        def augmented(windows: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
            images = self.symmetries.random_images(self.grid, windows / self.scale, generator)
            return loss(images, generator, spent)

        return compact_phase(name, learner, augmented, **rest)
