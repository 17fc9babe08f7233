"""How far an emulation's return periods agree with a reference's, and what is wrong if not."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.stats import intervals
from greyswan.stats.extreme_values import GPD
from greyswan.stats.intervals import Counts
from greyswan.stats.return_periods import SCORED_PERIODS, Tail
from greyswan.stats.summary import sign

Numbers = dict[str, Any]
FACTOR = 2.0
PERIODS = np.outer(10.0 ** np.arange(8), [1, 2, 5]).ravel()[1:]
REACH = 10  # A GPD's interval is claimed up to this many times the record's length.
_FALSE_ALARMS = 0.012  # The risk of calling chance a fault, shared among the tails.
_PILE = 0.02


def levels(name: str, tail: Tail, spacing: float) -> Numbers:
    """A record's own levels within its claimed range, and the time between separate events."""
    periods = PERIODS[intervals.claimed(tail) >= PERIODS]
    if not len(periods):
        return {
            key: [] for key in ("return_period", "level", "lower", "upper", "time_between_events")
        }
    found = tail.level(periods)
    ends = np.sort(sign(name) * intervals.level_intervals(tail, periods), axis=0)
    between = None
    if tail.sequential:
        counts = np.array(
            [tail.count_beyond(level) * tail.extremal_index(level) for level in found]
        )
        between = (spacing * len(tail.series) / np.where(counts, counts, np.nan)).tolist()
    return {
        "return_period": periods.astype(int).tolist(),
        "level": (sign(name) * found).tolist(),
        "lower": ends[0].tolist(),
        "upper": ends[1].tolist(),
        "time_between_events": between,
    }


def extrapolate(name: str, tail: Tail) -> Numbers | None:
    """Levels from a GPD: the baseline that an emulator must beat. None if it cannot be fitted."""
    try:
        fit = GPD(tail)
    except GreyswanError:
        return None
    periods = [p for p in SCORED_PERIODS if 1 / fit.rate < p <= REACH * len(tail.series)]
    ends = np.sort(sign(name) * np.reshape([fit.interval(p) for p in periods], (-1, 2)))
    return {
        "return_period": periods,
        "level": (sign(name) * fit.level(periods)).tolist(),
        "lower": ends[:, 0].tolist(),
        "upper": ends[:, 1].tolist(),
    }


def outside(own: Numbers, fits: Mapping[str, Numbers | None]) -> list[str]:
    """The tails in which an interval from `levels` misses that from `extrapolate`."""

    def ends(table: Numbers | None) -> dict[int, tuple[float, float]]:
        rows = (
            zip(*(table[key] for key in ("return_period", "lower", "upper")), strict=True)
            if table
            else ()
        )
        return {period: (lower, upper) for period, lower, upper in rows}

    both = {name: (ends(own.get(name)), ends(fit)) for name, fit in fits.items()}
    return [
        name
        for name, (ours, theirs) in both.items()
        if any(ours[p][0] > theirs[p][1] or ours[p][1] < theirs[p][0] for p in ours if p in theirs)
    ]


def audit(
    emulated: Mapping[str, Tail], reference: Mapping[str, Tail], events: Sequence[Numbers]
) -> Numbers:
    """Ratios of return periods at the reference's levels, the horizon, and any faults.

    The horizon is the longest return period up to which every 95% interval lies within a factor
    of 2. A fault is an estimate beyond that factor which chance cannot explain; or a pile of equal
    peaks at the top; or one of the strongest `events` that looks like grid noise.
    """
    tails: Numbers = {}
    faults: list[Numbers] = []
    for name, theirs in reference.items():
        ours, periods = emulated[name], PERIODS[intervals.claimed(theirs) >= PERIODS]
        periods = periods[(theirs.level(periods) < theirs.ranked[:1]) & (len(ours.series) > 0)]
        if not len(periods):
            tails[name] = {key: [] for key in ("return_period", "ratio", "lower", "upper")}
            tails[name]["horizon"] = None
            continue
        counts = Counts.of(ours, theirs.level(periods)), Counts.of(theirs, theirs.level(periods))
        ratio, lower, upper = intervals.ratio_intervals(*counts)
        shown = int(np.cumprod((lower >= 1 / FACTOR) & (upper <= FACTOR)).sum())
        tails[name] = {
            "return_period": periods.astype(int).tolist(),
            "ratio": ratio.tolist(),
            "lower": lower.tolist(),
            "upper": upper.tolist(),
            "horizon": int(periods[shown - 1]) if shown else None,
        }
        _, least, most = intervals.ratio_intervals(*counts, _FALSE_ALARMS / len(reference))
        is_wrong = ((ratio > FACTOR) & (least > 1)) | ((ratio < 1 / FACTOR) & (most < 1))
        if any(e["extreme"] == name and e["looks_physical"] is False for e in events):
            faults.append({"tail": name, "cause": "grid noise"})
        elif _is_clipped(ours, theirs):
            faults.append(
                {"tail": name, "cause": "clipped", "level": sign(name) * float(ours.ranked[0])}
            )
        elif is_wrong.any():
            place = int(is_wrong.argmax())
            period, level = int(periods[place]), float(theirs.level(periods[place]))
            faults.append(
                {
                    "tail": name,
                    "cause": "too weak" if ratio[place] > 1 else "too strong",
                    "return_period": period,
                    "ratio": float(ratio[place]),
                    "error": (float(ours.level(period)) - level) / theirs.unit(level),
                }
            )
    horizons = [tail["horizon"] or 0 for tail in tails.values()]
    horizon = min(horizons, default=0) or None
    return {
        "passed": not faults if faults or horizon else None,
        "horizon": horizon,
        "faults": faults,
        "tails": tails,
    }


def _is_clipped(ours: Tail, theirs: Tail) -> bool:
    """Whether our strongest peaks all but tie, where those of the reference spread out."""
    count = round(10 * theirs.clustering)
    period = min(len(ours.ranked), len(theirs.ranked)) / count
    if period < 10:
        return False
    usual = theirs.level(period) - theirs.level(period / 10)
    piled = [tail.ranked[0] - tail.ranked[count] < _PILE * usual for tail in (ours, theirs)]
    return bool(piled[0] and not piled[1])


def spread(emulations: Sequence[Mapping[str, Tail]], names: Sequence[str]) -> Numbers:
    """The least and greatest level of several emulators, as far as all of them reach."""
    found = {}
    for name in names:
        tails = [own[name] for own in emulations]
        periods = [p for p in SCORED_PERIODS if p <= min(map(intervals.claimed, tails))]
        own = sign(name) * np.array([tail.level(periods) for tail in tails])
        found[name] = {
            "return_period": periods,
            "least": own.min(0).tolist(),
            "greatest": own.max(0).tolist(),
        }
    return found
