"""The shifts and the mirror that map a flow's solutions to other solutions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from greyswan.flow.grid import Grid


@dataclass(frozen=True, kw_only=True)
class Symmetries:
    """A group of symmetries of vorticity. The default holds the identity alone.

    Attributes:
        repeats: Along y and x, how many equal shifts make up the domain; 0 if any shift will do.
        mirror: If y → −y with ω → −ω is a symmetry, the shift that must follow it, as fractions
            of the domain along y and x.
    """

    repeats: tuple[int, int] = (1, 1)
    mirror: tuple[float, float] | None = None

    @classmethod
    def of_forcing(cls, kx: int, ky: int) -> "Symmetries":
        """Those of the β-plane forced by kx cos(kx x) + ky cos(ky y).

        The mirror turns the forcing's sign, and half a wavelength each way turns it back.
        """
        return cls(repeats=(ky, kx), mirror=(0.5 / ky if ky else 0.0, 0.5 / kx if kx else 0.0))

    def shifts(self, grid: Grid) -> tuple[int, int]:
        """`repeats`, with "any shift" taken as every whole cell."""
        return self.repeats[0] or grid.ny, self.repeats[1] or grid.nx

    def invariant_modes(self, grid: Grid) -> np.ndarray:
        """True for the modes that no shift changes."""
        along_y, along_x = self.shifts(grid)
        return (grid.ky % along_y == 0) & (grid.kx % along_x == 0)

    def reflect(self, grid: Grid, spectrum: Any, *, back: bool = False) -> Any:
        """The mirror image of a spectrum (array or tensor), or itself if there is no mirror.

        Two reflections add up to a shift along x, so undoing one takes `back`.
        """
        if self.mirror is None:
            return spectrum
        along_y, along_x = self.mirror
        factor = _mirror_factor(grid, along_y, -along_x if back else along_x)
        return _scale(spectrum[..., -np.arange(grid.ny), :], factor)

    def shift_randomly(self, grid: Grid, spectra: Any, generator: np.random.Generator) -> Any:
        """Give each spectrum along the first axis a random shift of its own."""
        size = (len(spectra),) + (1,) * (spectra.ndim - 1)
        fractions = (generator.integers(count, size=size) / count for count in self.shifts(grid))
        return _scale(spectra, _phase(grid, *fractions))

    def random_images(self, grid: Grid, spectra: Any, generator: np.random.Generator) -> Any:
        """Map each spectrum along the first axis by a random member of the group."""
        images = self.shift_randomly(grid, spectra, generator)
        mirrored = np.flatnonzero(generator.integers(2, size=len(spectra)))
        images[mirrored] = self.reflect(grid, images[mirrored])
        return images

    def pool(self, moment: Any) -> Any:
        """Average a second moment of each mode (array or tensor) with that of the mirrored flow."""
        if self.mirror is None:
            return moment
        return (moment + moment[..., -np.arange(moment.shape[-2]), :]) / 2

    def average(self, grid: Grid, spectrum: np.ndarray) -> np.ndarray:
        """The mean of a spectrum's images under the whole group."""
        return (spectrum + self.reflect(grid, spectrum)) / 2 * self.invariant_modes(grid)


def _phase(grid: Grid, along_y: Any, along_x: Any) -> np.ndarray:
    return np.exp(-2j * np.pi * grid.ky * along_y) * np.exp(-2j * np.pi * grid.kx * along_x)


@lru_cache(maxsize=16)
def _mirror_factor(grid: Grid, along_y: float, along_x: float) -> np.ndarray:
    return -_phase(grid, along_y, along_x)


def _scale(spectrum: Any, factor: np.ndarray) -> Any:
    return spectrum * (factor if isinstance(spectrum, np.ndarray) else spectrum.new_tensor(factor))
