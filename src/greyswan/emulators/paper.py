"""The emulators of Jakhar et al. (2025): a 1000-step DDPM on (u, v)."""

import math
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators.emulator import Emulator, Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.modes import fixed_once_trained
from greyswan.emulators.paper_network import PaperNetwork
from greyswan.emulators.samplers import SAMPLERS, linear_schedule, subsequence
from greyswan.errors import GreyswanError
from greyswan.flow.grid import Grid, velocity
from greyswan.flow.symmetries import Symmetries
from greyswan.hardware import working_precision

EPOCHS, _BATCH = 800, 16
_PEAK_RATE, _LAST_RATE = 3e-4, 1e-6
_FEW_STEPS = 20


class PaperEmulator(Emulator):
    """Generates u and v, each scaled to unit variance. Like the paper's, it uses no symmetry in
    training and does not enforce incompressibility.
    """

    given = ("u", "v")
    schedule: Tensor
    factors: Tensor
    coordinates: Tensor
    scale: Tensor
    _sampler: tuple[str, int]

    def __init__(self, grid: Grid, symmetries: Symmetries, kind: str, *, width: int = 32) -> None:
        if grid.ny % 4 or grid.nx % 4 or width % 8:
            raise GreyswanError(
                f"the paper's model cannot have width {width} on {grid.ny} x {grid.nx} points; "
                "use a width that 8 divides and sides that 4 divides, or --model compact"
            )
        super().__init__(grid, symmetries, kind, {"width": width})
        self.network = PaperNetwork(width)
        ramps = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in grid.shape), indexing="ij")
        self.register_buffer("coordinates", torch.stack(ramps)[None], persistent=False)
        self.register_buffer(
            "factors", torch.tensor(grid.velocity_factors).float(), persistent=False
        )
        self.register_buffer("schedule", linear_schedule(), persistent=False)
        self.register_buffer("scale", torch.ones(2, 1, 1))
        self.use_sampler("ancestral", None)

    def default_steps(self, snapshots: int) -> int:
        return math.ceil(EPOCHS * snapshots / _BATCH)

    def phases(self) -> list[Phase]:
        floor = _LAST_RATE / _PEAK_RATE
        only = Phase(
            name="denoiser",
            share=1,
            span=2 if self.kind == "dynamic" else 1,
            batch=_BATCH,
            prepare=self._measure,
            loss=self._loss,
            optimisers=lambda: [
                torch.optim.AdamW(
                    self.network.parameters(), lr=_PEAK_RATE, weight_decay=1e-6, fused=True
                )
            ],
            schedule=lambda spent: floor + (1 - floor) * (1 + math.cos(math.pi * spent)) / 2,
        )
        return [only]

    def use_sampler(self, sampler: str | None, steps: int | None) -> tuple[str, int]:
        if sampler is not None:
            self._sampler = sampler, len(self.schedule) if sampler == "ancestral" else _FEW_STEPS
        self._sampler = self._sampler[0], steps or self._sampler[1]
        subsequence(self.schedule, self._sampler[1])
        return self._sampler

    def encode(self, spectra: Tensor) -> Tensor:
        both = torch.stack(velocity(spectra, *self.factors), dim=-3)
        return torch.fft.irfft2(both, s=self.grid.shape, norm="forward") / self.scale

    def decode(self, state: Tensor) -> Tensor:
        return state * self.scale

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        sampler, steps = self._sampler
        places, angles = self._path(steps)

        def slope(y: Tensor, step: int) -> Tensor:
            error = self._predict_noise(y, places[step : step + 1], previous)
            # Training flows have no uniform current, so the mean of y is all noise. Group norms
            # hide that mean from the network, and left to it the mean grows 150-fold.
            error = error + (y / angles[step].sin() - error).mean((2, 3), keepdim=True)
            return (error - angles[step].sin() * y) / angles[step].cos()

        return SAMPLERS[sampler](slope, angles, lambda: noise.normal(2, *self.grid.shape))

    @fixed_once_trained
    def _path(self, steps: int) -> tuple[Tensor, Tensor]:
        return subsequence(self.schedule, steps)

    def _measure(self, training: Examples) -> None:
        fields = self.encode(training.evenly(1, 2500)[:, 0].to(self.device))
        sizes = self.decode(fields).double().square().mean((0, 2, 3)).sqrt()
        self.scale.copy_(sizes.clamp(min=1e-6 * float(sizes.max()))[:, None, None])

    def _predict_noise(self, noisy: Tensor, places: Tensor, previous: Tensor | None) -> Tensor:
        condition = self.coordinates.expand_as(noisy) if previous is None else previous
        is_mixed = working_precision(self.device) == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext():
            return self.network(torch.cat([noisy, condition], dim=1), places.float()).float()

    def _loss(self, windows: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
        states = self.encode(windows)
        places = torch.as_tensor(
            generator.integers(len(self.schedule), size=len(states)), device=self.device
        )
        error = Noise([generator] * len(states), self.device).normal(*states.shape[2:])
        angle = self.schedule[places][:, None, None, None]
        noisy = angle.cos() * states[:, -1] + angle.sin() * error
        previous = states[:, 0] if self.kind == "dynamic" else None
        return (self._predict_noise(noisy, places, previous) - error).square().mean()
