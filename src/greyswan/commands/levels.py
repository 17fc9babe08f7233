"""`levels`: return levels of a series, by extreme value theory."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from greyswan.arguments import Count, Location, Positive, checked
from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import find
from greyswan.fields.observables import Observable, Wanted
from greyswan.records import reading, replaying
from greyswan.records.copying import observables_in
from greyswan.records.portraying import tail_of
from greyswan.stats import dependence
from greyswan.stats.comparison import Numbers
from greyswan.stats.extreme_values import GEV, GPD, SHAPES, Fit
from greyswan.stats.return_periods import Tail

_WHOLE = 0.8  # The share of its rows that a block must have.


@checked
def levels(
    data: reading.Data,
    *,
    column: str | None = None,
    observable: Wanted = None,
    method: Literal["gev", "gpd"] | None = None,
    threshold: Annotated[float, Field(allow_inf_nan=False)] | None = None,
    tail: Literal["max", "min"] | None = None,
    return_periods: Sequence[Positive] | None = None,
    block: Count | None = None,
    decluster: bool = False,
    run_length: Count | None = None,
    period: str | tuple[float, float] | None = None,
    report: Location | None = None,
) -> Numbers:
    """Fit a series, or an observable of a record, and give return levels with 95% intervals.

    Args:
        column: A table's column, or a record's variable, whose extreme in each snapshot is taken.
        observable: In its place, such as "tas:point=50,290:window=5", or a function.
        method: By default `gev` for yearly rows or with `block`, and otherwise `gpd`.
        threshold: For the GPD; by default one that about n^(2/3)/log(log n) of n rows pass.
        tail: `max` by default, unless the observable is a minimum.
        return_periods: In years for dated rows, and otherwise in rows.
        block: Rows in a block for the GEV. By default dated rows give yearly maxima, and others
            are maxima already.
        decluster: Fit the GPD to each event's peak, so that periods count separate events.
        run_length: Decluster, with events over so many rows apart; by default as the extremal
            index suggests.
        period: The first and last year to use, or time if there are no dates.
        report: Write a page with the return-level and diagnostic plots here.

    Returns:
        `parameters`, `levels`, `unit` and `notes`, among others, ready for `json.dumps`.
    """
    for_gpd = threshold is not None or decluster or run_length is not None
    if (for_gpd and (method == "gev" or block)) or (block and method == "gpd"):
        raise GreyswanError(
            "a threshold and declustering are for gpd, and a block for gev; drop one"
        )
    if report is not None:
        from greyswan.report import page

        page.require_replaceable(Path(report))
    record = reading.open_record(data, period=period)
    if isinstance(data, xr.Dataset) and reading.field_names(record):  # It may have been edited.
        record = record[list(reading.field_names(record))]
    declared, times = reading.declaration_of(record), reading.times(record)
    chosen = _observable(record, column, observable, tail or "max")
    side = -1 if (tail or chosen.kind) == "min" else 1
    rows = side * replaying.observe(record, [chosen])[chosen.name]
    peaks, notes = tail_of(record, rows), list[str]()
    if np.isinf(rows).any():
        raise GreyswanError(f"{chosen.variable} has infinite values; remove them")
    if (peaks.series == peaks.series[:1]).all():
        raise GreyswanError(f"{chosen.variable} is constant or missing; give a series that varies")
    per_unit = _rows_per_unit(record.isel(time=np.isfinite(rows).any(0)), notes)
    is_yearly = declared.clock.is_dated and declared.cycle == 1
    method = method or ("gev" if not for_gpd and (is_yearly or block) else "gpd")
    fit: Fit
    if method == "gev":
        maxima, size = _block_maxima(declared, times, rows, block, per_unit, notes)
        fit, per_unit, found = GEV(maxima), per_unit / size, {"blocks": len(maxima)}
    else:
        fit, found = _pareto(peaks, side, threshold, decluster, run_length)
    unit = "years" if declared.clock.is_dated else "rows"
    table = []
    for wanted in _periods(fit, return_periods, per_unit, unit):
        lower, upper = sorted(side * end for end in fit.interval(wanted * per_unit))
        level, between = side * float(fit.level(wanted * per_unit)), None
        if method == "gpd" and declared.sequential:
            share = peaks.extremal_index(side * level) if found["run_length"] is None else 1
            between = wanted / share * (1 if declared.clock.is_dated else declared.spacing)
        ends = {"lower": lower, "upper": upper, "time_between_events": between}
        table.append({"return_period": wanted, "level": level, **ends})
    change = dependence.trend(peaks.members, peaks.cycle) if declared.sequential else None
    if change is not None:
        change *= side
        notes.append(
            f"There is a clear trend, of {change:+.3g} from start to end, so these levels mix "
            "climates. State a period with --period."
        )
    if not SHAPES[0] + 1e-3 < fit.parameters["shape"] < SHAPES[1] - 1e-3:
        notes.append("The shape is at the end of its range, so the fit and its intervals are poor.")
    numbers = {
        "name": reading.name_of(data),
        "observable": chosen.variable
        if declared.domain.is_series and chosen.window == 1
        else chosen.title or chosen.text,
        "units": record[chosen.variable].attrs.get("units", "")
        if chosen.kind == "stored"
        else chosen.units(declared.domain),
        "method": method,
        "tail": "max" if side > 0 else "min",
        "rows": len(peaks.series),
        **found,
        "parameters": fit.parameters | {"location": side * fit.parameters["location"]},
        "unit": unit,
        "time_unit": "years" if declared.clock.is_dated else declared.clock.unit,
        "levels": table,
        "trend": change,
        "notes": notes,
    }
    if report is not None:
        from greyswan.report.level_figures import write_levels

        write_levels(Path(report), numbers, fit, peaks, per_unit)
    return numbers


def _observable(record: xr.Dataset, column: str | None, wanted: Wanted, tail: str) -> Observable:
    declared = reading.declaration_of(record)
    variables = declared.domain.variables
    if wanted is None:
        if column is None and len(variables) > 1 and not declared.is_flow:
            raise GreyswanError(
                f"{reading.name_of(record)} holds {', '.join(variables)}; choose one with --column"
            )
        column = re.sub(r"\s*[(\[].*[)\]]$", "", column or variables[0])
        wanted = f"{find(column, variables)}:{tail}" if find(column, variables) else column
    elif column is not None:
        raise GreyswanError("--column and --observable both say what to fit; give one of them")
    found = observables_in(record, wanted)
    if len(found) != 1:
        raise GreyswanError("levels fits one observable at a time; give one")
    return found[0]


def _pareto(
    peaks: Tail, side: int, threshold: float | None, decluster: bool, run: int | None
) -> tuple[GPD, Numbers]:
    fit = GPD(peaks, None if threshold is None else side * threshold)
    threshold, exceedances = fit.parameters["location"], fit.exceedances
    index = peaks.extremal_index(threshold) if peaks.sequential else None
    if decluster or run:
        run = run or dependence.run_length(exceedances, index or 1)
        fit = GPD(peaks, threshold, run)
    found = {"threshold": side * threshold, "exceedances": len(exceedances)}
    return fit, found | {"extremal_index": index, "run_length": run, "fitted": len(fit.values)}


def _periods(
    fit: Fit, asked: Sequence[float] | None, per_unit: float, unit: str
) -> Sequence[float]:
    """Those asked for, or the first two powers of ten that the fit reaches."""
    shortest = (1 / fit.rate if isinstance(fit, GPD) else 1) / per_unit
    periods = asked or [10.0**power for power in range(1, 20) if 10**power > shortest][:2]
    if min(periods) <= shortest:
        raise GreyswanError(
            f"this fit holds only beyond {shortest:.3g} {unit}; ask for longer return periods"
        )
    return periods


def _rows_per_unit(record: xr.Dataset, notes: list[str]) -> float:
    """Rows in a year, if they are dated. Seasons that are never recorded do not count."""
    declared, times = reading.declaration_of(record), reading.times(record)
    clock = declared.clock
    if not clock.is_dated:
        return 1.0
    too_soon, on_time = np.diff(times) < 0.5 * declared.spacing, declared.follows(times)
    if declared.cycle > 1 and (too_soon.mean() > 0.02 or on_time.mean() < 0.3):
        raise GreyswanError(
            "the dates are not evenly spaced, so a year has no known number of rows; "
            "give a row for every step"
        )
    if (share := reading.cycle(record) / declared.cycle) < 1:
        notes.append(f"The rows cover {share:.0%} of each year, so the levels are of that season.")
    return share * clock.year / declared.spacing


def _block_maxima(
    declared: Declaration,
    times: np.ndarray,
    rows: np.ndarray,
    block: int | None,
    per_year: float,
    notes: list[str],
) -> tuple[np.ndarray, float]:
    """The maxima of whole blocks, and the rows in one."""
    is_yearly = block is None and declared.cycle > 1.5
    size = per_year if is_yearly else block or 1
    labels = declared.clock.years(times) if is_yearly else np.arange(len(times)) // size
    starts = np.flatnonzero(np.diff(labels, prepend=-np.inf))
    counts = np.add.reduceat(np.isfinite(rows), starts, axis=1, dtype=int)
    is_whole = counts >= _WHOLE * size
    stubs = labels[starts][((counts > 0) & ~is_whole).any(0)]
    if len(stubs):
        which = ", ".join(map(str, stubs[:12])) + ", ..." * (len(stubs) > 12)
        which = which if is_yearly else f"{len(stubs)} of the blocks"
        notes.append(f"Left out for having under {_WHOLE:.0%} of their rows: {which}.")
    return np.fmax.reduceat(rows, starts, axis=1)[is_whole], size
