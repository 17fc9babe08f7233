"""Figures of extremes."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from greyswan.report import style
from greyswan.report.cast import Actor, Cast
from greyswan.stats.audit import FACTOR
from greyswan.stats.return_periods import Tail
from greyswan.stats.summary import sign
from greyswan.stats.verdict import tail_name

# A level is drawn only where this many snapshots exceed it; beyond, the curve is mostly chance.
_SUPPORT = 3


def draw_curve(
    axes: Axes, actor: Actor, tail: Tail, scale: float, *, is_training: bool = False
) -> None:
    """Level times `scale` against return period, with the quartiles of members as a band."""
    if len(tail.ranked) < _SUPPORT:
        return
    periods = np.geomspace(1.5, len(tail.ranked) / (1 if is_training else _SUPPORT), 80)
    axes.plot(periods, scale * tail.level(periods), **actor.line)
    if len(tail.members) > 1 and not actor.faint:
        band = scale * tail.quartiles(periods)
        axes.fill_between(periods, *band, color=actor.colour, alpha=0.18, linewidth=0)
    if is_training:
        label = "its extreme"
        axes.axhline(
            scale * tail.ranked[0], color=actor.colour, linestyle=":", linewidth=1.2, gid=label
        )
    style.logarithmic(axes, "x")
    axes.grid(alpha=0.2)


def _panels(
    names: Sequence[str], height: float
) -> tuple[Figure, np.ndarray, list[tuple[Axes, str]]]:
    """A panel for each tail. Where tails come in pairs, the lower lies under the upper."""
    names = names[: 2 * style.MOST_VARIABLES]
    rows = 1 + (len(names) > 3) + (len(names) > 8)
    figure, grid = style.panels(rows, -(-len(names) // rows), height * rows + 0.5, sharex=True)
    for axes in grid.T.ravel()[len(names) :]:
        axes.set_visible(False)
    for axes in grid[-1]:
        axes.set_xlabel("return period (snapshots)")
    return figure, grid, list(zip(grid.T.ravel(), names, strict=False))


def return_periods(
    cast: Cast,
    *,
    anomalies: bool = False,
    extrapolation: Mapping[str, Any] | None = None,
    rare: Sequence[Mapping[str, Any]] = (),
) -> Figure:
    first = cast.all[0].record
    names = list((first.anomaly_tails if anomalies else first.audited) or first.tails)
    figure, grid, panels = _panels(names, 2.85)
    for axes, extreme in panels:
        for actor in cast.all:
            record = actor.record
            if tails := record.anomaly_tails if anomalies else record.all_tails:
                draw_curve(
                    axes, actor, tails[extreme], sign(extreme), is_training=actor is cast.training
                )
        for found, colour in zip(rare, cycle(style.EMULATIONS[::-1])):
            if found["curve_of"] == extreme:
                curve, label = found["curve"], f"{style.short(found['name'])}, {found['method']}"
                axes.plot(curve["return_period"], curve["level"], ".", color=colour, gid=label)
                axes.hlines(curve["level"], curve["lower"], curve["upper"], color=colour)
        if fit := (extrapolation or {}).get(extreme):
            periods, colour = fit["return_period"], style.TRUTH
            axes.plot(periods, fit["level"], "--", color=colour, linewidth=1, gid="its GPD")
            limits = axes.get_ylim()
            axes.vlines(periods, fit["lower"], fit["upper"], color=colour, linewidth=1)
            axes.set_ylim(
                limits[0] - np.ptp(limits) * 0.2 * (sign(extreme) < 0),
                limits[1] + np.ptp(limits) * 0.2 * (sign(extreme) > 0),
            )
        axes.set_title(style.short(tail_name(extreme), 34) + (", anomaly" if anomalies else ""))
        axes.yaxis.set_inverted(sign(extreme) < 0)
        if first.is_flow and cast.whole and (sigma := cast.whole[0].record.sigma.get(extreme[:-4])):
            right = axes.secondary_yaxis(
                "right", (partial(np.multiply, 1 / sigma), partial(np.multiply, sigma))
            )
            right.tick_params(colors=style.TRAINING)
            right.spines["right"].set_visible(False)
            right.set_ylabel("in σ" if axes in grid[:, -1] else "", color=style.TRAINING)
    for axes in grid[:, 0]:
        axes.set_ylabel("level")
    style.legend(figure)
    return figure


def ratios(audits: Sequence[tuple[Actor, Mapping[str, Any]]]) -> Figure:
    """Each emulation's return periods over the reference's, with their intervals."""
    figure, grid, panels = _panels(list(audits[0][1]["tails"]), 2.3)
    for axes, name in panels:
        axes.axhspan(1 / FACTOR, FACTOR, color=style.TRAINING, alpha=0.15, linewidth=0)
        for actor, audit in audits:
            tail = audit["tails"][name]
            ratio, *ends = np.nan_to_num(
                np.array([tail[key] for key in ("ratio", "lower", "upper")], float), nan=1e3
            ).clip(1e-3)
            axes.plot(tail["return_period"], ratio, **actor.line)
            axes.fill_between(tail["return_period"], *ends, color=actor.colour, alpha=0.2, lw=0)
        axes.set(
            title=style.short(tail_name(name), 34), xlim=(2, None), yscale="log", ylim=(0.1, 10)
        )
        axes.set_yticks([0.1, 0.5, 1, 2, 10], ["0.1", "0.5", "1", "2", "10"])
        style.logarithmic(axes, "x")
    for axes in grid[:, 0]:
        axes.set_ylabel("ratio")
    style.legend(figure)
    return figure


def strongest_events(cast: Cast) -> Figure:
    first = cast.whole[0].record
    names = list(first.open_tails)[:6]
    figure, grid = style.panels(len(cast.whole), len(names), 1.95 * len(cast.whole))
    for column, extreme in zip(grid.T, names, strict=True):
        events = [actor.record.events[extreme][0] for actor in cast.whole]
        for axes, event in zip(column, events, strict=True):
            if first.is_flow:
                style.draw_field(axes, event.field, abs(events[0].level))
            else:
                style.draw_map(axes, event.field, events[0].field)
            axes.plot(*event.cell[::-1], "o", markersize=17, markerfacecolor="none", color="black")
            level = format(event.level, ".3g" if first.is_flow else ".4g").replace("-", "−")
            axes.set_title(f"{style.short(tail_name(extreme), 14)} {level}")
    for axes, actor in zip(grid[:, 0], cast.whole, strict=True):
        axes.set_ylabel(actor.label, color=actor.colour)
    return figure


def where_extremes_occur(cast: Cast) -> Figure:
    figure, grid = style.panels(len(cast.whole), 6, 1.7 * len(cast.whole) + 0.2)
    counts = np.array([actor.record.summaries["extreme_count"].sum(0) for actor in cast.whole])
    shares = counts / counts.mean((-2, -1), keepdims=True)
    limit = max(float(np.quantile(shares[0], 0.995)), 1)
    for row, actor, maps in zip(grid, cast.whole, shares, strict=True):
        for axes, share in zip(row, maps, strict=True):
            image = style.draw_field(axes, share, limit, cmap="magma_r", vmin=0)
        row[0].set_ylabel(actor.label, color=actor.colour)
    for axes, extreme in zip(grid[0], cast.whole[0].record.tails, strict=True):
        axes.set_title(tail_name(extreme))
    figure.colorbar(
        image, ax=grid, shrink=0.6, pad=0.015, extend="max", label="times an even spread"
    )
    return figure
