"""The hybrid's library of terms, and an equation made of them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from greyswan.flow.grid import Grid
from greyswan.flow.quadratic import FIELDS, QuadraticStepper, multipliers

PRODUCTS = list(combinations_with_replacement(range(len(FIELDS)), 2))
LINEAR = [*FIELDS, "∇²ω", "∇⁴ω", "ω_xx", "∇⁻²v_x"]
NAMES = [f"{FIELDS[i]}·{FIELDS[j]}" for i, j in PRODUCTS] + LINEAR
_FORCING_SHOWN = 4  # Modes.


def linear_multipliers(grid: Grid) -> np.ndarray:
    """The factor on each mode of each of the `LINEAR` terms."""
    fields = multipliers(grid)
    higher = -grid.k2, grid.k2**2, -(grid.kx**2), -1j * grid.kx * fields[3] * grid.inverse_k2
    return np.concatenate([fields, [factor * grid.kept for factor in higher]])


@dataclass(frozen=True, kw_only=True)
class LearnedEquation:
    """A tendency of vorticity, with time in snapshots.

    Attributes:
        grid: The record's.
        working: The grid that it is stepped on. Modes that the record lacks are called hidden.
        coefficients: Of the terms in `NAMES`.
        active: Which of those terms are in use.
        forcing: Its spectrum on the record's grid.
        rate: A further linear rate for each of the record's modes.
        gain: For each of them, the share by which the products act on it more strongly.
        care: How many times more time steps are taken than stability demands.
    """

    grid: Grid
    working: Grid
    coefficients: np.ndarray
    active: np.ndarray
    forcing: np.ndarray
    rate: np.ndarray
    gain: np.ndarray
    care: float = 1.0

    @classmethod
    def empty(cls, grid: Grid) -> "LearnedEquation":
        """Every term in use, and every coefficient zero."""
        zero = np.zeros(grid.modal_shape, complex)
        return cls(
            grid=grid,
            working=grid,
            coefficients=np.zeros(len(NAMES)),
            active=np.ones(len(NAMES), bool),
            forcing=zero,
            rate=zero,
            gain=zero,
        )

    @cached_property
    def linear_rate(self) -> np.ndarray:
        """Of all the linear terms together, on the working grid."""
        library = np.tensordot(
            self.coefficients[len(PRODUCTS) :], linear_multipliers(self.working), 1
        )
        return library + self.grid.resize(self.rate, self.working)

    @cached_property
    def step(self) -> QuadraticStepper:
        terms = zip(PRODUCTS, self.coefficients, self.active, strict=False)
        return QuadraticStepper(
            self.working,
            {product: coefficient for product, coefficient, active in terms if active},
            rate=self.linear_rate,
            gain=1 + self.grid.resize(self.gain, self.working),
            forcing=self.grid.resize(self.forcing, self.working),
            care=self.care,
        )

    def text(self, spacing: float) -> str:
        """The equation in the record's unit of time, with the strongest modes of its forcing."""
        terms = [
            f"{coefficient / spacing:+.4g} {name}"
            for name, coefficient, active in zip(NAMES, self.coefficients, self.active, strict=True)
            if active
        ]
        grid = self.grid
        once = (grid.kx > 0) | (grid.ky > 0)  # The other modes are these ones' conjugates.
        amplitudes = 2 * self.forcing * once / spacing
        for flat in np.argsort(-abs(amplitudes), axis=None)[:_FORCING_SHOWN]:
            row, kx = np.unravel_index(flat, amplitudes.shape)
            along = [f"{k:+.0f}{axis}" for k, axis in ((kx, "x"), (grid.ky[row, 0], "y")) if k]
            value = amplitudes[row, kx]
            terms += [
                f"{part:+.4g} {wave}({''.join(along).lstrip('+')})"
                for part, wave in ((value.real, "cos"), (-value.imag, "sin"))
                if abs(part) > 0.02 * abs(amplitudes).max()
            ]
        return f"∂ω/∂t = {' '.join(terms) or 0}"
