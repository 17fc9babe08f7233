"""How near samples lie to training snapshots, under any symmetry: a test for memorisation."""

import numpy as np
import scipy.fft

from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries


class NearestSnapshot:
    """Tracks each sample's root-mean-square distance to the nearest snapshot seen so far.

    A shift multiplies all modes with the same wavenumbers, modulo the number of shifts, by one
    phase. So inner products are taken once for each such class, and a small Fourier transform
    over the classes then gives them under every shift.
    """

    def __init__(self, grid: Grid, symmetries: Symmetries, samples: np.ndarray) -> None:
        self.grid, self.shifts = grid, symmetries.shifts(grid)
        classes = (grid.ky % self.shifts[0] * self.shifts[1] + grid.kx % self.shifts[1]).astype(int)
        self._classes = [(c, classes == c) for c in np.unique(classes)]
        spectra = self._weighted(samples)
        self._squares = (abs(spectra) ** 2).sum((1, 2))
        both = np.concatenate([spectra, symmetries.reflect(grid, spectra)]).astype(np.complex64)
        self._samples = [both[:, modes] for _, modes in self._classes]
        self.distances = np.full(len(samples), np.inf)

    def add(self, snapshots: np.ndarray) -> None:
        """Compare with more vorticity fields, (time, y, x)."""
        pairs_at_once = (1 << 22) // int(np.prod(self.shifts))
        step = max(1, pairs_at_once // len(self._samples[0]))
        for first in range(0, len(snapshots), step):
            spectra = self._weighted(snapshots[first : first + step])
            products = np.zeros(
                (np.prod(self.shifts), len(self._samples[0]), len(spectra)), np.complex64
            )
            for (index, modes), samples in zip(self._classes, self._samples, strict=True):
                np.matmul(samples, spectra[:, modes].conj().T, out=products[index])
            shifted = scipy.fft.fft2(
                products.reshape(*self.shifts, 2, -1, len(spectra)), axes=(0, 1)
            )
            best = shifted.real.max((0, 1, 2))
            squares = self._squares[:, None] + (abs(spectra) ** 2).sum((1, 2)) - 2 * best
            self.distances = np.minimum(self.distances, np.sqrt(squares.min(1).clip(0)))

    def _weighted(self, fields: np.ndarray) -> np.ndarray:
        return (self.grid.to_modal(fields) * np.sqrt(self.grid.multiplicity)).astype(np.complex64)


class NearestField:
    """The same for fields of any kind, (time, variable, y, x), with no symmetries.

    They must be standardised, with zeros where they are masked.
    """

    def __init__(self, samples: np.ndarray) -> None:
        self._samples = samples.reshape(len(samples), -1).astype(float)
        self.distances = np.full(len(samples), np.inf)

    def add(self, snapshots: np.ndarray) -> None:
        if len(snapshots):
            ours, theirs = self._samples, snapshots.reshape(len(snapshots), -1).astype(float)
            squares = ((theirs**2).sum(1) - 2 * ours @ theirs.T).min(1) + (ours**2).sum(1)
            self.distances = np.minimum(self.distances, np.sqrt(squares.clip(0) / ours.shape[1]))
