"""A flow's three fields and their spectral power, at a small share of the solver's cost."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from greyswan.flow.grid import Grid, velocity
from greyswan.flow.lanes import Complexes, Reals, aligned, kernel, routine, run
from greyswan.flow.transforms import Transform, pack, padded_shape, unpack, workspace

FIELDS = ("vorticity", "u", "v")
Fields = dict[str, np.ndarray]


def _invert(grid: Grid, *arrays: Reals) -> None:
    vorticity, u, v, inversion, power, parts, work = arrays
    omega = Complexes(parts)
    forward = Transform(grid, grid, work, count=1)
    forward.from_points(vorticity)
    for mode, (total,) in forward.to_modes():
        omega[mode] = amplitude = total * (1 / (grid.ny * grid.nx))
        power[mode] += (amplitude * amplitude.conjugate()).real
    inverse = Transform(grid, grid, work)
    inverse.from_modes(lambda m: velocity(omega[m], inversion[2 * m], inversion[2 * m + 1]))
    inverse.to_points(u, v)


@cache
def _compile(grid: Grid) -> tuple[Callable[..., Any], np.ndarray]:
    invert = routine(_invert, grid)

    @kernel(invert)
    def invert_all(vorticity: Any, u: Any, v: Any, shared: Any) -> None:
        for snapshot in range(len(vorticity)):
            run(invert, (vorticity[snapshot], u[snapshot], v[snapshot]) + shared)  # noqa: RUF005

    return invert_all, pack(grid, *grid.velocity_factors)


def velocity_and_power(vorticity: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """u and v for finite vorticity of shape (time, y, x), and |ω̂|² per mode summed over time."""
    count, ny, nx = vorticity.shape
    grid = Grid(ny, nx)
    invert_all, inversion = _compile(grid)
    rows, columns = padded_shape(grid)
    if (rows, columns) != grid.shape:
        vorticity = np.pad(vorticity, ((0, 0), (0, rows - ny), (0, columns - nx)))
    u, v = aligned(2, count, rows, columns, make=np.empty)
    power = aligned(*inversion.shape[:2], 1, inversion.shape[-1])
    shared = inversion, power, aligned(*inversion.shape), workspace(grid)
    invert_all(np.require(vorticity, np.float32, ["C", "W"]), u, v, shared)
    return u[:, :ny, :nx], v[:, :ny, :nx], unpack(grid, power)[0] * grid.kept


def complete(given: Fields) -> tuple[Fields, np.ndarray]:
    """Derive whichever of vorticity, u and v are missing. Fields are (time, y, x).

    Returns:
        All of `FIELDS`, and the power of each per mode summed over time, (field, ky, kx).
    """
    grid = Grid(*next(iter(given.values())).shape[1:])
    if "u" not in given:
        u, v, power = velocity_and_power(given["vorticity"])
        factors = np.stack([np.ones(grid.modal_shape), *grid.velocity_factors])
        return {**given, "u": u, "v": v}, factors**2 * power
    if "vorticity" not in given:
        given = {**given, "vorticity": grid.vorticity(given["u"], given["v"]).astype(np.float32)}
    return given, np.stack([grid.power(given[name]).sum(0) for name in FIELDS])


def variances(fields: Fields) -> dict[str, np.ndarray]:
    """Each snapshot's energy, mean (u² + v²)/2, and enstrophy, mean ω²/2."""
    flat = {name: fields[name].reshape(len(fields[name]), -1) for name in FIELDS}
    half = {
        name: np.vecdot(values, values) / (2 * values.shape[1]) for name, values in flat.items()
    }
    return {"energy": half["u"] + half["v"], "enstrophy": half["vorticity"]}
