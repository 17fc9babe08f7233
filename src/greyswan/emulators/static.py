"""The compact static emulator."""

from functools import partial

import numpy as np
from torch import Tensor

from greyswan.emulators.diffusion import Denoiser, ModalDiffusion
from greyswan.emulators.emulator import Noise, Phase
from greyswan.emulators.examples import Examples
from greyswan.emulators.spectral import SpectralEmulator
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

_DEFAULT_STEPS = 9_000
_COARSE_SHARE = 0.65


class CompactStatic(SpectralEmulator):
    """Draws independent snapshots.

    While the noise still drowns the small scales, a deep network works on a coarse grid. A
    shallow one then finishes on the whole grid. A small grid has the deep network alone.
    """

    def __init__(
        self, grid: Grid, symmetries: Symmetries, kind: str = "static", *, width: int = 32
    ) -> None:
        super().__init__(grid, symmetries, kind, width)
        widths, coarse = (width, width * 3 // 2, width * 2), self.modes.coarsened()
        denoisers = [Denoiser(coarse, widths=widths, depth=2)]
        if coarse.grid != grid:
            denoisers.append(Denoiser(self.modes, widths=(width // 2, width * 3 // 4), depth=1))
        self.diffusion = ModalDiffusion(
            self.modes, denoisers, sampler="multistep", steps=8, last=0.25
        )

    def default_steps(self, snapshots: int) -> int:
        return min(_DEFAULT_STEPS, 5 * snapshots)

    def phases(self) -> list[Phase]:
        diffusion = self.diffusion

        def prepare(training: Examples) -> None:
            self._set_scale(training)
            diffusion.measure(self._measured(training, 1)[:, 0])

        def loss(part: int, windows: Tensor, generator: np.random.Generator, _: float) -> Tensor:
            return diffusion.loss(windows[:, 0], None, generator, part)

        plans = [("coarse", _COARSE_SHARE, 16), ("fine", 1 - _COARSE_SHARE, 8)]
        if len(diffusion.denoisers) == 1:
            plans = [("denoiser", 1, 16)]
        return [
            self._phase(
                name,
                diffusion.denoisers[part],
                partial(loss, part),
                share=share,
                span=1,
                batch=batch,
                prepare=prepare,
            )
            for part, (name, share, batch) in enumerate(plans)
        ]

    def draw(self, previous: Tensor | None, noise: Noise) -> Tensor:
        return self.modes.mirrored(self.diffusion.sample(noise), noise.coins())
