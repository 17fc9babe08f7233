"""The doubly periodic 2π square and its spectral operators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

_QUICK = [16 * n for n in (2, 3, 4, 5, 6, 8, 9, 10, 12, 15, 16, 18, 20, 24, 25, 30, 36, 40, 48)]


def velocity(omega_hat: Any, u_factor: Any, v_factor: Any) -> tuple[Any, Any]:
    """Invert ω = ∂v/∂x − ∂u/∂y for a divergence-free flow: û = i ky ω̂/k², v̂ = −i kx ω̂/k².

    Plain arithmetic, so that arrays, tensors and the kernel's lanes can all pass through it.
    """
    turned = 1j * omega_hat
    return turned * u_factor, turned * v_factor


@dataclass(frozen=True)
class Grid:
    """An evenly spaced grid. Fields are (..., y, x) and their spectra (..., ny, nx // 2 + 1).

    A spectrum holds the amplitudes of the Fourier series, whatever the grid's size. Nyquist
    modes have no derivative that is real, so `to_modal` drops them.
    """

    ny: int
    nx: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.ny, self.nx

    @property
    def modal_shape(self) -> tuple[int, int]:
        return self.ny, self.nx // 2 + 1

    @property
    def highest(self) -> tuple[int, int]:
        """The highest wavenumber kept along y and along x."""
        return (self.ny - 1) // 2, (self.nx - 1) // 2

    @property
    def doubled(self) -> "Grid":
        return Grid(2 * self.ny, 2 * self.nx)

    @property
    def dealiased(self) -> "Grid":
        """A grid on which products of two fields are exact (the 3/2 rule).

        Any side beyond three times the highest wavenumber gives the same result, so this takes the
        first that is quick to transform.
        """
        return Grid(*(next(side for side in _QUICK if side > 3 * k) for k in self.highest))

    @property
    def y(self) -> np.ndarray:
        return np.arange(self.ny) * (2 * np.pi / self.ny)

    @property
    def x(self) -> np.ndarray:
        return np.arange(self.nx) * (2 * np.pi / self.nx)

    @cached_property
    def ky(self) -> np.ndarray:
        return np.fft.ifftshift(np.arange(self.ny) - self.ny // 2)[:, None].astype(float)

    @cached_property
    def kx(self) -> np.ndarray:
        return np.arange(self.nx // 2 + 1, dtype=float)[None, :]

    @cached_property
    def k2(self) -> np.ndarray:
        return self.kx**2 + self.ky**2

    @cached_property
    def kept(self) -> np.ndarray:
        """True for the modes that vorticity can hold: all but the mean and the Nyquist modes."""
        return (abs(self.ky) <= self.highest[0]) & (self.kx <= self.highest[1]) & (self.k2 > 0)

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """How many modes of the whole plane each mode stands for: Σ m|f̂|² = mean f²."""
        paired = (self.kx > 0) & (2 * self.kx < self.nx)
        return np.ones(self.modal_shape) + paired

    @cached_property
    def inverse_k2(self) -> np.ndarray:
        return self.kept / np.maximum(self.k2, 1)

    @cached_property
    def velocity_factors(self) -> np.ndarray:
        """The last two arguments of `velocity`, stacked."""
        return np.stack([self.ky * self.inverse_k2, -self.kx * self.inverse_k2])

    def to_modal(self, field: np.ndarray) -> np.ndarray:
        return np.fft.rfft2(field, norm="forward") * self.kept

    def to_nodal(self, spectrum: np.ndarray) -> np.ndarray:
        return np.fft.irfft2(spectrum, s=self.shape, norm="forward")

    def velocity(self, vorticity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fields u and v of a vorticity field."""
        u_hat, v_hat = velocity(self.to_modal(vorticity), *self.velocity_factors)
        return self.to_nodal(u_hat), self.to_nodal(v_hat)

    def vorticity(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """∂v/∂x − ∂u/∂y."""
        return self.to_nodal(1j * (self.kx * self.to_modal(v) - self.ky * self.to_modal(u)))

    def divergence(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """∂u/∂x + ∂v/∂y."""
        return self.to_nodal(1j * (self.kx * self.to_modal(u) + self.ky * self.to_modal(v)))

    def resize(self, spectrum: Any, target: "Grid") -> Any:
        """Move a spectrum (array or tensor) to another grid, keeping the modes that both hold."""
        if target == self:
            return spectrum
        ky, kx = map(min, self.highest, target.highest)
        shape = (*spectrum.shape[:-2], *target.modal_shape)
        is_array = isinstance(spectrum, np.ndarray)
        resized = np.zeros(shape, spectrum.dtype) if is_array else spectrum.new_zeros(shape)
        resized[..., : ky + 1, : kx + 1] = spectrum[..., : ky + 1, : kx + 1]
        resized[..., -ky:, : kx + 1] = spectrum[..., -ky:, : kx + 1]
        return resized

    def power(self, field: np.ndarray) -> np.ndarray:
        """|f̂|² of every mode, the mean and the Nyquist modes included."""
        return abs(np.fft.rfft2(field, norm="forward")) ** 2

    def shell_sums(self, power: np.ndarray) -> np.ndarray:
        """Sum |f̂|² over rings |k| ≈ 0, 1, 2, ... of the plane. The total is the mean of f²."""
        shell = np.rint(np.sqrt(self.k2)).astype(int)
        return np.bincount(shell.ravel(), (power * self.multiplicity).ravel())

    def zonal_sums(self, power: np.ndarray) -> np.ndarray:
        """Sum |f̂|² over ky for each |kx|. The total is the mean of f²."""
        return (power * self.multiplicity).sum(-2)
