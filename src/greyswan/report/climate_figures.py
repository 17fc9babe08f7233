"""Figures of ordinary behaviour."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from greyswan.flow.diagnostics import FIELDS
from greyswan.report import style
from greyswan.report.cast import Actor, Cast
from greyswan.stats import climate

_MEMBERS_DRAWN = 16


def mean_fields(cast: Cast) -> Figure:
    """Time means, and each one's difference from the reference's."""
    reference = cast.whole[0].record
    figure, grid = style.panels(len(cast.whole), 6, 1.65 * len(cast.whole) + 0.8)
    means = [actor.record.mean_fields(reference.symmetries) for actor in cast.whole]
    for left, right, name in zip(grid.T[:3], grid.T[3:], FIELDS, strict=True):
        fields = [mean[name] for mean in means]
        differences = [field - fields[0] for field in fields]
        for column, maps, title in ((left, fields, "mean"), (right, differences, "difference in")):
            limit = max(float(np.abs(maps).max()), 1e-3 * reference.sigma[name])
            images = [
                style.draw_field(axes, field, limit)
                for axes, field in zip(column, maps, strict=True)
            ]
            figure.colorbar(
                images[0], ax=list(column), location="bottom", aspect=12, pad=0.02, shrink=0.85
            )
            column[0].set_title(f"{title} {style.SYMBOLS[name]}")
    for axes in grid[0, 3:]:
        axes.images[0].set_visible(False)
    for axes, actor in zip(grid[:, 0], cast.whole, strict=True):
        axes.set_ylabel(actor.label, color=actor.colour)
    return figure


def draw_spectrum(axes: Axes, actor: Actor, spectrum: np.ndarray) -> None:
    top = min(actor.record.grid.highest)
    axes.plot(np.arange(1, top + 1), spectrum[1 : top + 1], **actor.line)
    style.logarithmic(axes, "xy")


def spectra(cast: Cast) -> Figure:
    figure, ((isotropic, ratio, zonal),) = style.panels(1, 3, 3.4)
    reference = cast.whole[0]
    for actor in cast.whole:
        record = actor.record
        draw_spectrum(isotropic, actor, record.energy_spectrum)
        draw_spectrum(zonal, actor, record.grid.zonal_sums(record.power["u"]) / 2)
        relative = record.relative_spectrum(reference.record)
        ratio.plot(np.arange(1, len(relative) + 1), relative, **actor.line)
    isotropic.set(title="energy spectrum", xlabel="wavenumber k")
    ratio.set(title=f"relative to the {reference.label}", xlabel="wavenumber k")
    zonal.set(title="zonal spectrum of u²/2", xlabel="wavenumber kx")
    style.legend(figure)
    return figure


def densities(cast: Cast) -> Figure:
    figure, (row,) = style.panels(1, 3, 3.2)
    for index, (axes, name) in enumerate(zip(row, FIELDS, strict=True)):
        reach = max(
            actor.record.tails[f"{name}_{t}"].ranked[0]
            for actor in cast.whole
            for t in ("max", "min")
        )
        edges = np.linspace(-reach, reach, 61)
        for actor in cast.whole:
            values = climate.density(actor.record.summaries["histogram"][:, index].sum(0), edges)
            axes.plot(
                (edges[1:] + edges[:-1]) / 2, np.where(values > 0, values, np.nan), **actor.line
            )
        style.logarithmic(axes, "y")
        axes.set_xlabel(style.SYMBOLS[name])
    row[0].set_ylabel("probability density")
    style.legend(figure)
    return figure


def series(cast: Cast) -> Figure:
    """Energy, enstrophy and divergence along each member, lost ones included."""
    figure, grid = style.panels(len(cast.all), 3, 1.55 * len(cast.all) + 0.5, sharey="col")
    for row, actor in zip(grid, cast.all, strict=True):
        record, faint = actor.record, {"color": actor.colour, "linewidth": 0.7}
        faint["alpha"] = 1.0 if len(record.lost_at) == 1 else 0.45
        drawn = np.argsort(record.lost_at < 0, kind="stable")[:_MEMBERS_DRAWN]
        for axes, values in zip(row, record.series.values(), strict=False):
            size = max(1, values.shape[1] // 150)
            blocks = values[drawn, : values.shape[1] // size * size].reshape(len(drawn), -1, size)
            axes.plot(
                (np.arange(blocks.shape[1]) + 0.5) * size, blocks.mean(2, dtype=float).T, **faint
            )
        if record.survives:
            divergence = record.divergence[:_MEMBERS_DRAWN].T.clip(1e-12)
            row[2].plot(record.summaries["example_snapshot"], divergence, **faint)
        style.logarithmic(row[2], "y")
        row[0].set_ylabel(actor.label, color=actor.colour)
        for axes in row:
            axes.locator_params(axis="x", nbins=4)
    low, high = grid[0, 2].get_ylim()
    grid[0, 2].set_ylim(min(low, 1e-8), max(high, 1e-2))
    for top, bottom, title in zip(
        grid[0], grid[-1], ("energy", "enstrophy", "divergence / vorticity"), strict=True
    ):
        top.set_title(title)
        bottom.set_xlabel("snapshot")
    return figure


def zonal_flow(cast: Cast) -> Figure:
    """The zonal mean of u: its time mean, its memory, and a Hovmöller plot of each first member."""
    moving = [actor for actor in cast.whole if actor.record.sequential]
    figure = Figure(figsize=(style.WIDTH, 3.3 + 1.4 * len(moving)), layout="constrained")
    layout = figure.add_gridspec(1 + len(moving), 2, height_ratios=[2.1] + [1] * len(moving))
    profile, memory = figure.add_subplot(layout[0, 0]), figure.add_subplot(layout[0, 1])
    reference = cast.whole[0].record
    limit = abs(reference.summaries["zonal_u"]).max()
    for actor in cast.whole:
        profile.plot(reference.grid.y, actor.record.mean_u(reference).mean(-1), **actor.line)
    for row, actor in enumerate(moving, start=1):
        flow = actor.record.summaries["zonal_u"]
        snapshots = actor.record.summaries["zonal_snapshot"]
        correlation = climate.autocorrelation(flow)[1:]
        memory.plot(snapshots[1 : len(correlation) + 1] - snapshots[0], correlation, **actor.line)
        axes = figure.add_subplot(layout[row, :])
        extent = 0, snapshots[-1] + 1, 0, 2 * np.pi
        image = axes.imshow(
            flow[0].T,
            "RdBu_r",
            origin="lower",
            aspect="auto",
            extent=extent,
            vmin=-limit,
            vmax=limit,
        )
        axes.set_ylabel("y")
        axes.set_title(actor.label, color=actor.colour, loc="left")
    if moving:
        axes.set_xlabel("snapshot")
        figure.colorbar(image, ax=figure.axes[2:], pad=0.015, label="zonal mean of u")
        style.logarithmic(memory, "x")
    profile.set(title="time and zonal mean of u", xlabel="y")
    memory.set(
        title="autocorrelation of the zonal mean", xlabel="lag (snapshots)", visible=bool(moving)
    )
    style.legend(figure)
    return figure


def forecasts(scored: Sequence[tuple[Actor, Mapping[str, Any]]]) -> Figure:
    figure, ((errors, crps),) = style.panels(1, 2, 3.3)
    for actor, scores in scored:
        errors.plot(scores["lead"], scores["error"], **actor.line)
        errors.plot(
            scores["lead"], scores["spread"], "--", color=actor.colour, gid=f"{actor.label}, spread"
        )
        crps.plot(scores["lead"], scores["crps"], **actor.line)
    errors.set(
        title="error of the ensemble mean, and spread",
        xlabel="lead (snapshots)",
        ylabel="in σ of ω",
    )
    crps.set(title="continuous ranked probability score", xlabel="lead (snapshots)")
    style.legend(figure)
    return figure
