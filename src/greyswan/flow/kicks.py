"""A kick that parts clones of a flow and leaves its climate alone.

Each row is shifted along x by a smooth random amount, as a passing zonal wind would shift it. That
keeps the zonal mean, and every value of vorticity and of potential vorticity, so a vortex stays
as strong as it was.
"""

from functools import cache

import numpy as np
import scipy.fft

from greyswan.flow.grid import Grid
from greyswan.flow.schemes import Problem

_SHARE = 0.03  # Of the slowest wave's damping, that the kicks may add to it.
_FASTEST, _FORCING = 0.1, 4  # The damping and the wavenumber of the flow that this was chosen on.


def shear_variance(problem: Problem) -> float:
    """Of the shift, for each snapshot. Weaker damping and finer forcing get less."""
    finer = _FORCING / max(_FORCING, *problem.equation.forcing)
    return _SHARE * np.clip(problem.slowest_decay(), 0, _FASTEST) * problem.spacing * finer**2


def shear(grid: Grid, spectra: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Shear spectra (member, ky, kx), given the sizes of the longest cosines and sines along y."""
    turns = (sizes @ _waves(grid, sizes.shape[1]))[..., None] * grid.kx.astype(np.float32)
    rows = scipy.fft.ifft(spectra, axis=-2) * (np.cos(turns) + 1j * np.sin(turns))
    return scipy.fft.fft(rows, axis=-2) * grid.kept


@cache
def _waves(grid: Grid, count: int) -> np.ndarray:
    """With sizes of unit variance, their sum has unit variance in every row."""
    turns = np.outer(np.arange(1, count // 2 + 1), grid.y)
    return (np.concatenate([np.cos(turns), np.sin(turns)]) / np.sqrt(count // 2)).astype("f4")
