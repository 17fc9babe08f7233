"""Intervals for counted levels and frequencies, which respect serial dependence.

The count of snapshots beyond a level varies more than a Poisson count does, by a dispersion φ that
is measured over long blocks. So k exceedances are worth k/φ independent ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, gammaincinv

from greyswan.stats import dependence
from greyswan.stats.dependence import RISK
from greyswan.stats.return_periods import Tail

ENOUGH, _PLENTY = 8, 40  # Independent exceedances. With less than enough, nothing is claimed.


@dataclass(frozen=True)
class Counts:
    """How many of a tail's `total` snapshots lie beyond each of some levels.

    Attributes:
        slow: Each count's dispersion over the tail's long blocks, of which there are `blocks`.
        fast: The same over short blocks, which sets a floor where the long ones happen to agree.
        lopsided: What a difference from the tail's mirror image adds to either.
    """

    beyond: np.ndarray
    total: int
    slow: np.ndarray
    fast: np.ndarray
    lopsided: np.ndarray
    blocks: int

    @classmethod
    def of(cls, tail: Tail, levels: np.ndarray) -> "Counts":
        series, edges, ones = tail.series, tail.edges, np.ones(len(levels))
        places = [np.flatnonzero(series > level) for level in levels]
        beyond = np.array([len(found) for found in places])
        if edges is None:
            return cls(beyond, len(series), ones, ones, 0 * ones, len(series))
        slow = np.array([dependence.count_dispersion(found, edges) for found in places])
        fast = np.array([dependence.clustering(found, len(series), tail.cycle) for found in places])
        # A few events say little of how long events last, and commoner ones last longer.
        is_few = beyond < _PLENTY * tail.clustering
        fast = np.where(is_few, np.maximum(fast, tail.clustering), fast)
        lopsided = 0 * ones
        if tail.mirrored is not None:
            twins = np.array([np.count_nonzero(tail.mirrored > level) for level in levels])
            variances = (beyond + twins) * (1 - beyond / len(series))
            lopsided = (beyond - twins) ** 2 / np.maximum(variances, 1) / 4
        return cls(beyond, len(series), slow, fast, lopsided, len(edges) - 1)

    def widening(self, student: float | np.ndarray) -> np.ndarray:
        """Each count's variance over a Poisson count's, given Student's factor."""
        dispersion = np.maximum(self.slow * student, dependence.FLOOR * self.fast) + self.lopsided
        return dispersion * (1 - np.minimum(self.beyond / self.total, 0.5))


def claimed(tail: Tail) -> float:
    """The longest return period for which this tail's intervals hold."""
    return len(tail.series) / tail.clustering / ENOUGH


def level_intervals(tail: Tail, periods: np.ndarray) -> np.ndarray:
    """The lower and upper ends for each return period's level; NaN past the claimed range."""
    counts = Counts.of(tail, tail.level(periods))
    widening = counts.widening(dependence.student_factor(counts.blocks - 1, RISK))
    worth = counts.total / periods / widening
    ranks = widening * gammaincinv(worth + 0.5, [[1 - RISK / 2], [RISK / 2]])
    ends = tail.level((counts.total + 1) / np.maximum(ranks, 1))
    return np.where(periods <= claimed(tail), ends, np.nan)


def ratio_intervals(ours: Counts, theirs: Counts, risk: float = RISK) -> np.ndarray:
    """Our return period at each level over theirs: the estimate, lower end and upper end.

    Given their sum, two Poisson counts are binomial, and this is Jeffreys' interval for that. The
    degrees of freedom are Welch's.
    """
    both = ours, theirs
    variances = np.array([counts.widening(1) / counts.total for counts in both])
    freedoms = np.maximum([[counts.blocks - 1] for counts in both], 1)
    freedom = variances.sum(0) ** 2 / (variances**2 / freedoms).sum(0)
    widenings = [counts.widening(dependence.student_factor(freedom, risk)) for counts in both]
    own, other = ours.beyond / widenings[0], theirs.beyond / widenings[1]
    exposure = ours.total / widenings[0] / (theirs.total / widenings[1])
    shares = betaincinv(other + 0.5, own + 0.5, [[risk / 2], [1 - risk / 2]])
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, upper = shares / (1 - shares) * exposure
        return np.array([other / own * exposure, lower, np.where(own > 0, upper, np.inf)])
