"""Generations side by side: the counterparts of Figures 1(d) and 3 in Jakhar et al. (2025)."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from greyswan.report import field_figures, page, style, tail_figures
from greyswan.report.cast import Cast
from greyswan.report.climate_figures import draw_spectrum
from greyswan.stats.comparison import Numbers
from greyswan.stats.portrait import Portrait


def errors(runs: Sequence[Numbers], *, has_truth: bool = True) -> Figure:
    """Tail errors against generation. Of several runs, each is thin and their mean is thick."""
    measures: dict[str, Callable[[Numbers], float | None]] = {
        "against the truth": lambda found: (found["tail_error"] or {}).get("mean"),
        "against the real record": lambda found: found["tail_error_against_record"],
        "against generation 1": lambda found: (found["drift"] or {}).get("tails"),
    }
    if not has_truth:
        del measures["against the truth"]
    figure, (row,) = style.panels(1, len(measures), 3.8)
    for axes, (title, measure) in zip(row, measures.items(), strict=True):
        for name, colour in zip(runs[0]["strategies"], cycle((*style.EMULATIONS, style.TRUTH))):
            curves = []
            for chain in (run["strategies"][name] for run in runs):
                values = np.array([measure(found) for found in chain["generations"]], float)
                axes.plot(np.arange(len(values)) + 1, values, color=colour, lw=0.6, alpha=0.5)
                curves.append(values)
                if chain["collapse"]:
                    at = chain["collapse"]["generation"]
                    axes.plot(at, values[at - 1], "x", color=colour, markersize=10, mew=2)
            mean = np.mean(list(zip(*curves, strict=False)), axis=1)
            axes.plot(np.arange(len(mean)) + 1, mean, ".-", color=colour, gid=name)
        axes.set(title=title, xlabel="generation", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if runs[0]["error_unit"] == "relative":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.yaxis.set_major_formatter("{x:g} σ")
    row[0].set_ylabel(f"tail error at R = {runs[0]['return_period']:,}")
    style.legend(figure, columns=7)
    return figure


def means(cast: Cast) -> Figure:
    assert cast.training is not None
    real, shown = cast.training.record, [a for a in cast.whole if a is not cast.truth]
    figure, ((*maps, spectra),) = style.panels(
        1, len(shown) + 1, 2.8, width_ratios=[1] * len(shown) + [1.5]
    )
    limit = float(abs(real.mean_u(real)).max())
    for axes, actor in zip(maps, shown, strict=True):
        image = style.draw_field(axes, actor.record.mean_u(real), limit)
        axes.set_title(actor.label)
    for actor in cast.whole:
        draw_spectrum(spectra, actor, actor.record.energy_spectrum)
    spectra.set(title="energy spectrum", xlabel="wavenumber k")
    figure.colorbar(image, ax=maps, location="bottom", shrink=0.5, label="time mean of u")
    style.legend(figure, columns=6)
    return figure


def write_collapse(
    folder: Path,
    numbers: Numbers,
    portraits: Mapping[str, Sequence[Portrait]],
    real: Portrait,
    truth: Portrait | None,
) -> None:
    figures: dict[str, Callable[[], Figure]] = {
        "errors": partial(errors, [numbers], has_truth=truth is not None)
    }
    for name, chain in portraits.items():
        shown = sorted({0, min(1, len(chain) - 1), (len(chain) - 1) // 2, len(chain) - 1})
        colours = matplotlib.colormaps["plasma"](np.linspace(0.1, 0.8, len(shown)))
        names = [matplotlib.colors.to_hex(colour) for colour in colours]
        cast = Cast([chain[index] for index in shown], truth, real, colours=names)
        figures[f"{name} return_periods"] = partial(tail_figures.return_periods, cast)
        figures[f"{name} means"] = partial(means if real.is_flow else field_figures.means, cast)
    page.write_page(folder / "report.html", "collapse.html", numbers, figures, "Model collapse")
    page.write_json(folder / "report.json", numbers)
