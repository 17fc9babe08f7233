"""Extrapolating a tail with the generalised Pareto distribution (GPD)."""

import numpy as np
from scipy.stats import genpareto

from greyswan.stats.return_periods import Tail

THRESHOLD_PERIOD = 20  # The threshold is the level that one snapshot in this many exceeds.


def extrapolate(tail: Tail, periods: np.ndarray) -> np.ndarray:
    """Return levels from a maximum-likelihood fit to every excess over the threshold."""
    threshold = float(tail.level(THRESHOLD_PERIOD))
    excesses = tail.ranked[tail.ranked > threshold].astype(float) - threshold
    unit = excesses.mean()
    shape, _, scale = genpareto.fit(excesses / unit, 0, floc=0, scale=1)
    rate = len(excesses) / len(tail.ranked)
    return threshold + unit * genpareto.isf(1 / (periods * rate), shape, scale=scale)
