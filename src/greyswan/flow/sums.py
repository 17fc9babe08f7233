"""Plain Fourier sums of a batch, by the kernels' transforms."""

import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from greyswan.flow.grid import Grid
from greyswan.flow.lanes import (
    WIDTH,
    Complex,
    Complexes,
    Index,
    Reals,
    Rows,
    aligned,
    kernel,
    loop,
    routine,
    run,
    vectors,
)
from greyswan.flow.transforms import Transform, workspace


def suits(points: Grid) -> bool:
    """Whether its sides are whole vectors, as those of `Grid.dealiased` are."""
    return points.ny % WIDTH == points.nx % WIDTH == 0


def to_points(spectra: np.ndarray, grid: Grid, points: Grid, scale: float = 1) -> np.ndarray:
    """The fields, on `points`, of complex64 spectra (..., ky, kx) on `grid`."""
    fields = aligned(*spectra.shape[:-2], *points.shape, make=np.empty)
    _run(True, np.ascontiguousarray(spectra, np.complex64), fields, grid, points, scale)
    return fields


def to_modes(fields: np.ndarray, grid: Grid, points: Grid, scale: float = 1) -> np.ndarray:
    """The sums for the modes of `grid`, Nyquist modes apart, of float32 fields on `points`."""
    spectra = np.zeros((*fields.shape[:-2], *grid.modal_shape), np.complex64)
    _run(False, spectra, np.ascontiguousarray(fields, np.float32), grid, points, scale)
    return spectra


def _run(
    inverse: bool, spectra: np.ndarray, fields: np.ndarray, grid: Grid, points: Grid, scale: float
) -> None:
    if (spectra.shape[-2:], fields.shape[-2:]) != (grid.modal_shape, points.shape):
        raise ValueError("the arrays are not on these grids")
    # Two fields cost little more than one. Two members must not meet, as one may be lost.
    count = 2 if fields.ndim > 3 and fields.shape[-3] % 2 == 0 else 1
    fields = fields.reshape(-1, count, *points.shape)
    scratch = _scratch(grid, points, count, scale, threading.get_ident())
    _compile(grid, points, count, inverse)(len(fields), spectra.ctypes.data, fields, *scratch)


@lru_cache(maxsize=256)
def _scratch(
    grid: Grid, points: Grid, count: int, scale: float, thread: int
) -> tuple[np.ndarray, ...]:
    packed = aligned(vectors(grid.highest[1] + 1), grid.ny, count, 2, WIDTH)
    return np.full(WIDTH, scale, np.float32), packed, workspace(points)


@cache
def _compile(grid: Grid, points: Grid, count: int, inverse: bool) -> Callable[..., Any]:
    name = routine(_sum, grid, points, count, inverse)

    @kernel(name)
    def sums(*arguments: Any) -> None:
        run(name, arguments)

    return sums


def _sum(
    grid: Grid,
    points: Grid,
    count: int,
    inverse: bool,
    batch: Index,
    spectra: Index,
    *arrays: Reals,
) -> None:
    fields, scale, packed = arrays[0], arrays[1][0], Complexes(arrays[2])
    transform, size = Transform(grid, points, arrays[3], count), points.ny * vectors(points.nx)
    for index in loop(0, batch):
        own = [fields.at((index * count + field) * size) for field in range(count)]
        pieces = _pieces(grid, count, spectra, index)
        if inverse:
            for place, row in pieces:
                packed[place] = Complex.of_pairs(row[0]) * scale
            transform.from_modes(lambda mode: tuple(packed[count * mode + i] for i in range(count)))
            transform.to_points(*own)
        else:
            transform.from_points(*own)
            for mode, totals in transform.to_modes():
                for field, total in enumerate(totals):
                    packed[count * mode + field] = total * scale
            for place, row in pieces:
                row[0] = packed[place].as_pairs(row.length // 2)


def _pieces(grid: Grid, count: int, spectra: Index, index: Index) -> Iterator[tuple[Index, Rows]]:
    """Each vector of kept modes: its place when packed, and where NumPy holds it."""
    (top_y, top_x), (ny, columns) = grid.highest, grid.modal_shape
    for field in loop(0, count):
        for turn in loop(0, 2 * top_y + 1):
            ky = (turn + (ny - top_y)) % ny
            for block, first in enumerate(range(0, top_x + 1, WIDTH)):
                address = spectra + 8 * (((index * count + field) * ny + ky) * columns + first)
                row = Rows(address, 2 * min(WIDTH, top_x + 1 - first), False)
                yield (ky + block * ny) * count + field, row
