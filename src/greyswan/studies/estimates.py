"""What a study's unfinished tasks will cost, from a few timed steps of each on this machine."""

import time
from dataclasses import dataclass, fields
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from greyswan.commands.sample import sample
from greyswan.commands.simulate import simulate
from greyswan.commands.train import budget_for, train
from greyswan.emulators.emulator import Emulator
from greyswan.emulators.examples import held_out_from
from greyswan.emulators.saved import build
from greyswan.emulators.timing import seconds_per_snapshot, seconds_per_step
from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.flow.grid import Grid
from greyswan.flow.presets import Flow
from greyswan.hardware import choose_device, sharing_threads
from greyswan.outputs import is_finished
from greyswan.records import reading
from greyswan.records.emulator_source import BURN_IN
from greyswan.records.solver_source import SolverSource
from greyswan.stats.comparison import Numbers
from greyswan.stats.return_periods import size_to_score
from greyswan.studies import strategies
from greyswan.studies.collapse import collapse
from greyswan.studies.design import Kind, Options, with_defaults
from greyswan.studies.layout import Layout
from greyswan.tasks import cores

AUTHORS_SECONDS = 3.1  # A sample from the paper's model on an H100, by its authors' repository.


def estimate(layout: Layout, device: str | None = None) -> Numbers:
    """Each task's time and disk space, and their totals, with every core kept busy.

    Args:
        device: The one to time, if not the study's.
    """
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
            if design.kinds and not reading.declaration_of(record).is_flow:
                raise GreyswanError(
                    f"a study's figures are of flows, and {name} is none; "
                    "use train, sample and evaluate"
                )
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
        if design.anomalies and design.kinds and options["extremes_only"]:
            add(
                f"replay {name}",
                layout.record(name) / "anomalies",
                seconds,
                _size(declared.grid, options, 1),
            )

    device = device or design.train.get("device", "auto")
    workers = cores() if choose_device(device).type == "cpu" else 1
    samples = 0  # From the paper's model.
    for run in layout.runs:
        (declared, count), training = shapes[run.dataset], with_defaults(train, design.train)
        options = with_defaults(sample, design.sample[run.kind])
        costs = _costs(declared, run.kind, training, device, options["sampler"], options["steps"])
        add(f"train {run.name}", run.model, costs.training(count), costs.weights, workers)
        samples += (training["model"] == "paper") * options["members"] * options["snapshots"]
        work = *costs.sampling(options), workers
        add(f"sample {run.name}", run.emulation, *work)
        if design.anomalies and options["extremes_only"]:
            add(f"replay {run.name}", run.emulation / "anomalies", *work)
    for run in layout.lineages:
        assert design.collapse is not None
        (declared, count), options = shapes[run.dataset], design.collapse.options
        options = with_defaults(collapse, options)
        costs = _costs(declared, run.kind, options, device, None, None)
        draws = [{"members": 1, "snapshots": count}]
        members, snapshots = size_to_score(options["return_period"], run.kind)
        if members * snapshots > count:
            draws.append({"members": members, "snapshots": snapshots, "extremes_only": True})
        seconds, size = np.sum([costs.sampling(with_defaults(sample, d)) for d in draws], 0)
        later = range(2, options["generations"] + 1)
        places = [("", 1), *product(strategies.listed(options["strategy"]), later)]
        for strategy, number in places:
            sets = number if strategy == "all-gen" else 1 + (strategy in ("real-share", "anchored"))
            learned = count * (sets if options["epochs"] else 1)
            place = run.lineage / strategy / f"gen-{number}"
            last = f"scored-{options['return_period']}.zarr" if draws[1:] else "samples.zarr"
            name = " ".join(filter(None, ["collapse", run.name, strategy, place.name]))
            add(
                name, place / last, costs.training(learned) + seconds, costs.weights + size, workers
            )
            samples += (options["model"] == "paper") * sum(
                d["members"] * d["snapshots"] for d in draws
            )

    notes = []
    if samples:
        notes.append(
            "The paper's model needs a GPU. "
            f"At its authors' {AUTHORS_SECONDS} s a sample on an H100, "
            f"these {samples:,} samples take {samples * AUTHORS_SECONDS / 3600:,.0f} GPU-hours."
        )
    totals = {
        key: sum(task[key] for task in tasks if not task["done"]) for key in ("seconds", "bytes")
    }
    return {"tasks": tasks, **totals, "notes": notes}


@dataclass(frozen=True)
class _Costs:
    """Of one emulator, in seconds of one core and in bytes."""

    emulator: Emulator
    per_step: float
    per_snapshot: float
    options: Options

    @property
    def weights(self) -> int:
        return sum(tensor.nbytes for tensor in self.emulator.state_dict().values())

    def training(self, snapshots: int) -> float:
        limits = {key: self.options[key] for key in ("minutes", "epochs", "steps")}
        budget = budget_for(self.emulator, held_out_from(snapshots), **limits)
        seconds = budget.steps * self.per_step if budget.steps else budget.seconds
        return self.options["best_of"] * seconds

    def sampling(self, options: Options) -> tuple[float, int]:
        emulator = self.emulator
        length = options["snapshots"] + BURN_IN * (emulator.kind == "dynamic")
        size = _size(emulator.grid, options, 3 if "u" in emulator.given else 1)
        return self.per_snapshot * options["members"] * length, size


def _costs(
    declared: Declaration,
    kind: Kind,
    training: Options,
    device: str,
    sampler: str | None,
    steps: int | None,
) -> _Costs:
    build_as = training["model"], training["width"], device
    return _Costs(*_timed(declared, kind, sampler, steps, *build_as), training)


@cache
def _timed(
    declared: Declaration,
    kind: Kind,
    sampler: str | None,
    steps: int | None,
    model: str,
    width: int,
    device: str,
) -> tuple[Emulator, float, float]:
    emulator = build(model, kind, declared, width=width).to(choose_device(device))
    emulator.use_sampler(sampler, steps)
    with sharing_threads(cores()):
        return emulator, seconds_per_step(emulator), seconds_per_snapshot(emulator)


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
