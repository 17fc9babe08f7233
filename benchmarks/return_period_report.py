"""The tables and the figure that return_periods.py ends with."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from greyswan.commands.judging import Subject
from greyswan.flow.diagnostics import FIELDS
from greyswan.report import style, tail_figures
from greyswan.report.cast import Cast
from greyswan.stats.extreme_values import GPD
from greyswan.stats.summary import extremes_of, sign

FIGURE = Path(__file__).parents[1] / "docs" / "return-periods.png"
GPD_PERIOD = 20  # The baseline's threshold is the level that one snapshot in this many exceeds.


def baseline(tail):
    return GPD(tail, tail.level(GPD_PERIOD))


def table(scores):
    rows = defaultdict(list)
    for name, score in scores.items():
        rows[name.rsplit(" ", 1)[0]].append(score)
    tails = ["| run | tail error | each record | worst tail | worst ratio | noise floor | GPD |"]
    rest = ["| run | lost | energy | enstrophy | spectrum | miss | training, s | snapshot, ms |"]
    for lines in (tails, rest):
        lines.append("|---" * (lines[0].count("|") - 1) + "|")
    for name, runs in rows.items():

        def median(key, runs=runs):
            return np.median([run[key] for run in runs if run[key] is not None])

        def worst(key, runs=runs):
            errors = [run["climate_error"][key] for run in runs if run["climate_error"]]
            return max(errors, key=abs, default=np.nan)

        each = ", ".join(f"{100 * run['mean']:.1f}" for run in runs)
        tails.append(
            f"| {name} | {median('mean'):.1%} | {each} | {median('worst'):.1%} "
            f"| {median('worst_ratio'):.1f} | {median('noise_floor'):.1%} | {median('gpd'):.1%} |"
        )
        misses = [run["findings"]["miss"] for run in runs if run["findings"]]
        miss = f"{100 * np.median(misses):.2g}%" if misses else ""
        rest.append(
            f"| {name} | {sum(run['lost_members'] for run in runs)} | {worst('energy'):+.1%} "
            f"| {worst('enstrophy'):+.1%} | {worst('spectrum_worst'):.1%} | {miss} "
            f"| {median('training_core_seconds'):.0f} "
            f"| {1000 * median('core_seconds_per_snapshot'):.2f} |"
        )
    return "\n".join([*tails, "", *rest])


def figure(emulations, truth, record):
    subjects = [Subject(path) for path in emulations.values()]
    for subject, name in zip(subjects, emulations, strict=True):
        subject.name = f"compact {name}"
    known = Subject(record).portrait
    cast = Cast([subject.portrait for subject in subjects], Subject(truth).portrait, known)
    periods = np.geomspace(GPD_PERIOD, 4e5, 40)
    with style.styled():
        drawn = tail_figures.return_periods(cast)
        panels = np.reshape(drawn.axes[:6], (2, 3)).T.ravel()
        for axes, extreme in zip(panels, extremes_of(FIELDS), strict=True):
            axes.set_ylim(axes.get_ylim())
            levels = sign(extreme) * baseline(known.tails[extreme]).level(periods)
            axes.plot(periods, levels, "--", color=style.TRAINING, gid="GPD of the record")
        drawn.legends.clear()
        style.legend(drawn, columns=6)
        drawn.savefig(FIGURE, dpi=130)
