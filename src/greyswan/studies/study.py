"""`study`: datasets × emulators × seeds, from the solver to the paper's figures."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from greyswan.arguments import Location
from greyswan.cluster import Cluster, connect
from greyswan.cluster import run as run_tasks
from greyswan.commands.examples import read_examples
from greyswan.commands.judging import Subject, for_json, judge
from greyswan.commands.sample import sample
from greyswan.commands.selection import validation_error
from greyswan.commands.simulate import simulate
from greyswan.commands.train import train
from greyswan.emulators.saved import Model
from greyswan.hardware import choose_device
from greyswan.outputs import replacing, require_space
from greyswan.progress import log, warn_if_long
from greyswan.records.reading import open_record
from greyswan.report import page
from greyswan.report.study_figures import Entry, Row, write_study
from greyswan.stats.comparison import Numbers
from greyswan.studies.collapse import collapse
from greyswan.studies.design import locate, read_design
from greyswan.studies.estimates import estimate
from greyswan.studies.layout import Layout, Run
from greyswan.tasks import cores, run_all, threads

_MOST_AT_ONCE = 32


def study(
    name: Location,
    out: Location,
    *,
    dry_run: bool = False,
    cluster: Any = None,
    overwrite: bool = False,
) -> Numbers:
    """Run a study in the folder `out`, and return the numbers of its `report.html`.

    Tasks that are finished are never redone, so a study can be interrupted, or run again with
    more seeds or datasets.

    Args:
        name: `laptop`, `paper`, `collapse`, `remedies`, or a TOML file. A copy to edit is left
            in `out`.
        dry_run: Only return the tasks, with estimates of their time and disk space.
        cluster: In place of the file's [cluster] table; as for `simulate`.
        overwrite: Redo tasks whose settings have changed, instead of stopping at the first.
    """
    file, folder = locate(name), Path(out).absolute()
    design = read_design(file)
    layout, cluster = Layout(design, folder), cluster or design.cluster
    page.require_replaceable(folder / "report.html", "report.json", "figures.pdf")
    costs = estimate(layout, device=None if cluster is None else "cpu")
    if dry_run:
        return costs
    if costs["bytes"]:
        size = sum(task["bytes"] for task in costs["tasks"])
        require_space(folder, size, "make the study smaller, or ")
    if cluster is None:
        for note in costs["notes"]:
            log.warning(note)
        warn_if_long("The study", costs["seconds"], "--dry-run lists its tasks")
    with connect(cluster) as workers:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "study.toml").exists():
            with replacing(folder / "study.toml") as draft:
                shutil.copyfile(file, draft)
        return _run(layout, workers, overwrite)


def _run(layout: Layout, cluster: Cluster | None, overwrite: bool) -> Numbers:
    design = layout.design
    shared: dict[str, Any] = {"cluster": cluster, "overwrite": overwrite}
    each = partial(
        run_tasks, cluster=cluster, folder=layout.folder, device=design.train.get("device", "auto")
    )

    def together(tasks: list[Any], at_home: int = 1) -> list[Any]:
        """Commands that each share out their own work, all at once if there is a cluster."""
        with threads(min(len(tasks), _MOST_AT_ONCE) + 1 if cluster else at_home) as pool:
            return run_all(pool, tasks)

    together(
        [
            partial(simulate, layout.record(name), **options, **shared)
            for name, options in layout.simulated.items()
        ],
        cores(),
    )
    fit = partial(train, **design.train, overwrite=overwrite)
    each(
        [
            partial(fit, layout.record(run.dataset), run.model, kind=run.kind, seed=run.seed)
            for run in layout.runs
        ]
    )
    together(
        [
            partial(sample, r.model, r.emulation, seed=r.seed, **design.sample[r.kind], **shared)
            for r in layout.runs
        ]
    )
    lineages = together([partial(_lineage, layout, run, shared) for run in layout.lineages])
    return each([partial(_report, layout, lineages)])[0]


def _lineage(layout: Layout, run: Run, shared: dict[str, Any]) -> Numbers:
    assert layout.design.collapse is not None
    numbers = collapse(
        layout.record(run.dataset),
        run.lineage,
        truth=layout.record("truth"),
        kind=run.kind,
        seed=run.seed,
        **shared,
        **layout.design.collapse.options,
    )
    kept = {key: numbers[key] for key in ("strategies", "return_period", "error_unit")}
    return {"name": run.name, "dataset": run.dataset, "kind": run.kind, "seed": run.seed, **kept}


def _report(layout: Layout, lineages: list[Numbers]) -> Numbers:
    design, rows = layout.design, []
    subject = partial(Subject, anomalies=design.anomalies and bool(design.kinds))
    truth = subject(layout.record("truth"))
    numbers: Numbers = {"datasets": {}, "runs": [], "collapse": lineages}
    for name in design.datasets:
        log.info("Evaluating the emulators of %s", name)
        runs = [run for run in layout.runs if run.dataset == name]
        training = subject(layout.record(name))
        emulations = [subject(run.emulation) for run in runs]
        judged = judge(emulations, truth, training, period=design.return_period)
        numbers["datasets"][name] = judged["training"]
        numbers |= {key: judged[key] for key in ("truth", "error_unit")}
        if not runs:
            continue
        examples, _ = read_examples(open_record(layout.record(name)))
        device = choose_device(design.train.get("device", "auto"))
        errors = {run: validation_error(Model.load(run.model, device), examples) for run in runs}
        entries = []
        for run, emulation, found in zip(runs, emulations, judged["emulations"], strict=True):
            is_best = run == min(
                (other for other in runs if other.kind == run.kind), key=errors.__getitem__
            )
            own = {
                "name": run.name,
                "dataset": name,
                "seed": run.seed,
                "validation_error": errors[run],
                "best": is_best,
            }
            numbers["runs"].append({**found, **own})
            entries.append(Entry(emulation.portrait, is_best))
        rows.append(Row(name, training.portrait, entries))
    numbers = for_json(numbers)
    write_study(layout.folder, design.title, numbers, truth.portrait, rows)
    return numbers
