"""Figures of extremes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from greyswan.report import style
from greyswan.report.cast import Actor, Cast
from greyswan.stats.return_periods import Tail
from greyswan.stats.summary import EXTREMES, sign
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


def return_periods(cast: Cast, *, anomalies: bool = False) -> Figure:
    figure, grid = style.panels(2, 3, 6.2, sharex=True)
    for axes, extreme in zip(grid.T.ravel(), EXTREMES, strict=True):
        for actor in cast.all:
            tails = actor.record.anomaly_tails if anomalies else actor.record.tails
            if tails is not None:
                draw_curve(
                    axes, actor, tails[extreme], sign(extreme), is_training=actor is cast.training
                )
        axes.set_title(tail_name(extreme) + (", anomaly" if anomalies else ""))
        if sign(extreme) < 0:
            axes.invert_yaxis()
            axes.set_xlabel("return period (snapshots)")
        if cast.whole and (sigma := cast.whole[0].record.sigma[extreme[:-4]]):
            right = axes.secondary_yaxis(
                "right", (lambda v, s=sigma: v / s, lambda v, s=sigma: v * s)
            )
            right.tick_params(colors=style.TRAINING)
            right.spines["right"].set_visible(False)
            right.set_ylabel("in σ" if axes in grid[:, -1] else "", color=style.TRAINING)
    for axes in grid[:, 0]:
        axes.set_ylabel("level")
    style.legend(figure)
    return figure


def strongest_events(cast: Cast) -> Figure:
    figure, grid = style.panels(len(cast.whole), 6, 1.95 * len(cast.whole))
    for column, extreme in zip(grid.T, EXTREMES, strict=True):
        events = [actor.record.events[extreme][0] for actor in cast.whole]
        for axes, event in zip(column, events, strict=True):
            style.draw_field(axes, event.field, abs(events[0].level))
            axes.plot(*event.cell[::-1], "o", markersize=17, markerfacecolor="none", color="black")
            axes.set_title(f"{tail_name(extreme)} {event.level:.3g}".replace("-", "−"))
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
    for axes, extreme in zip(grid[0], EXTREMES, strict=True):
        axes.set_title(tail_name(extreme))
    figure.colorbar(
        image, ax=grid, shrink=0.6, pad=0.015, extend="max", label="times an even spread"
    )
    return figure
