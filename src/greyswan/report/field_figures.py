"""Figures of the ordinary behaviour of fields that are no flow."""

import numpy as np
from matplotlib.figure import Figure

from greyswan.report import style
from greyswan.report.cast import Cast


def maps(cast: Cast) -> Figure:
    """Each variable's time mean and deviation, on the colour scales of the first record."""
    reference = cast.whole[0].record
    variables, (ny, nx) = reference.domain.variables[: style.MOST_VARIABLES], reference.grid.shape
    height = style.WIDTH / max(len(cast.whole), 3) * np.clip(ny / nx, 0.3, 0.8) + 0.3
    figure, grid = style.panels(2 * len(variables), len(cast.whole), 2 * len(variables) * height)
    for place, row in enumerate(grid):
        index, moment = divmod(place, 2)
        fields = [actor.record.moments[moment][index] for actor in cast.whole]
        images = [style.draw_map(a, field, fields[0]) for a, field in zip(row, fields, strict=True)]
        row[0].set_ylabel(f"{style.short(variables[index], 14)}\n{('mean', 'deviation')[moment]}")
        figure.colorbar(images[0], ax=list(row), pad=0.015, aspect=10)
    for axes, actor in zip(grid[0], cast.whole, strict=True):
        axes.set_title(actor.label, color=actor.colour)
    return figure


def means(cast: Cast) -> Figure:
    """The distribution of each variable's mean over the domain, its memory, and its course."""
    variables = cast.whole[0].record.domain.variables[: style.MOST_VARIABLES]
    figure, grid = style.panels(len(variables), 3, 2.5 * len(variables) + 0.5)
    for (density, memory, course), name in zip(grid, variables, strict=True):
        series = [a.record.series[f"{name}_mean"][a.record.lost_at < 0] for a in cast.whole]
        edges = np.histogram_bin_edges([f(s) for s in series for f in (np.nanmin, np.nanmax)], 40)
        for actor, values in zip(cast.whole, series, strict=True):
            shares = np.histogram(values, edges)[0] / np.isfinite(values).sum() / np.diff(edges)
            density.plot(
                (edges[1:] + edges[:-1]) / 2, np.where(shares, shares, np.nan), **actor.line
            )
            anomalies = np.nan_to_num(values[:16, :100_000] - np.nanmean(values, dtype=float))
            length, squares = anomalies.shape[1], (anomalies**2).mean() or 1
            lags = np.arange(min(31, length // 2) * actor.record.sequential)
            lagged = [(anomalies[:, lag:] * anomalies[:, : length - lag]).mean() for lag in lags]
            memory.plot(lags, np.divide(lagged, squares), **actor.line)
            shown = min(round(3 * actor.record.cycle), 1500) if actor.record.cycle > 1 else 300
            course.plot(values[0, :shown], **actor.line | {"linewidth": 0.6})
        style.logarithmic(density, "y")
        density.set(ylabel=style.short(name, 18))
    for axes, title in zip(
        grid[0], ("density", "autocorrelation", "the first member"), strict=True
    ):
        axes.set_title(title)
    for axes, label in zip(grid[-1], ("mean by area", "lag (snapshots)", "snapshot"), strict=True):
        axes.set_xlabel(label)
    style.legend(figure)
    return figure
