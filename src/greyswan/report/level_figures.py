"""The return-level plot of a fitted tail, and its diagnostics."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from greyswan.errors import GreyswanError
from greyswan.report import page, style
from greyswan.stats.comparison import Numbers
from greyswan.stats.extreme_values import GPD, Fit
from greyswan.stats.return_periods import Tail

_COLOUR = style.EMULATIONS[1]
_POINTS = 400


def _shown(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The data's return periods and levels, thinned where they are dense."""
    ranks = np.unique(np.geomspace(1, len(fit.values), _POINTS).round().astype(int)) - 1
    return fit.periods()[ranks], np.sort(fit.values)[::-1][ranks]


def return_levels(numbers: Numbers, fit: Fit, per_unit: float) -> Figure:
    figure, ((curve, quantiles),) = style.panels(1, 2, 4, width_ratios=[1.6, 1])
    side, (periods, values) = 1 if numbers["tail"] == "max" else -1, _shown(fit)
    longest = max(2 * periods[0], *(row["return_period"] * per_unit for row in numbers["levels"]))
    grid = np.geomspace(periods[-1], longest, 24)
    band = side * np.array([fit.interval(period) for period in grid]).T
    curve.fill_between(grid / per_unit, *band, color=_COLOUR, alpha=0.18, linewidth=0)
    curve.plot(grid / per_unit, side * fit.level(grid), color=_COLOUR)
    curve.plot(periods / per_unit, side * values, ".", color=style.TRUTH)
    style.logarithmic(curve, "x")
    label = style.short(numbers["observable"], 40) + f" ({numbers['units']})" * bool(
        numbers["units"]
    )
    curve.set(title="return level", xlabel=f"return period ({numbers['unit']})", ylabel=label)
    curve.yaxis.set_inverted(side < 0)
    curve.grid(alpha=0.2)
    quantiles.plot(side * fit.level(periods), side * values, ".", color=style.TRUTH)
    quantiles.axline((side * values[-1],) * 2, slope=1, color=_COLOUR)
    quantiles.set(title="quantiles", xlabel="fitted", ylabel="observed")
    return figure


def diagnostics(numbers: Numbers, fit: Fit, peaks: Tail) -> Figure:
    figure, ((series, *rest),) = style.panels(1, 3 if isinstance(fit, GPD) else 1, 3.2)
    side = 1 if numbers["tail"] == "max" else -1
    if not isinstance(fit, GPD):
        series.plot(side * fit.values, ".-", color=style.TRUTH, linewidth=0.6)
        series.set(title="block extremes", xlabel="block")
        return figure
    places = fit.exceedances[:: 1 + len(fit.exceedances) // 3000]
    series.plot(places, side * peaks.series[places], ".", color=style.TRUTH, markersize=3)
    series.set(title="exceedances", xlabel="row")
    found = []
    for threshold in np.unique(
        peaks.level(np.geomspace(max(2, 0.25 / fit.rate), max(3, len(peaks.series) / 20), 14))
    ):
        try:
            other = GPD(peaks, threshold, numbers["run_length"] or 0)
        except GreyswanError:
            continue
        found.append([side * threshold, other.parameters["shape"], other.values.mean() - threshold])
    thresholds, *measures = np.reshape(found, (-1, 3)).T
    for axes, values, title in zip(rest, measures, ("shape", "mean excess"), strict=True):
        axes.plot(thresholds, values, ".-", color=_COLOUR)
        axes.axvline(numbers["threshold"], color=style.TRAINING, linestyle=":")
        axes.set(title=title, xlabel="threshold")
    return figure


def write_levels(path: Path, numbers: Numbers, fit: Fit, peaks: Tail, per_unit: float) -> None:
    figures = {
        "return_levels": partial(return_levels, numbers, fit, per_unit),
        "diagnostics": partial(diagnostics, numbers, fit, peaks),
    }
    page.write_page(path, "levels.html", numbers, figures, f"Return levels of {numbers['name']}")
