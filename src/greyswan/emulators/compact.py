"""The compact emulators. They generate vorticity, so their velocities have no divergence."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from greyswan.emulators import forecaster
from greyswan.emulators.compact_network import CompactNetwork
from greyswan.emulators.diffusion import ModalDiffusion
from greyswan.emulators.emulator import Emulator, Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.modes import Modes
from greyswan.emulators.muon import Muon
from greyswan.emulators.restoring import Restoring
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

_DEFAULT_STEPS = 20_000
_MEASURED = 4096  # The most snapshots that statistics per mode are taken from.
Loss = Callable[[Tensor, np.random.Generator, float], Tensor]


class _Compact(Emulator):
    """The state is the spectrum of vorticity, in units of the training record's size."""

    given = ("vorticity",)
    batch = 8
    scale: Tensor
    diffusion: ModalDiffusion

    def __init__(self, grid: Grid, symmetries: Symmetries, kind: str, width: int) -> None:
        super().__init__(grid, symmetries, kind, {"width": width})
        self.modes, self.widths = Modes(grid, symmetries), (width, width * 3 // 2, width * 2)
        self.register_buffer("scale", torch.ones(()))

    def default_steps(self, snapshots: int) -> int:
        return min(_DEFAULT_STEPS, 10 * snapshots)

    def use_sampler(self, sampler: str | None, steps: int | None) -> tuple[str, int]:
        diffusion = self.diffusion
        diffusion.sampler, diffusion.steps = sampler or diffusion.sampler, steps or diffusion.steps
        return diffusion.sampler, diffusion.steps

    def encode(self, spectra: Tensor) -> Tensor:
        return spectra / self.scale

    def decode(self, state: Tensor) -> Tensor:
        return torch.fft.irfft2(state * self.scale, s=self.grid.shape, norm="forward")[:, None]

    def _mirrored(self, spectra: Tensor, coins: Tensor, *, back: bool = False) -> Tensor:
        """Mirror by the toss of a coin, so that any handedness in the network averages out."""
        return torch.where(
            coins[:, None, None], self.symmetries.reflect(self.grid, spectra, back=back), spectra
        )

    def _set_scale(self, training: Examples) -> None:
        self.scale.copy_(self.modes.size(training.evenly(1, 256).to(self.device)).mean())

    def _measured(self, training: Examples, span: int, most: int = _MEASURED) -> Tensor:
        return self.encode(training.evenly(span, most).to(self.device))

    def _phase(
        self,
        name: str,
        share: float,
        span: int,
        network: CompactNetwork,
        prepare: Callable[[Examples], None],
        loss: Loss,
    ) -> Phase:
        def augmented(windows: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
            return loss(
                self.symmetries.random_images(self.grid, self.encode(windows), generator),
                generator,
                spent,
            )

        def optimisers() -> list[torch.optim.Optimizer]:
            hidden = network.hidden_matrices()
            others = [
                weight for weight in network.parameters() if all(weight is not h for h in hidden)
            ]
            return [
                Muon(hidden, lr=0.015),
                torch.optim.Adam(others, lr=0.003, betas=(0.9, 0.99), fused=True),
            ]

        return Phase(
            name=name,
            share=share,
            span=span,
            prepare=prepare,
            loss=augmented,
            optimisers=optimisers,
            schedule=lambda spent: min(1, (1 - spent) / 0.8),
        )


class CompactStatic(_Compact):
    """Draws independent snapshots."""

    def __init__(
        self, grid: Grid, symmetries: Symmetries, kind: str = "static", *, width: int = 32
    ) -> None:
        super().__init__(grid, symmetries, kind, width)
        self.diffusion = ModalDiffusion(self.modes, widths=self.widths, depth=2, steps=8)

    def phases(self) -> list[Phase]:
        def prepare(training: Examples) -> None:
            self._set_scale(training)
            self.diffusion.measure(self._measured(training, 1)[:, 0])

        def loss(windows: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
            return self.diffusion.loss(windows[:, 0], None, generator)

        return [self._phase("denoiser", 1, 1, self.diffusion.network, prepare, loss)]

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        return self._mirrored(self.diffusion.sample(noise), noise.coins())


class CompactDynamic(_Compact):
    """Forecasts the next snapshot's mean, and draws the departure from it by diffusion."""

    def __init__(
        self, grid: Grid, symmetries: Symmetries, kind: str = "dynamic", *, width: int = 32
    ) -> None:
        super().__init__(grid, symmetries, kind, width)
        self.forecaster = forecaster.Forecaster(self.modes, widths=self.widths, depth=2)
        self.diffusion = ModalDiffusion(
            self.modes, widths=(width // 2,), depth=1, steps=2, context=forecaster.INPUTS
        )
        self.restoring = Restoring(self.modes)

    def phases(self) -> list[Phase]:
        def prepare_mean(training: Examples) -> None:
            self._set_scale(training)
            pairs = self._measured(training, 2)
            self.forecaster.measure(pairs)
            self.restoring.measure(pairs[:, 0])

        def prepare_departure(training: Examples) -> None:
            parts = self._measured(training, 2, 256).split(16)
            self.diffusion.measure(torch.cat([self._departure(pairs)[0] for pairs in parts]))

        def departure_loss(pairs: Tensor, generator: np.random.Generator, spent: float) -> Tensor:
            return self.diffusion.loss(*self._departure(pairs), generator)

        return [
            self._phase(
                "mean", 0.92, 3, self.forecaster.network, prepare_mean, self.forecaster.loss
            ),
            self._phase(
                "departure", 0.08, 2, self.diffusion.network, prepare_departure, departure_loss
            ),
        ]

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        assert previous is not None
        coins = noise.coins()
        mean = self.forecaster(self._mirrored(previous, coins))
        departure = self.diffusion.sample(noise, self.forecaster.features(mean))
        return self.restoring(self._mirrored(mean + departure, coins, back=True))

    @torch.no_grad()
    def _departure(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """What the forecast misses, and the fields that it is conditioned on."""
        mean = self.forecaster(pairs[:, 0])
        return pairs[:, 1] - mean, self.forecaster.features(mean)
