"""Plain Fourier sums of a batch, by the kernels' transforms. Neither direction is scaled.

The points' sides must be whole vectors, as those of `Grid.dealiased` are.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from greyswan.flow.grid import Grid
from greyswan.flow.lanes import WIDTH, Complexes, Reals, aligned, kernel, routine, run, vectors
from greyswan.flow.transforms import Transform, workspace


def _synthesise(points: Grid, packed: Reals, field: Reals, work: Reals) -> None:
    transform = Transform(points, points, work, count=1)
    transform.from_modes(lambda mode: (Complexes(packed)[mode],))
    transform.to_points(field)


def _analyse(points: Grid, packed: Reals, field: Reals, work: Reals) -> None:
    transform = Transform(points, points, work, count=1)
    transform.from_points(field)
    for mode, (total,) in transform.to_modes():
        Complexes(packed)[mode] = total


@cache
def _compile(points: Grid) -> Callable[..., Any]:
    synthesise, analyse = routine(_synthesise, points), routine(_analyse, points)

    @kernel(synthesise + analyse)
    def sums(spectra: Any, fields: Any, highest: Any, scratch: Any, to_points: bool) -> None:
        (top_y, top_x), (packed, work) = highest, scratch
        for index in range(len(fields)):
            if not to_points:
                run(analyse, (packed, fields[index], work))
            for ky in range(-top_y, top_y + 1):
                for block in range(top_x // WIDTH + 1):
                    parts = spectra[index, ky, 2 * WIDTH * block :]
                    real, imag = packed[block, ky, 0], packed[block, ky, 1]
                    lanes = min(WIDTH, top_x + 1 - WIDTH * block)
                    if to_points:
                        for lane in range(lanes):
                            real[lane], imag[lane] = parts[2 * lane], parts[2 * lane + 1]
                    else:
                        for lane in range(lanes):
                            parts[2 * lane], parts[2 * lane + 1] = real[lane], imag[lane]
            if to_points:
                run(synthesise, (packed, fields[index], work))

    return sums


def to_points(spectra: np.ndarray, grid: Grid, points: Grid) -> np.ndarray:
    """The fields, on `points`, of complex64 spectra (..., ky, kx) on `grid`."""
    fields = np.empty((*spectra.shape[:-2], *points.shape), np.float32)
    _run(spectra, fields, grid, points, True)
    return fields


def to_modes(fields: np.ndarray, grid: Grid, points: Grid) -> np.ndarray:
    """The sums for the modes of `grid`, Nyquist modes apart, of float32 fields on `points`."""
    spectra = np.zeros((*fields.shape[:-2], *grid.modal_shape), np.complex64)
    _run(spectra, fields, grid, points, False)
    return spectra


def _run(spectra: np.ndarray, fields: np.ndarray, grid: Grid, points: Grid, inverse: bool) -> None:
    scratch = aligned(vectors(points.highest[1] + 1), points.ny, 2, WIDTH), workspace(points)
    parts = spectra.reshape(-1, *grid.modal_shape).view(np.float32)
    _compile(points)(parts, fields.reshape(-1, *points.shape), grid.highest, scratch, inverse)
