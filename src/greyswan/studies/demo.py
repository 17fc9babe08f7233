"""`demo`: the whole job, from a short record to a report, in under ten minutes on two cores."""

from functools import partial
from pathlib import Path
from typing import Any

from greyswan.arguments import Location
from greyswan.commands.judging import Subject, judge
from greyswan.commands.sample import sample
from greyswan.commands.simulate import simulate
from greyswan.commands.train import train
from greyswan.outputs import replacing
from greyswan.progress import log
from greyswan.report import page, style, tail_figures
from greyswan.report.cast import Cast
from greyswan.stats.comparison import Numbers
from greyswan.tasks import cores, side_by_side

TRAINING: dict[str, Any] = {"snapshots": 2_500, "seed": 0}
TRUTH: dict[str, Any] = {"snapshots": 32_000, "members": 8, "seed": 1}
SNAPSHOTS = {"static": 1_000, "dynamic": 5_000}  # In each of 16 members.
MINUTES = 1.8  # Per model. Side by side, they train for twice this on half the cores each.


def demo(out: Location = "demo", *, overwrite: bool = False) -> Numbers:
    """Run the demo in the folder `out`, and return the numbers of its `report.html`."""
    folder = Path(out)
    report = folder / "report.html"
    training = folder / "training.zarr"
    truth = folder / "truth.zarr"
    page.require_replaceable(report, "report.json", "return_periods.png")

    log.info("1/4 Simulating a short record, and a truth 100 times as long")
    simulate(training, **TRAINING, overwrite=overwrite)
    simulate(truth, **TRUTH, extremes_only=True, overwrite=overwrite)

    log.info("2/4 Training a static and a dynamic emulator on the short record")
    fit = partial(train, training, minutes=MINUTES * min(2, cores()), overwrite=overwrite)
    side_by_side([partial(fit, folder / kind, kind=kind) for kind in SNAPSHOTS])

    log.info("3/4 Sampling both far beyond the record")
    for kind, count in SNAPSHOTS.items():
        sample(
            folder / kind,
            folder / f"{kind}.zarr",
            snapshots=count,
            extremes_only=True,
            overwrite=overwrite,
        )

    log.info("4/4 Evaluating them against the truth")
    emulations = [Subject(folder / f"{kind}.zarr") for kind in SNAPSHOTS]
    references = Subject(truth), Subject(training)
    numbers = judge(emulations, *references)
    cast = Cast([e.portrait for e in emulations], *(r.portrait for r in references))
    page.write_evaluation(report, numbers, cast)
    page.write_json(folder / "report.json", numbers)
    with style.styled(), replacing(folder / "return_periods.png") as draft:
        tail_figures.return_periods(cast).savefig(draft, dpi=150)
    return numbers
