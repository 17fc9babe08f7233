"""What a study's unfinished tasks will cost, from a few timed steps of each on this machine."""

import time
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from greyswan.commands.sample import sample
from greyswan.commands.simulate import simulate
from greyswan.commands.train import budget_for, train
from greyswan.emulators.examples import held_out_from
from greyswan.emulators.hardware import choose_device, sharing_threads
from greyswan.emulators.saved import build
from greyswan.emulators.timing import seconds_per_snapshot, seconds_per_step
from greyswan.flow.grid import Grid
from greyswan.flow.presets import Flow
from greyswan.outputs import is_finished
from greyswan.records import reading
from greyswan.records.declaration import Declaration
from greyswan.records.emulator_source import BURN_IN
from greyswan.records.solver_source import SolverSource
from greyswan.records.streaming import cores
from greyswan.stats.comparison import Numbers
from greyswan.studies.design import Kind, Options, with_defaults
from greyswan.studies.layout import Layout

AUTHORS_SECONDS = 3.1  # A sample from the paper's model on an H100, by its authors' repository.


def estimate(layout: Layout) -> Numbers:
    """Each task's time and disk space, and their totals, with every core kept busy."""
    design, shapes = layout.design, {}
    tasks: list[Numbers] = []

    def add(name: str, out: Path, core_seconds: float, size: float, workers: int = cores()) -> None:
        tasks.append(
            {
                "name": name,
                "done": is_finished(out),
                "seconds": core_seconds / workers,
                "bytes": size,
            }
        )

    for name in layout.records:
        if name not in layout.simulated:
            record = reading.open_record(layout.record(name))
            shapes[name] = reading.declaration_of(record), int(reading.valid_lengths(record).sum())
            continue
        options = with_defaults(simulate, layout.simulated[name])
        flow = Flow(
            **{f.name: options[f.name] for f in fields(Flow)[2:]},
            name=options["flow"],
            grid=options["grid"] or Flow.grid,
        )
        side, spin_up = options["observe"] or flow.grid, options["spin_up"]
        if spin_up is None:
            spin_up = flow.spin_up(cold=options["cold_start"] or not flow.has_spun_up_states)
        declared = Declaration(
            grid=Grid(side, side), spacing=flow.spacing, symmetries=flow.symmetries
        )
        shapes[name] = declared, options["members"] * options["snapshots"]
        seconds = _solver_seconds(flow) * options["members"] * (spin_up + options["snapshots"])
        add(f"simulate {name}", layout.record(name), seconds, _size(declared.grid, options, 1))
        if design.anomalies and options["extremes_only"]:
            add(
                f"replay {name}",
                layout.record(name) / "anomalies",
                seconds,
                _size(declared.grid, options, 1),
            )

    training = with_defaults(train, design.train)
    device, samples = choose_device(training["device"]), 0
    workers = cores() if device.type == "cpu" else 1

    @cache
    def timed(declared: Declaration, kind: Kind) -> tuple[Any, float, float]:
        emulator = build(training["model"], kind, declared, width=training["width"]).to(device)
        emulator.use_sampler(design.sample[kind].get("sampler"), design.sample[kind].get("steps"))
        with sharing_threads(cores()):
            return emulator, seconds_per_step(emulator), seconds_per_snapshot(emulator)

    for run in layout.runs:
        (declared, count) = shapes[run.dataset]
        options = with_defaults(sample, design.sample[run.kind])
        emulator, per_step, per_snapshot = timed(declared, run.kind)
        budget = budget_for(
            emulator,
            held_out_from(count),
            **{key: training[key] for key in ("minutes", "epochs", "steps")},
        )
        seconds = training["best_of"] * (
            budget.steps * per_step if budget.steps else budget.seconds
        )
        add(
            f"train {run.name}",
            run.model,
            seconds,
            sum(t.nbytes for t in emulator.state_dict().values()),
            workers,
        )
        samples += options["members"] * options["snapshots"]
        seconds = (
            per_snapshot
            * options["members"]
            * (options["snapshots"] + BURN_IN * (run.kind == "dynamic"))
        )
        size = _size(declared.grid, options, 3 if "u" in emulator.given else 1)
        add(f"sample {run.name}", run.emulation, seconds, size, workers)
        if design.anomalies and options["extremes_only"]:
            add(f"replay {run.name}", run.emulation / "anomalies", seconds, size, workers)

    notes = []
    if training["model"] == "paper":
        notes.append(
            "The paper's model needs a GPU. "
            f"At its authors' {AUTHORS_SECONDS} s a sample on an H100, "
            f"these {samples:,} samples take {samples * AUTHORS_SECONDS / 3600:,.0f} GPU-hours."
        )
    totals = {
        key: sum(task[key] for task in tasks if not task["done"]) for key in ("seconds", "bytes")
    }
    return {"tasks": tasks, **totals, "notes": notes}


def _size(grid: Grid, options: Options, given: int) -> int:
    stored = 0 if options["extremes_only"] else 3 if options["velocity"] else given
    per_member = (
        options["snapshots"] * (8 + stored * grid.ny * grid.nx) + 100 * given * grid.ny * grid.nx
    )
    return 4 * options["members"] * per_member


@cache
def _solver_seconds(flow: Flow) -> float:
    source, members = SolverSource(flow, seed=0, observe=flow.grid, cold=True), range(1)
    state, began = source.start(members), time.perf_counter()
    source.advance(state, members, 0, source.block)
    return (time.perf_counter() - began) / source.block
