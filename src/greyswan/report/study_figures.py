"""A study's counterparts of Figures 2 and 4 in Jakhar et al. (2025), as a page and as PDF."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from greyswan.outputs import replacing
from greyswan.report import collapse_figures, page, style
from greyswan.report.cast import Actor
from greyswan.report.climate_figures import draw_spectrum
from greyswan.report.tail_figures import draw_curve
from greyswan.stats.comparison import Numbers
from greyswan.stats.portrait import Portrait
from greyswan.stats.summary import sign
from greyswan.stats.verdict import tail_name

_COLOURS = dict(zip(("static", "dynamic"), style.EMULATIONS, strict=False))


@dataclass(frozen=True)
class Entry:
    """An emulation, and whether its seed was the best of its kind on held-out data."""

    record: Portrait
    best: bool

    @property
    def actor(self) -> Actor:
        kind = self.record.kind
        return Actor(
            self.record,
            kind if self.best else f"{kind}, other seeds",
            _COLOURS[kind],
            faint=not self.best,
        )


@dataclass(frozen=True)
class Row:
    """A training record and its emulations."""

    name: str
    training: Portrait
    entries: Sequence[Entry]

    def actors(self, truth: Portrait) -> list[Actor]:
        references = [
            Actor(truth, "truth", style.TRUTH),
            Actor(self.training, "training record", style.TRAINING),
        ]
        return references + [entry.actor for entry in self.entries]


def extremes(truth: Portrait, rows: Sequence[Row]) -> Figure:
    columns = [("vorticity_max", False), ("u_min", False), ("v_max", False)]
    columns[1:1] = [("vorticity_max", True)] if truth.anomaly_tails else []
    figure, grid = style.panels(
        len(rows), len(columns), 2.7 * len(rows) + 0.7, sharex=True, width=11.5
    )
    for line, row in zip(grid, rows, strict=True):
        for axes, (extreme, anomaly) in zip(line, columns, strict=True):
            for actor in row.actors(truth):
                tails = (anomaly and actor.record.anomaly_tails) or actor.record.tails
                scale = sign(extreme) / truth.sigma[extreme[:-4]]
                draw_curve(
                    axes, actor, tails[extreme], scale, is_training=actor.record is row.training
                )
            axes.set_title(f"{row.name}: {tail_name(extreme)}" + (", anomaly" if anomaly else ""))
            axes.yaxis.set_inverted(sign(extreme) < 0)
        line[0].set_ylabel("level / σ")
    for axes in grid[-1]:
        axes.set_xlabel("return period (snapshots)")
    style.legend(figure)
    return figure


def means(truth: Portrait, rows: Sequence[Row]) -> Figure:
    maps = 2 + sum(entry.best for entry in rows[0].entries)
    figure, grid = style.panels(
        len(rows), maps + 1, 2.3 * len(rows) + 1.1, width=11.5, width_ratios=[1] * maps + [1.35]
    )
    limit = max(float(abs(r.mean_u(truth)).max()) for r in (truth, *(row.training for row in rows)))
    for line, row in zip(grid, rows, strict=True):
        actors = row.actors(truth)
        for axes, actor in zip(line, (actor for actor in actors if not actor.faint), strict=False):
            record = actor.record
            field = record.mean_u(truth) if record.survives else np.full(truth.grid.shape, np.nan)
            image = style.draw_field(axes, field, limit)
            note = (
                f"divergence {record.divergence.mean():.0e}".replace("-", "−")
                if record.survives
                else "every member lost"
            )
            axes.set(title=actor.label, xlabel=note)
        for actor in actors:
            if actor.record.survives:
                draw_spectrum(line[-1], actor, actor.record.energy_spectrum)
        line[0].set_ylabel(row.name, fontsize=13)
        line[-1].set(title="energy spectrum")
    grid[-1, -1].set_xlabel("wavenumber k")
    figure.colorbar(
        image,
        ax=grid[:, :maps],
        location="bottom",
        shrink=0.5,
        aspect=35,
        pad=0.02,
        label="time mean of u",
    )
    style.legend(figure)
    return figure


def write_study(
    folder: Path, title: str, numbers: Numbers, truth: Portrait, rows: Sequence[Row]
) -> None:
    figures = {draw.__name__: partial(draw, truth, rows) for draw in (extremes, means) if rows}
    for name, runs in groupby(numbers["collapse"], lambda run: f"{run['dataset']}, {run['kind']}"):
        figures[name] = partial(collapse_figures.errors, list(runs))
    page.write_page(folder / "report.html", "study.html", numbers, figures, title)
    page.write_json(folder / "report.json", numbers)
    with style.styled(), replacing(folder / "figures.pdf") as draft, PdfPages(draft) as pdf:
        for draw in figures.values():
            pdf.savefig(draw(), dpi=200)
