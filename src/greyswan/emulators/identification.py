"""Fitting the library to a record, by the error of its forecasts one snapshot ahead."""

from dataclasses import dataclass, replace

import numpy as np

from greyswan.emulators.examples import Examples
from greyswan.emulators.library import PRODUCTS, LearnedEquation, linear_multipliers
from greyswan.flow.grid import Grid
from greyswan.flow.quadratic import multipliers
from greyswan.flow.symmetries import Symmetries

CLOSED = 0.005  # An equation is closed if it misses less than this share of the field in a step.
SETTLING = 24  # Snapshots after which hidden modes have fallen into step with a record.
_VALUES = 1 << 17  # Grid points, over all the snapshots, that the coefficients are fitted to.
_VALUES_PER_MODE = 1 << 23  # The same, for what is fitted mode by mode.
_FINEST = 256  # The longest side of a grid that may be given hidden modes.
_NUDGE = 2e-3  # The relative change in a forecast that measures its sensitivity.
_WORTH_KEEPING = 0.03  # The share by which the squared error must rise without a term.
_NEGLIGIBLE = 3e-3  # Of the change in a snapshot.


@dataclass(frozen=True)
class Forecasts:
    """Spectra on the record's grid: snapshots, the forecasts from them, and what followed."""

    before: np.ndarray
    expected: np.ndarray
    after: np.ndarray

    @property
    def error(self) -> np.ndarray:
        return self.after - self.expected


def forecast(equation: LearnedEquation, examples: Examples) -> Forecasts:
    """Forecast each snapshot from the one before.

    Hidden modes start at zero and are carried along each run, while the others are set to the
    record's at every snapshot. Forecasts made before they have settled are left out.
    """
    grid, working, spectra = equation.grid, equation.working, examples.snapshots.numpy()
    if working == grid:
        firsts = examples.starts(2)
        return Forecasts(spectra[firsts], equation.step(spectra[firsts]), spectra[firsts + 1])
    hidden = grid.resize(grid.kept, working) == 0
    expected, state = np.zeros_like(spectra), np.zeros((1, *working.modal_shape), spectra.dtype)
    for first in examples.starts(2):
        carried = state * hidden * examples.follows[first]
        state = equation.step(carried + grid.resize(spectra[first], working))
        expected[first] = working.resize(state[0], grid)
    settling = min(SETTLING, examples.longest_run - 2)
    firsts = examples.starts(settling + 2) + settling
    return Forecasts(spectra[firsts], expected[firsts], spectra[firsts + 1])


def identify(grid: Grid, symmetries: Symmetries, examples: Examples) -> LearnedEquation:
    """Fit all terms from zero, large scales first, and drop those that do not pay their way.

    Shorter time steps are taken if they forecast clearly better. If the equation is not closed,
    its products and every linear term are fitted again on a grid
    twice as fine, and that fit is kept if it forecasts better.
    """
    fit = _Fit(grid, symmetries, examples, span=2)
    equation = LearnedEquation.empty(grid)
    for reach in (3, 3, 3, 6, 6, 6, 12, 12, np.inf, np.inf):
        equation = fit.improve(equation, reach)
    equation = fit.converge(fit.improve(equation, prune=True))
    careful = replace(equation, care=1.5)
    if fit.miss(careful) < 0.7 * fit.miss(equation):
        equation = fit.converge(careful)
    span = 2 * SETTLING
    if fit.miss(equation) > CLOSED and examples.longest_run >= span and max(grid.shape) <= _FINEST:
        refit = _Fit(grid, symmetries, examples, span=span)
        active = equation.active | (np.arange(len(equation.active)) >= len(PRODUCTS))
        hidden = refit.converge(replace(equation, working=grid.doubled, active=active))
        if refit.miss(hidden) < refit.miss(equation):
            equation, fit = hidden, refit
    return fit.refine(equation)


class _Fit:
    """Gauss-Newton steps, each mode weighted by the inverse of its present error.

    Args:
        span: The length of the runs of snapshots to fit to.
    """

    def __init__(self, grid: Grid, symmetries: Symmetries, examples: Examples, span: int) -> None:
        self.grid, self.symmetries = grid, symmetries
        points = grid.ny * grid.nx
        self.few = examples.runs(span, max(-(-16 // span), _VALUES // points // max(1, span // 2)))
        self.many = examples.first(max(len(self.few.snapshots), _VALUES_PER_MODE // points), span)
        self.power = self._pooled(abs(self.few.snapshots.numpy()) ** 2) * grid.multiplicity
        pairs = self.few.windows(self.few.starts(2), 2).numpy()
        self.change = self._pooled(abs(pairs[:, 1] - pairs[:, 0]) ** 2)

    def miss(self, equation: LearnedEquation) -> float:
        """The size of the error, as a share of the field's."""
        error = self._pooled(abs(forecast(equation, self.few).error) ** 2)
        return float(np.sqrt((error * self.grid.multiplicity).sum() / self.power.sum()))

    def converge(self, equation: LearnedEquation) -> LearnedEquation:
        for _ in range(4):
            equation = self.improve(equation)
        return self.improve(self.improve(equation, prune=True))

    def improve(
        self, equation: LearnedEquation, reach: float = np.inf, *, prune: bool = False
    ) -> LearnedEquation:
        """One step in the coefficients, on wavenumbers up to `reach`, and one in the forcing."""
        present = forecast(equation, self.few)
        variance = self._pooled(abs(present.error) ** 2) + _NEGLIGIBLE**2 * self.change
        used = self.grid.kept & (self.grid.k2 <= reach**2) & (variance > 0)
        weight = np.sqrt(self.grid.multiplicity[used] / variance[used])

        def whitened(spectra: np.ndarray) -> np.ndarray:
            values = ((spectra - self._mean(spectra))[:, used] * weight).ravel()
            return np.concatenate([values.real, values.imag])

        terms, nudges = np.flatnonzero(equation.active), self._nudges(equation.working)
        columns = []
        for term in terms:
            nudged = equation.coefficients + nudges * (np.arange(len(nudges)) == term)
            later = forecast(replace(equation, coefficients=nudged), self.few)
            columns.append(whitened(later.expected - present.expected))
        design = np.nan_to_num(np.array(columns).reshape(len(terms), -1).T)
        error, old = whitened(present.error), equation.coefficients[terms] / nudges[terms]
        new, kept = _least_squares(design, error + design @ old, prune=prune)
        target, active = np.zeros(len(nudges)), np.zeros_like(equation.active)
        target[terms], active[terms] = new * nudges[terms], kept
        allowed = error @ error + prune * len(error)  # Dropping terms must cost something.
        for share in (1, 0.5, 0.25, 0.1, 0.03):
            blend = share * target + (1 - share) * equation.coefficients
            trial = replace(equation, coefficients=blend, active=active | (blend != 0))
            left = forecast(trial, self.few).error
            if (whitened(left) ** 2).sum() <= allowed:
                return replace(trial, forcing=self._forcing(trial, left))
        return equation

    def refine(self, equation: LearnedEquation) -> LearnedEquation:
        """Give each slow mode a rate and a gain of its own.

        A slow mode is one that the products change by less than half in a snapshot. Its climate
        can turn on an imbalance far below what the library's terms resolve.
        """
        for _ in range(3):
            found = forecast(equation, self.many)
            rate = equation.working.resize(equation.linear_rate, self.grid)
            nonlinear = found.expected - np.exp(rate) * found.before
            causes = [found.expected - nonlinear / 2, nonlinear, found.error]
            series = np.array([cause - self._mean(cause) for cause in causes])
            moments = np.einsum("anyx,bnyx->abyx", series.conj(), series)
            moments = self.symmetries.pool(moments).transpose(2, 3, 0, 1)
            slow = moments[..., 1, 1].real < moments[..., 0, 0].real / 4
            changes = np.zeros((*slow.shape, 2), complex)
            changes[slow] = (np.linalg.pinv(moments[slow][:, :2, :2]) @ moments[slow][:, :2, 2:])[
                ..., 0
            ]
            rate, gain = changes.transpose(2, 0, 1)
            trial = replace(equation, rate=equation.rate + rate, gain=equation.gain + gain)
            left = found.error - rate * causes[0] - gain * causes[1]
            trial = replace(trial, forcing=self._forcing(trial, left))
            if not self.miss(trial) < 1.1 * self.miss(equation):
                break
            equation = trial
        return equation

    def _forcing(self, equation: LearnedEquation, error: np.ndarray) -> np.ndarray:
        """The forcing that would remove the mean error, wherever it stands out from the noise."""
        total = equation.forcing + self._mean(error)
        return total * (abs(total) ** 2 > 16 * self._pooled(abs(error) ** 2) / len(error))

    def _nudges(self, working: Grid) -> np.ndarray:
        """For each term, the coefficient at which it would change a forecast by `_NUDGE`."""

        def sizes(factors: np.ndarray) -> np.ndarray:
            return np.sqrt((abs(factors) ** 2 * self.power).sum((1, 2))) + 1e-30

        fields, linear = sizes(multipliers(self.grid)), abs(linear_multipliers(working)).max((1, 2))
        products = [fields[1] / (fields[i] * fields[j]) for i, j in PRODUCTS]
        return _NUDGE * np.concatenate([products, 1 / linear])

    def _mean(self, spectra: np.ndarray) -> np.ndarray:
        return self.symmetries.average(self.grid, spectra.mean(0))

    def _pooled(self, squares: np.ndarray) -> np.ndarray:
        return self.symmetries.pool(squares.mean(0, dtype=float))


def _least_squares(
    design: np.ndarray, target: np.ndarray, *, prune: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The solution, and which columns it uses. To prune is to drop the least useful, in turn."""
    lengths = np.linalg.norm(design, axis=0) + 1e-30
    gram = design.T @ design / np.outer(lengths, lengths) + 1e-9 * np.eye(len(lengths))
    moment, kept = design.T @ target / lengths, np.ones(len(lengths), bool)
    solution = np.zeros(len(kept))
    while kept.any():
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        found = inverse @ moment[kept]
        worth = found**2 / inverse.diagonal()  # The rise in the squared error without each.
        if not prune or worth.min() > _WORTH_KEEPING * len(target) / 2:
            solution[kept] = found
            break
        kept[np.flatnonzero(kept)[worth.argmin()]] = False
    return solution / lengths, kept
