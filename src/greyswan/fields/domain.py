"""Which variables a record has, and the grid that they lie on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from greyswan.flow.grid import Grid

LATITUDE, LONGITUDE = "degrees_north", "degrees_east"
SOLENOIDAL = 1e-3  # The most divergence, relative to vorticity, of an incompressible flow.


def plain(name: str) -> str:
    """A name that is safe in a file, a table or a list."""
    return re.sub(r"\W+", "_", str(name)).strip("_") or "value"


def find(name: str, among: Iterable[str]) -> str | None:
    """The entry that `name` means, whatever its case and punctuation."""
    alike = [other for other in among if plain(other).lower() == plain(name).lower()]
    return name if name in alike else alike[0] if alike else None


def closes(centres: np.ndarray, units: str) -> bool:
    """Whether an axis can be periodic: evenly spaced, and a whole circle if it is longitude."""
    steps = np.diff(centres)
    if len(steps) < 3 or not np.allclose(steps, steps.mean(), rtol=0.01, atol=0):
        return False
    return units != LONGITUDE or bool(abs(len(centres) - 360 / steps.mean()) < 0.1)


@dataclass(frozen=True, kw_only=True)
class Domain:
    """A series is a domain of one cell. Pairs are along y and x.

    Attributes:
        units: Of each variable; empty if they are not known.
        y: The cells' rising coordinates.
    """

    variables: tuple[str, ...]
    units: tuple[str, ...]
    y: tuple[float, ...]
    x: tuple[float, ...]
    axis_units: tuple[str, ...] = ("1", "1")
    periodic: tuple[bool, ...] = (False, False)

    @property
    def grid(self) -> Grid:
        return Grid(len(self.y), len(self.x))

    @property
    def units_of(self) -> dict[str, str]:
        return dict(zip(self.variables, self.units, strict=True))

    @property
    def is_series(self) -> bool:
        return self.grid.shape == (1, 1)

    @cached_property
    def widths(self) -> list[np.ndarray]:
        return [np.gradient(axis) if axis[1:] else np.ones(1) for axis in (self.y, self.x)]

    @cached_property
    def areas(self) -> np.ndarray:
        """Each cell's share of the domain, on the sphere if y is latitude."""
        along_y, along_x = self.widths
        if self.axis_units[0] == LATITUDE:
            edges = np.clip([self.y - along_y / 2, self.y + along_y / 2], -90, 90)
            along_y = np.diff(np.sin(np.radians(edges)), axis=0)[0]
        return np.outer(along_y / along_y.sum(), along_x / along_x.sum())

    def period(self, axis: int) -> float | None:
        """After what distance an axis's coordinates repeat, if they do."""
        if self.axis_units[axis] == LONGITUDE:
            return 360.0
        return float(self.widths[axis].sum()) if self.periodic[axis] else None

    def mean(self, fields: np.ndarray, within: np.ndarray | bool = True) -> np.ndarray:
        """The mean by area over the last two axes, without the cells that are NaN."""
        areas, known = self.areas * within, ~np.isnan(fields)
        with np.errstate(invalid="ignore"):
            return np.tensordot(np.where(known, fields, 0), areas) / np.tensordot(known, areas)

    def divergence(self, u: np.ndarray, v: np.ndarray) -> float:
        """Its root mean square over that of vorticity, on a doubly periodic domain."""
        ky, kx = self.wavenumbers
        u_hat, v_hat = np.fft.rfft2(u), np.fft.rfft2(v)
        curl = np.linalg.norm(kx * v_hat - ky * u_hat)
        return float(np.linalg.norm(kx * u_hat + ky * v_hat) / max(curl, np.finfo(float).tiny))

    @property
    def wavenumbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each Fourier mode, in cycles per unit length. Nyquist modes have no derivative."""
        grid, (along_y, along_x) = self.grid, self.widths
        return grid.ky * grid.kept / along_y.sum(), grid.kx * grid.kept / along_x.sum()
