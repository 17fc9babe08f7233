"""Serial dependence: how much wider it makes an interval, and how exceedances cluster."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

RISK = 0.05  # Of a 95% interval.
BLOCKS = 6
FLOOR = 0.85  # The larger of two estimates runs high, so the second counts for a little less.
_SHORT_BLOCKS = 40
_TREND_BLOCKS = 10
_MOST_BLOCKS = 64
_CLEAR, _NOTABLE = 1e-3, 0.25  # A trend's p-value, and its change in standard deviations.


def block_edges(lengths: Sequence[int], cycle: float = 1, count: int | None = None) -> np.ndarray:
    """Where to cut members, laid end to end, into long blocks that are nearly independent.

    Args:
        count: By default √n/8 of n snapshots, within 6 and 32; or the members, if there are 6.
        cycle: Snapshots in a year. Blocks hold whole years if there are at least four, so that
            the seasons do not pass for chance.
    """
    starts, total = np.cumsum([0, *lengths]), sum(lengths)
    count = count or (1 if len(lengths) >= BLOCKS else int(np.clip(total**0.5 / 8, BLOCKS, 32)))
    cycle = cycle if 1 < cycle <= total / 4 else 1
    size, edges = max(1, round(total / count / cycle)) * cycle, []
    for start, end in pairwise(starts):
        edges += list(start + size * np.arange(max(1, int((end - start) / size + 0.25))))
    edges = edges[:: math.ceil(len(edges) / _MOST_BLOCKS)]
    return np.unique(np.round([*edges, total]).astype(int))


def dispersion(sums: np.ndarray, sizes: np.ndarray, independent: np.ndarray | float) -> np.ndarray:
    """A total's variance, from its blocks' `sums` (block, ...), over that if independent."""
    shares = (sizes / sizes.sum()).reshape(-1, *[1] * (sums.ndim - 1))
    squares = ((sums - shares * sums.sum(0)) ** 2).sum(0) / max(1 - (shares**2).sum(), 1e-9)
    return squares / np.maximum(independent, 1e-300)


def count_dispersion(places: np.ndarray, edges: np.ndarray) -> float:
    """That of a count of exceedances, whose rising indices are `places`."""
    sums, independent = np.diff(np.searchsorted(places, edges)), len(places)
    return float(dispersion(sums, np.diff(edges), independent * (1 - independent / edges[-1])))


def clustering(places: np.ndarray, total: int, cycle: float = 1) -> float:
    """The same over short blocks. It misses slow change, but has little error of its own."""
    return max(1.0, count_dispersion(places, block_edges([total], cycle, _SHORT_BLOCKS)))


def student_factor(freedom: Any, risk: float) -> Any:
    """By how much to raise a variance that has so few degrees of freedom."""
    return (stdtrit(np.maximum(freedom, 1), risk / 2) / ndtri(risk / 2)) ** 2


def extremal_index(places: np.ndarray) -> float:
    """Separate events per exceedance, by the intervals estimator of Ferro and Segers (2003).

    Args:
        places: When the exceedances came, in rows.
    """
    gaps = np.diff(places).astype(float)
    if not len(gaps):
        return 1.0
    if gaps.max() <= 2:
        return 1 / len(places)
    gaps = np.maximum(gaps, 1)
    return min(1.0, 2 * (gaps - 1).mean() ** 2 / ((gaps - 1) * np.maximum(gaps - 2, 0)).mean())


def seasonal_time(is_high: np.ndarray, cycle: float) -> np.ndarray:
    """Each row's time on a clock that runs fast in the season of high values, and stops out of it.

    On that clock a whole winter of frosts does not pass for one event.
    """
    months = (np.arange(len(is_high)) % cycle * min(12 / cycle, 1)).astype(int)
    rates = (np.bincount(months, is_high) / np.maximum(np.bincount(months), 1))[months]
    return np.cumsum(rates / rates[is_high].mean())


def run_length(places: np.ndarray, index: float) -> int:
    """The gap beyond which two exceedances are separate, to give the events of an index."""
    gaps = np.sort(np.diff(places))[::-1]
    events = math.ceil(index * len(places))
    return int(gaps[events - 1]) if events <= len(gaps) else 0


def event_peaks(values: np.ndarray, places: np.ndarray, run: int) -> np.ndarray:
    """Of each run of exceedances with no gap over `run`, the place of the largest."""
    events = np.cumsum(np.diff(places, prepend=places[:1]) > run)
    order = np.lexsort((-values[places], events))
    return places[order[np.diff(events[order], prepend=-1) > 0]]


def trend(members: Sequence[np.ndarray], cycle: float = 1) -> float | None:
    """The change from the series' start to their end along a fitted line, if it is clear."""
    length = min(map(len, members))
    if length < max(2 * _TREND_BLOCKS, 4 * cycle):
        return None
    series = np.mean([values[:length] for values in members], axis=0, dtype=float)
    edges = block_edges([length], cycle, _TREND_BLOCKS)
    edges = edges[:-1] if edges[-1] - edges[-2] < 0.99 * edges[1] - 1 else edges
    edges[-1] = min(edges[-1], edges[-2] + edges[1])  # Part of a year would bring its season.
    means = np.add.reduceat(series[: edges[-1]], edges[:-1]) / np.diff(edges)
    middles = (edges[1:] + edges[:-1]) / 2 / length
    if len(means) < 4 or not means.std():
        return None
    slope, correlation = np.polyfit(middles, means, 1)[0], np.corrcoef(middles, means)[0, 1]
    score = abs(correlation) * math.sqrt((len(means) - 2) / max(1 - correlation**2, 1e-12))
    if cycle > 1:  # The seasons are no measure of what is notable.
        series = (series[round(cycle) :] - series[: -round(cycle)]) / math.sqrt(2)
    is_clear = 2 * stdtr(len(means) - 2, -score) < _CLEAR and abs(slope) > _NOTABLE * series.std()
    return float(slope) if is_clear else None
