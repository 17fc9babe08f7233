"""The kernels' two-dimensional transforms, for two real fields at a time.

Along y, the lanes hold neighbouring kx. The result is transposed, and along x the lanes hold
neighbouring y, with the two fields as the real and imaginary parts of one complex line. So one
member fills every lane, and members never meet.
"""

from collections.abc import Callable, Iterator

import numpy as np

from greyswan.flow.fft import Line
from greyswan.flow.grid import Grid
from greyswan.flow.lanes import (
    WIDTH,
    Complex,
    Complexes,
    Index,
    Integer,
    Real,
    Reals,
    aligned,
    loop,
    transpose,
    vectors,
)


def pack(grid: Grid, *planes: np.ndarray) -> np.ndarray:
    """Lay real arrays over the modes out as kernels read them: (kx block, ky, plane, lane)."""
    columns = grid.highest[1] + 1
    padded = np.zeros((len(planes), grid.ny, vectors(columns) * WIDTH), np.float32)
    padded[..., :columns] = np.stack(planes)[..., :columns]
    packed = aligned(vectors(columns), grid.ny, len(planes), WIDTH)
    packed[:] = padded.reshape(len(planes), grid.ny, -1, WIDTH).transpose(2, 1, 0, 3)
    return packed


def unpack(grid: Grid, packed: np.ndarray) -> np.ndarray:
    """Undo `pack`, to shape (plane, ky, kx)."""
    columns = grid.highest[1] + 1
    planes = np.zeros((packed.shape[2], *grid.modal_shape), np.float32)
    rows = packed.transpose(2, 1, 0, 3).reshape(len(planes), grid.ny, -1)
    planes[..., :columns] = rows[..., :columns]
    return planes


def padded_shape(grid: Grid) -> tuple[int, int]:
    """The shape of a field as kernels read and write it: whole vectors both ways."""
    return vectors(grid.ny) * WIDTH, vectors(grid.nx) * WIDTH


def workspace(points: Grid) -> np.ndarray:
    """Scratch memory for a `Transform` to these points, or to fewer."""
    rows, columns = padded_shape(points)
    return aligned(3 * max(rows, columns) + vectors(rows) * (columns + 2 * WIDTH), 2, WIDTH)


class Transform:
    """Carries `count` (one or two) real fields between packed modes and points.

    Between the two axes the data rests in the workspace. `from_modes` and `from_points` put it
    there, `to_modes` and `to_points` take it out, and `map_points` changes it where it lies.
    Two fields a and b rest as a + ib and a − ib, which are the halves of the line of a + ib.
    """

    def __init__(self, modes: Grid, points: Grid, work: Reals, count: int = 2) -> None:
        self.modes, self.points, self.count = modes, points, count
        self.ky, self.kx = map(min, modes.highest, points.highest)
        self.along_y, self.along_x = Line(points.ny, self.ky), Line(points.nx, self.kx)
        self.kx_blocks, self.y_blocks = vectors(self.kx + 1), vectors(points.ny)
        longest = max(padded_shape(points))
        *self.lines, self.spare, self.rest = (Complexes(work).at(i * longest) for i in range(4))

    def from_modes(self, spectra: Callable[[Index], tuple[Complex, ...]]) -> None:
        """Start from `spectra(mode)`, where `mode` counts vectors in the packed layout."""
        for block in loop(0, self.kx_blocks):
            for mode, row in self._rows(block):
                a, *b = spectra(mode)
                halves = [a + 1j * b[0], a - 1j * b[0]] if b else [a]
                for line, value in zip(self.lines, halves, strict=False):
                    line[row] = value
            for field in loop(0, self.count):
                self.along_y.inverse(self._line(field), self.spare)
                for along_y, along_x in self._squares(field, block):
                    _transpose(along_y, 2, along_x, 2)

    def to_modes(self) -> Iterator[tuple[Index, list[Complex]]]:
        """Loop over modes and their values, which are too large by the number of points."""
        for block in loop(0, self.kx_blocks):
            for field in loop(0, self.count):
                for along_y, along_x in self._squares(field, block):
                    _transpose(along_x, 2, along_y, 2)
                self.along_y.forward(self.spare, self._line(field))
            for mode, row in self._rows(block):
                plus, *minus = (line[row] for line in self.lines[: self.count])
                yield (
                    mode,
                    [(plus + minus[0]) * 0.5, (plus - minus[0]) * -0.5j] if minus else [plus],
                )

    def map_points(self, function: Callable[[list[tuple[Real, Real]]], list[Complex]]) -> None:
        """Replace the two fields by two pointwise functions of them, a few points at a time."""
        for block in loop(0, self.y_blocks):
            self.along_x.map(
                self.lines[0],
                lambda z: function([(p.real, p.imag) for p in z]),
                self._halves(block),
            )

    def to_points(self, *fields: Reals) -> None:
        for block in loop(0, self.y_blocks):
            self.load_strip(block)
            for line, field, stride in self._strips(block, fields):
                _transpose(line, 2, field, stride)

    def from_points(self, *fields: Reals) -> None:
        for block in loop(0, self.y_blocks):
            if self.count == 1:
                for x in loop(0, self.points.nx):
                    self.spare.parts[2 * x + 1] = 0.0
            for line, field, stride in self._strips(block, fields):
                _transpose(field, stride, line, 2)
            self.store_strip(block)

    def load_strip(self, block: Index) -> Complexes:
        """The points of a vector of rows, along x, with the fields as real and imaginary parts."""
        self.along_x.inverse(self.lines[0], self.spare, self._halves(block))
        return self.spare

    def store_strip(self, block: Index) -> None:
        """Undo `load_strip`, with whatever its points now hold."""
        self.along_x.forward(self.spare, self.lines[0], self._halves(block))

    def _line(self, field: Index) -> Complexes:
        return self.lines[0].at(field * max(padded_shape(self.points)))

    def _resting(self, field: Integer, y_block: Index) -> Complexes:
        return self.rest.at((y_block * 2 + field) * (self.kx_blocks * WIDTH))

    def _halves(self, y_block: Index) -> list[Complexes]:
        return [self._resting(field, y_block) for field in range(self.count)]

    def _rows(self, block: Index) -> Iterator[tuple[Index, Index]]:
        """Each kept ky, as a place among the packed modes and as a place in a line."""
        for negative in loop(0, 2):
            for ky in loop(0, negative * -1 + (self.ky + 1)):
                mode = block * self.modes.ny + negative * (self.modes.ny - self.ky) + ky
                yield mode, negative * (self.points.ny - self.ky) + ky

    def _squares(self, field: Index, block: Index) -> Iterator[tuple[Reals, Reals]]:
        for y_block in loop(0, self.y_blocks):
            along_y = self.spare.at(y_block * WIDTH).parts
            along_x = self._resting(field, y_block).at(block * WIDTH).parts
            for part in loop(0, 2):
                yield along_y.at(part), along_x.at(part)

    def _strips(
        self, block: Index, fields: tuple[Reals, ...]
    ) -> Iterator[tuple[Reals, Reals, int]]:
        stride = vectors(self.points.nx)
        for x_block in loop(0, stride):
            for part, field in enumerate(fields):
                line = self.spare.at(x_block * WIDTH).parts.at(part)
                yield line, field.at(block * (WIDTH * stride) + x_block), stride


def _transpose(source: Reals, source_step: int, target: Reals, target_step: int) -> None:
    for row, vector in enumerate(transpose([source[row * source_step] for row in range(WIDTH)])):
        target[row * target_step] = vector
