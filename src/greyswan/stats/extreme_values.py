"""The GEV and the GPD by maximum likelihood, with profile-likelihood intervals (Coles, 2001).

Larger values are rarer, and a positive shape ξ is a heavy tail. Fits work on standardised values,
so that they do not depend on units.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import exprel, ndtri

from greyswan.errors import GreyswanError
from greyswan.stats import dependence
from greyswan.stats.dependence import RISK
from greyswan.stats.return_periods import Tail

FEWEST = 10  # Maxima, or exceedances.
SHAPES = -0.95, 2.0  # Below −1 the likelihood has no maximum.
_ATTEMPTS = 25
_STEP, _EDGE = 1e-5, 1e-4


def _reduced(standard: np.ndarray, shape: float) -> np.ndarray:
    """log(1 + ξz)/ξ, carried on as a line past the end of the support, to steer a search back."""
    if abs(shape) < 1e-9:
        return standard
    inside = np.maximum(shape * standard, _EDGE - 1)
    return (np.log1p(inside) + (shape * standard - inside) / _EDGE) / shape


def _expanded(reduced: Any, shape: float) -> Any:
    return reduced * exprel(shape * reduced)


class Fit:
    """A fitted tail. Its point is (a first parameter, log σ, ξ), in standardised units.

    Attributes:
        values: What it was fitted to.
    """

    def __init__(self, values: np.ndarray, origin: float, unit: float, start: list[float]) -> None:
        self.values, self._origin, self._unit = values, origin, unit
        self._standard, self._size = (values - origin) / unit, 1 / math.sqrt(len(values))
        self.point = np.array(start)
        for _ in range(_ATTEMPTS):
            self.point, is_final = self._search(
                lambda point: -self._likelihood(point), self.point, reach=0.3 / self._size
            )
            if is_final:
                break
        self._best = self._likelihood(self.point)

    @property
    def parameters(self) -> dict[str, float]:
        scale, shape = self._unit * math.exp(self.point[1]), float(self.point[2])
        return {"location": self._origin, "scale": scale, "shape": shape}

    def level(self, period: Any) -> Any:
        return self._origin + self._unit * self._level(self.point, period)

    def interval(self, period: float) -> tuple[float, float]:
        """The lowest and highest levels whose likelihood is not rejected at 95%."""
        drop = self._widening(period) * ndtri(RISK / 2) ** 2 / 2
        lower, upper = (self._level(self._furthest(period, side, drop), period) for side in (-1, 1))
        return float(self._origin + self._unit * lower), float(self._origin + self._unit * upper)

    def periods(self) -> np.ndarray:
        """The empirical return period of each of `values`, from the strongest down."""
        raise NotImplementedError

    def _terms(self, point: np.ndarray) -> np.ndarray:
        """The log-likelihood of each of `values`."""
        raise NotImplementedError

    def _level(self, point: np.ndarray, period: Any) -> Any:
        raise NotImplementedError

    def _likelihood(self, point: np.ndarray) -> float:
        return float(self._terms(point).sum())

    def _widening(self, period: float) -> float:
        return 1.0

    def _furthest(self, period: float, side: int, drop: float) -> np.ndarray:
        """The point with the most extreme level, within `drop` of the greatest likelihood.

        A search may stall at the end of the support, so it starts again from wherever it got to.
        """

        def cost(point: np.ndarray) -> float:
            return -side * math.asinh(self._level(point, period)) / self._size

        def slack(point: np.ndarray) -> float:
            return math.asinh(self._likelihood(point) - self._best + drop)

        def within(point: np.ndarray) -> np.ndarray:
            way = point - self.point
            if slack(point) > -1e-4:
                return point
            return self.point + way * brentq(lambda t: slack(self.point + t * way), 0, 1, xtol=1e-6)

        best, reach = self.point, 2 * drop**0.5
        for _ in range(_ATTEMPTS):
            found, has_converged = self._search(cost, best, slack, reach=reach)
            if cost(found := within(found)) < cost(best) - 1e-4:
                best = found
            elif has_converged and reach < drop**0.5 / 2:
                break
            else:
                reach /= 5
        return best

    def _search(
        self,
        cost: Callable[[np.ndarray], float],
        start: np.ndarray,
        slack: Callable[[np.ndarray], float] | None = None,
        reach: float = np.inf,
    ) -> tuple[np.ndarray, bool]:
        """The cheapest point within `reach` standard errors with some slack, and if it is final."""
        size = self._size
        bounds = ((np.array([(-20, 20), (-20, 20), SHAPES]) - start[:, None]) / size).clip(
            -reach, reach
        )
        limit = {"type": "ineq", "fun": lambda move: slack(start + size * move)} if slack else ()
        result = minimize(
            lambda move: cost(start + size * move),
            np.zeros(3),
            method="SLSQP",
            bounds=bounds,
            constraints=limit,
            options={"ftol": 1e-6 if slack else 1e-8, "maxiter": 60 if slack else 300, "eps": 1e-6},
        )
        return start + size * result.x, result.success and abs(result.x).max() < 0.99 * reach


class GEV(Fit):
    """P(maximum ≤ z) = exp(−(1 + ξ(z − μ)/σ)^(−1/ξ)). Periods count blocks."""

    def __init__(self, maxima: np.ndarray) -> None:
        maxima = np.asarray(maxima, float)
        if len(maxima) < FEWEST or len(np.unique(maxima)) < 3:
            raise GreyswanError(
                f"there are {len(maxima)} block maxima, with {len(np.unique(maxima))} different "
                f"values, and a GEV needs {FEWEST} that vary; give more, or use --method gpd"
            )
        super().__init__(maxima, float(maxima.mean()), float(maxima.std()), [-0.45, -0.25, 0])

    @property
    def parameters(self) -> dict[str, float]:
        return super().parameters | {"location": self._origin + self._unit * float(self.point[0])}

    def periods(self) -> np.ndarray:
        return (len(self.values) + 1) / np.arange(1, len(self.values) + 1)

    def _terms(self, point: np.ndarray) -> np.ndarray:
        reduced = _reduced((self._standard - point[0]) * math.exp(-point[1]), point[2])
        return -point[1] - (1 + point[2]) * reduced - np.exp(np.minimum(-reduced, 50))

    def _level(self, point: np.ndarray, period: Any) -> Any:
        reduced = -np.log(-np.log1p(-1 / np.asarray(period, float)))
        return point[0] + math.exp(point[1]) * _expanded(reduced, point[2])


class GPD(Fit):
    """P(value > z) = ζ (1 + ξ(z − u)/σ)^(−1/ξ) beyond a threshold u. Periods count rows.

    The rate ζ is a parameter too, so intervals include its error. They are widened by as much as
    the level's variance over long blocks exceeds that for independent rows (Chandler and Bate,
    2007), so every exceedance can be used.

    Args:
        threshold: By default `usual_threshold`.
        run: Fit only the peak of each event, which ends at a gap of over so many rows.

    Attributes:
        exceedances: The rows beyond the threshold.
    """

    def __init__(self, tail: Tail, threshold: float | None = None, run: int = 0) -> None:
        series, self._tail = tail.series, tail
        threshold = usual_threshold(tail) if threshold is None else threshold
        self.exceedances = np.flatnonzero(series > series.dtype.type(threshold))
        self._places = dependence.event_peaks(series, self.exceedances, run)
        values = series[self._places].astype(float)
        if len(values) < FEWEST or len(np.unique(values)) < 3:
            raise GreyswanError(
                f"there are {len(values) or 'no'} {'events beyond' if run else 'exceedances of'} "
                f"the threshold, and a GPD needs {FEWEST} that vary; choose a less extreme "
                "--threshold, or use --method gev if the rows are block maxima"
            )
        self.rate = len(values) / len(series)
        super().__init__(values, float(threshold), float(values.mean() - threshold), [0.0, 0, 0])

    def periods(self) -> np.ndarray:
        return (len(self.values) + 1) / np.arange(1, len(self.values) + 1) / self.rate

    def _terms(self, point: np.ndarray) -> np.ndarray:
        # The first parameter is the log of ζ over the observed rate. The count is Poisson.
        reduced = _reduced(self._standard * math.exp(-point[1]), point[2])
        return point[0] - math.exp(point[0]) - point[1] - (1 + point[2]) * reduced

    def _level(self, point: np.ndarray, period: Any) -> Any:
        reduced = np.log(np.asarray(period, float) * self.rate) + point[0]
        return math.exp(point[1]) * _expanded(reduced, point[2])

    @cached_property
    def _scores(self) -> np.ndarray:
        scores = _gradient(self._terms, self.point)
        scores[0] = 1
        return scores

    def _widening(self, period: float) -> float:
        edges, places = self._tail.edges, self._places
        if edges is None:
            return 1.0
        scores, slope = self._scores, _gradient(lambda p: self._level(p, period), self.point)
        influence = np.linalg.lstsq(scores @ scores.T, slope)[0] @ scores
        sizes = np.diff(edges)
        sums = np.bincount(np.searchsorted(edges, places, side="right") - 1, influence, len(sizes))
        found = dependence.dispersion(sums, sizes, influence @ influence)
        floor = max(
            1, dependence.FLOOR * dependence.clustering(places, int(edges[-1]), self._tail.cycle)
        )
        return max(floor, float(found * dependence.student_factor(len(sizes) - 1, RISK)))


def _gradient(function: Callable[[np.ndarray], Any], point: np.ndarray) -> np.ndarray:
    steps = _STEP * np.eye(len(point))
    return np.array([function(point + step) - function(point - step) for step in steps]) / _STEP / 2


def usual_threshold(tail: Tail) -> float:
    """The level that n^(2/3)/log(log n) of n independent rows exceed (Loretan and Phillips, 1994).

    Rows that cluster count for less, which lowers it.
    """
    rows = max(len(tail.series), 16)
    level = tail.level(max(5, (rows / tail.clustering) ** (1 / 3) * math.log(math.log(rows))))
    return float(level)
