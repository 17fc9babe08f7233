"""Return levels and the tail error.

A *peak* is one snapshot's maximum, or its minimum with the sign turned, so that larger always
means rarer. Return periods count snapshots: the level of rank r among n has R = (n + 1)/r.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.stats.dependence import block_edges, clustering, extremal_index, seasonal_time

SCORED_PERIODS = (10, 100, 1_000, 10_000, 100_000)
USUAL_PERIOD = 10_000
# Snapshots needed per unit of return period.
NEEDS = {"static": 10, "dynamic": 50, "truth": 125}
_SHORTEST_DYNAMIC_MEMBER = 25_000  # From R = 10,000 on, so that slow drift has time to show.
_RESAMPLES = 400
_EVENTS = 25


def levels(ranked: np.ndarray, periods: Any) -> np.ndarray:
    """Levels exceeded by one snapshot in R, from peaks in falling order; NaN past the sample."""
    count, periods = len(ranked), np.asarray(periods, float)
    if not count:
        return np.full(periods.shape, np.nan)
    place = np.clip((count + 1) / periods - 1, 0, count - 1)
    above, share = place.astype(int), place % 1
    level = ranked[above] * (1 - share) + ranked[np.minimum(above + 1, count - 1)] * share
    return np.where(periods <= count + 1, level, np.nan)


@dataclass(frozen=True)
class Tail:
    """The peaks of one tail, as a series for each member.

    Attributes:
        relative: Whether errors are shares of the level, or else in standard deviations.
        sequential: False if the peaks are independent draws.
        cycle: Snapshots in a year, or 1 if there are no seasons.
        mirrored: The peaks of another tail that a symmetry says has the same climate.
    """

    members: Sequence[np.ndarray]
    relative: bool = True
    sequential: bool = True
    cycle: float = 1
    mirrored: np.ndarray | None = None

    @cached_property
    def series(self) -> np.ndarray:
        return np.concatenate(self.members)

    @cached_property
    def ranked(self) -> np.ndarray:
        return np.sort(self.series)[::-1]

    @cached_property
    def edges(self) -> np.ndarray | None:
        """Those of long blocks of `series`, if its peaks depend on each other."""
        return block_edges(list(map(len, self.members)), self.cycle) if self.sequential else None

    @cached_property
    def clustering(self) -> float:
        """How many of its rarer peaks are worth one independent peak."""
        if not self.sequential or not len(self.series):
            return 1.0
        places = np.flatnonzero(self.series > self.level(max(20, len(self.series) / 500)))
        return clustering(places, len(self.series), self.cycle)

    def extremal_index(self, level: float) -> float:
        """Separate events per peak beyond a level, or among the 25 strongest if it is rarer."""
        level = min(level, self.ranked[min(_EVENTS, len(self.ranked) - 1)])
        places = np.flatnonzero(self.series > level)
        return extremal_index(places if self._times is None else self._times[places])

    @cached_property
    def _times(self) -> np.ndarray | None:
        """Each peak's time on a clock that follows the seasons, if there are any."""
        is_high = self.series > self.level(20)
        return seasonal_time(is_high, self.cycle) if self.cycle > 1 and is_high.any() else None

    @property
    def is_bounded(self) -> bool:
        """Whether its strongest value is also a common one, as no rain is. It then has no tail."""
        return len(self.ranked) > 100 and self.ranked[0] == self.ranked[len(self.ranked) // 100]

    def unit(self, level: Any) -> Any:
        """What an error in this level is divided by."""
        return level if self.relative else float(self.series.std(dtype=float)) or 1.0

    def level(self, periods: Any) -> np.ndarray:
        return levels(self.ranked, periods)

    def count_beyond(self, level: float) -> int:
        return int(np.count_nonzero(self.series > level))

    def quartiles(self, periods: np.ndarray) -> np.ndarray:
        """The 25th and 75th percentiles of the longest members' own levels, (2, period)."""
        longest = max(map(len, self.members))
        own = [
            levels(np.sort(peaks)[::-1], periods) for peaks in self.members if len(peaks) == longest
        ]
        return np.quantile(own, [0.25, 0.75], axis=0)


def can_score(period: float, role: str, lengths: Sequence[int]) -> bool:
    """Whether members of these lengths can stand as `role` ("static", "dynamic" or "truth")."""
    if role == "dynamic" and period >= USUAL_PERIOD and max(lengths) < _SHORTEST_DYNAMIC_MEMBER:
        return False
    return sum(lengths) >= NEEDS[role] * period


def size_to_score(period: int, kind: str) -> tuple[int, int]:
    """The members and snapshots of a small emulation that `can_score`."""
    return 16, -(-NEEDS[kind] * period // 16)


def require_scorable(name: str, period: int, role: str, members: int, snapshots: int) -> None:
    if not can_score(period, role, [snapshots] * members):
        raise GreyswanError(
            f"{name} is too short to score R = {period:,}, "
            f"which needs {NEEDS[role] * period:,} snapshots "
            f"(and from {USUAL_PERIOD:,} on, dynamic members of {_SHORTEST_DYNAMIC_MEMBER:,}); "
            "ask for a shorter return period"
        )


def tail_error(
    emulated: Mapping[str, Tail], truth: Mapping[str, Tail], period: float
) -> dict[str, Any]:
    """Each of the truth's tails' error in level, with the mean and the worst of their sizes.

    `ratio` is the emulation's return period at the truth's level over the truth's. It is infinite
    if the emulation never got there. `worst_ratio` is the largest factor either way.
    """
    tails = {}
    for name, real in truth.items():
        tail = emulated[name]
        ours, theirs = float(tail.level(period)), float(real.level(period))
        count = tail.count_beyond(theirs)
        # Where many peaks tie, as dry days do, fewer than one in `period` lie beyond the level.
        is_tied = real.count_beyond(theirs) + 2 < len(real.ranked) / period
        true = len(real.ranked) / max(real.count_beyond(theirs), 1) if is_tied else period
        ratio = (len(tail.ranked) + 1) / count / true if count else np.inf
        tails[name] = {
            "level": ours,
            "reference_level": theirs,
            "error": (ours - theirs) / real.unit(theirs),
            "ratio": ratio,
        }
    errors = [abs(tail["error"]) for tail in tails.values()]
    return {
        "return_period": period,
        "relative": all(tail.relative for tail in truth.values()),
        "mean": float(np.mean(errors)),
        "worst": max(errors),
        "worst_ratio": max(max(tail["ratio"], 1 / tail["ratio"]) for tail in tails.values()),
        "tails": tails,
    }


def noise_floor(truth: Mapping[str, Tail], period: float, snapshots: int) -> float:
    """The 90th percentile of the tail error that solver runs of `snapshots` would get.

    Both a run of that size and a second truth are drawn from the truth, in long blocks that keep
    its serial dependence and with the same blocks for every tail.
    """
    generator = np.random.default_rng(0)
    total = len(next(iter(truth.values())).ranked)
    length = int(np.clip(min(total, snapshots) // 16, 1, 25_000))
    length = max(length, total // 2_000)
    draws, errors = None, []
    for tail in truth.values():
        grid = tail.level(np.geomspace(max(period / 30, 1), min(period * 30, total), 60))
        blocks = [
            np.sort(block)
            for peaks in tail.members
            if len(peaks)
            for block in np.array_split(peaks, max(1, len(peaks) // length))
        ]
        sizes = np.array([len(block) for block in blocks])
        counts = np.array([len(block) - np.searchsorted(block, grid) for block in blocks])
        if draws is None:
            even = np.full(len(blocks), 1 / len(blocks))
            wanted = max(1, round(snapshots / sizes.mean())), len(blocks)
            draws = [generator.multinomial(n, even, _RESAMPLES).astype(float) for n in wanted]
        shares = [draw @ counts / (draw @ sizes)[:, None] for draw in draws]
        run, second = np.array([[np.interp(-1 / period, -row, grid) for row in s] for s in shares])
        errors.append(abs((run - second) / tail.unit(second)))
    return float(np.quantile(np.mean(errors, axis=0), 0.9))
