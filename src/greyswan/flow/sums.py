"""Plain Fourier sums of a batch, by the kernels' transforms."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from greyswan.flow.grid import Grid
from greyswan.flow.lanes import WIDTH, Complexes, Reals, aligned, kernel, routine, run, vectors
from greyswan.flow.transforms import Transform, workspace


def _synthesise(points: Grid, count: int, packed: Reals, fields: Reals, work: Reals) -> None:
    transform, modes = Transform(points, points, work, count), Complexes(packed)
    transform.from_modes(lambda mode: tuple(modes[count * mode + i] for i in range(count)))
    transform.to_points(*_each(points, count, fields))


def _analyse(points: Grid, count: int, packed: Reals, fields: Reals, work: Reals) -> None:
    transform = Transform(points, points, work, count)
    transform.from_points(*_each(points, count, fields))
    for mode, totals in transform.to_modes():
        for i, total in enumerate(totals):
            Complexes(packed)[count * mode + i] = total


def _each(points: Grid, count: int, fields: Reals) -> list[Reals]:
    return [fields.at(i * points.ny * vectors(points.nx)) for i in range(count)]


@cache
def _compile(points: Grid, count: int) -> Callable[..., Any]:
    synthesise, analyse = routine(_synthesise, points, count), routine(_analyse, points, count)

    @kernel(synthesise + analyse)
    def sums(
        spectra: Any, fields: Any, highest: Any, scratch: Any, scale: Any, inverse: bool
    ) -> None:
        (top_y, top_x), (packed, work) = highest, scratch
        for index in range(len(fields)):
            if not inverse:
                run(analyse, (packed, fields[index], work))
            for field in range(count):
                for ky in range(-top_y, top_y + 1):
                    for block in range(top_x // WIDTH + 1):
                        parts = spectra[index, field, ky, 2 * WIDTH * block :]
                        lanes = min(WIDTH, top_x + 1 - WIDTH * block)
                        real, imag = packed[block, ky, field, 0], packed[block, ky, field, 1]
                        if inverse:
                            for lane in range(lanes):
                                real[lane] = scale * parts[2 * lane]
                                imag[lane] = scale * parts[2 * lane + 1]
                        else:
                            for lane in range(lanes):
                                parts[2 * lane] = scale * real[lane]
                                parts[2 * lane + 1] = scale * imag[lane]
            if inverse:
                run(synthesise, (packed, fields[index], work))

    return sums


def suits(points: Grid) -> bool:
    """Whether its sides are whole vectors, as those of `Grid.dealiased` are."""
    return points.ny % WIDTH == points.nx % WIDTH == 0


def to_points(spectra: np.ndarray, grid: Grid, points: Grid, scale: float = 1) -> np.ndarray:
    """The fields, on `points`, of complex64 spectra (..., ky, kx) on `grid`."""
    fields = np.empty((*spectra.shape[:-2], *points.shape), np.float32)
    _run(spectra, fields, grid, points, scale, True)
    return fields


def to_modes(fields: np.ndarray, grid: Grid, points: Grid, scale: float = 1) -> np.ndarray:
    """The sums for the modes of `grid`, Nyquist modes apart, of float32 fields on `points`."""
    spectra = np.zeros((*fields.shape[:-2], *grid.modal_shape), np.complex64)
    _run(spectra, fields, grid, points, scale, False)
    return spectra


def _run(
    spectra: np.ndarray, fields: np.ndarray, grid: Grid, points: Grid, scale: float, inverse: bool
) -> None:
    # Two fields cost little more than one. Two members must not meet, as one may be lost.
    count = 2 if fields.ndim > 3 and fields.shape[-3] % 2 == 0 else 1
    packed = aligned(vectors(points.highest[1] + 1), points.ny, count, 2, WIDTH)
    parts = spectra.reshape(-1, count, *grid.modal_shape).view(np.float32)
    given = parts, fields.reshape(-1, count, *points.shape), grid.highest
    _compile(points, count)(*given, (packed, workspace(points)), np.float32(scale), inverse)
