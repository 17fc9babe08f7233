"""Fourier modes as the compact models use them."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from greyswan.emulators.compact_network import CompactNetwork
from greyswan.emulators.emulator import Noise
from greyswan.emulators.resampling import to_modes, to_points
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries

_COARSEST = 8  # The networks halve the grid three times.
_SMALL = 32  # A side that is not worth coarsening.
Result = TypeVar("Result")


def fixed_once_trained(method: Callable[..., Result]) -> Callable[..., Result]:
    """Remember what a method works out from a module's weights, once it is in `eval` mode."""

    @wraps(method)
    def remembered(module: nn.Module, *arguments: Any) -> Result:
        if module.training:
            return method(module, *arguments)
        results, key = vars(module).setdefault("_fixed", {}), (method.__name__, arguments)
        if key not in results:
            results[key] = method(module, *arguments)
        return results[key]

    return remembered


def power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square()


class Modes(nn.Module):
    """Transforms, wavenumbers and statistics per mode.

    Transforms are orthonormal, so modes of unit variance make a field of unit variance. Fields lie
    on the smallest grid that holds every mode and that a network can halve often enough.

    Attributes:
        share: Each mode's weight in a field's mean square.
        velocity: Multipliers that turn vorticity into u and v.
        colours: The same for vorticity itself, u and v.
        gradient: Multipliers that take ∂/∂x and ∂/∂y.
        mirror: Those that reflect, and reflect back, a spectrum whose rows are `flipped`.
    """

    kept: Tensor
    share: Tensor
    k: Tensor
    velocity: Tensor
    colours: Tensor
    gradient: Tensor
    flipped: Tensor
    mirror: Tensor

    def __init__(self, grid: Grid, symmetries: Symmetries) -> None:
        super().__init__()
        self.grid, self.symmetries = grid, symmetries
        self.points = Grid(*(math.ceil(side / _COARSEST) * _COARSEST for side in grid.shape))
        self._unit = math.prod(self.points.shape) ** -0.5
        ones = np.ones(grid.modal_shape)
        tables = {
            "kept": grid.kept,
            "share": grid.multiplicity * grid.kept / (self.points.ny * self.points.nx),
            "k": np.sqrt(np.maximum(grid.k2, 1)),
            "velocity": 1j * grid.velocity_factors,
            "colours": np.stack([grid.kept, *1j * grid.velocity_factors]),
            "mirror": np.stack(
                [symmetries.reflect(grid, ones, back=back) for back in (False, True)]
            ),
            "gradient": 1j * np.stack([grid.kx * grid.kept, grid.ky * grid.kept]),
        }
        for name, table in tables.items():
            kind = np.complex64 if np.iscomplexobj(table) else np.float32
            self.register_buffer(name, torch.from_numpy(table.astype(kind)), persistent=False)
        rows = -np.arange(grid.ny) % grid.ny if symmetries.mirror else np.arange(grid.ny)
        self.register_buffer("flipped", torch.from_numpy(rows), persistent=False)

    def coarsened(self) -> "Modes":
        """Those of a grid with half the side, but at least 32 points if this one has them."""
        halves = (math.ceil(side / 2 / _COARSEST) * _COARSEST for side in self.grid.shape)
        sides = (min(side, max(_SMALL, h)) for side, h in zip(self.grid.shape, halves, strict=True))
        return Modes(Grid(*sides), self.symmetries)

    def network(
        self, inputs: int, outputs: int, widths: Sequence[int], depth: int, *, conditioned: bool
    ) -> CompactNetwork:
        """A network whose position code repeats with the declared shifts, if its cells fit."""
        along_y, along_x = (
            side // math.gcd(repeats, side // 2)
            for side, repeats in zip(self.points.shape, self.symmetries.repeats, strict=True)
        )
        return CompactNetwork(
            inputs,
            outputs,
            widths=widths,
            depth=depth,
            period=(along_y, along_x),
            conditioned=conditioned,
        )

    def to_fields(self, spectra: Tensor) -> Tensor:
        return to_points(spectra, self.grid, self.points, self._unit)

    def to_spectra(self, fields: Tensor) -> Tensor:
        """The result holds modes that are not `kept`; the next multiplier must drop them."""
        return to_modes(fields, self.grid, self.points, self._unit)

    def white(self, noise: Noise) -> Tensor:
        return self.to_spectra(noise.normal(*self.points.shape)) * self.kept

    def size(self, spectra: Tensor) -> Tensor:
        """The root mean square of the field with these modes, shaped to divide them."""
        squares = power(spectra) if spectra.is_complex() else spectra**2
        return (squares * self.share).sum((-2, -1), keepdim=True).sqrt().clamp(min=1e-12)

    def mirrored(self, spectra: Tensor, coins: Tensor, *, back: bool = False) -> Tensor:
        """Mirror by the toss of a coin, so that any handedness in a network averages out."""
        images = spectra.index_select(-2, self.flipped) * self.mirror[int(back)]
        return torch.where(coins[:, None, None], images, spectra)

    def mean(self, spectra: Tensor) -> Tensor:
        """The mean over the first axis and over the symmetries."""
        return spectra.new_tensor(self.symmetries.average(self.grid, spectra.mean(0).cpu().numpy()))

    def deviation(self, anomalies: Tensor) -> Tensor:
        """Each mode's standard deviation, kept just above zero so that it can divide."""
        deviation = self.symmetries.pool(power(anomalies).mean(0)).sqrt()
        return deviation.clamp(min=1e-5 * float(deviation.max()) + 1e-12)
