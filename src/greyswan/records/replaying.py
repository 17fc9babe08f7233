"""Going through a record's fields again, by reading them or by repeating the run that made them."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.observables import Observable, running_mean
from greyswan.flow.diagnostics import Fields
from greyswan.flow.kernel import KernelSolver
from greyswan.flow.presets import Flow
from greyswan.outputs import SETTINGS, DeadEndError, Settings, is_finished, read_toml
from greyswan.records import reading
from greyswan.records.copying import StoredFields, plan_like, stream_to_memory
from greyswan.records.solver_source import SolverSource
from greyswan.records.store import Plan, usual_series
from greyswan.records.streaming import Source
from greyswan.records.writing import INITIAL, write_record
from greyswan.stats.summary import Arrays


def _origin(record: xr.Dataset) -> tuple[Path, Settings]:
    folder = Path(record.encoding.get("source", ""))
    settings = read_toml(folder / SETTINGS) if folder.name and (folder / SETTINGS).is_file() else {}
    if settings.get("greyswan") not in ("simulate", "sample") or "own_model" in settings:
        raise GreyswanError(
            f"{reading.name_of(record)} has no fields or model that greyswan can run again; "
            "give the folder that simulate or sample wrote, or a record with fields"
        )
    return folder, settings


def model_folder(record: xr.Dataset) -> Path:
    """Where the model that made an emulation was."""
    from greyswan.emulators.saved import shipped

    folder, settings = _origin(record)
    if settings["greyswan"] != "sample":
        raise GreyswanError(
            f"{folder.name} was not made by an emulator; leave it out, or drop --forecast"
        )
    if "model_name" in record.attrs:
        return shipped(record.attrs["model_name"])
    return folder.resolve().parent / record.attrs["model_path"]


def model_of(record: xr.Dataset) -> Any:
    """The model that made an emulation, set to sample as it did."""
    from greyswan.emulators.saved import Model
    from greyswan.hardware import choose_device

    path, (folder, settings) = model_folder(record), _origin(record)
    model = Model.load(path, choose_device("auto")) if path.exists() else None
    if model is None or model.fingerprint != settings["model"]:
        raise GreyswanError(
            f"the model that made {folder.name} is no longer at {path}; put it back there"
        )
    model.emulator.use_sampler(settings["sampler"], settings["steps"])
    return model


def solver_of(record: xr.Dataset) -> Callable[[np.ndarray, int], np.ndarray] | None:
    """What runs a vorticity field on by so many snapshots, giving each of them.

    None unless the record names its flow and holds all of its modes.
    """
    if "flow" not in record.attrs:
        return None
    problem = Flow.of(tomllib.loads(record.attrs["flow"])).problem
    grid = reading.declaration_of(record).grid
    if problem.grid != grid or not 16 <= grid.nx <= 512:
        return None
    solver = KernelSolver(problem, grid)

    def run(vorticity: np.ndarray, snapshots: int) -> np.ndarray:
        return solver.advance(solver.start(grid.to_modal(vorticity)[None]), snapshots)[0]

    return run


@contextmanager
def again(record: xr.Dataset) -> Iterator[tuple[Source, Plan, int | None]]:
    """A source of the record's fields, a plan of its shape, and how many workers suit it."""
    plan = plan_like(record, extremes_only=True)
    if plan.given:
        yield StoredFields(record), plan, None
        return
    folder, settings = _origin(record)
    given = tuple(name for name in reading.variable_names(record) if f"example_{name}" in record)
    plan = replace(plan, given=given, spin_up=settings["spin_up"])
    initial = np.load(folder / INITIAL) if "initial" in settings else None
    if settings["greyswan"] == "simulate":
        yield (
            _Verified(
                SolverSource(Flow.of(settings["flow"]), initial=initial, **settings["run"]), record
            ),
            plan,
            None,
        )
        return
    from greyswan.records.emulator_source import EmulatorSource

    source = EmulatorSource(
        model_of(record),
        seed=settings["seed"],
        steps=settings["steps"],
        initial=initial,
        start=plan.time[0],
    )
    with source.sharing_cores(plan.members) as workers:
        yield _Verified(source, record), plan, workers


class _Wrapper:
    def __init__(self, source: Source, record: xr.Dataset) -> None:
        self.source, self.record = source, record
        self.group, self.block, self.start = source.group, source.block, source.start
        self.largest: dict[str, float] = {}


class _Verified(_Wrapper):
    """Chaos makes a replay exact or useless, so each block is checked against the stored maxima."""

    def __init__(self, source: Source, record: xr.Dataset) -> None:
        super().__init__(source, record)
        self.maxima = {
            name: record[f"{name}_max"].values for name in reading.variable_names(record)[:2]
        }

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        fields = self.source.advance(state, members, first, count)
        if first >= 0:
            name = next(iter(fields))
            stored = self.maxima[name][members.start : members.stop, first : first + count]
            if (abs(np.fmax.reduce(fields[name], axis=(2, 3)) - stored) > 1e-4 * abs(stored)).any():
                raise DeadEndError(
                    f"{reading.name_of(self.record)} does not replay exactly here; use the machine "
                    "and version that made it, or make it again with its fields"
                )
        return fields


class _Anomalies(_Wrapper):
    def __init__(self, source: Source, record: xr.Dataset) -> None:
        super().__init__(source, record)
        self.means, self.names = record["time_mean"].values, reading.variable_names(record)

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        means = self.means[members.start : members.stop, :, None]
        fields = self.source.advance(state, members, first, count)
        return {name: values - means[:, self.names.index(name)] for name, values in fields.items()}


def anomalies(record: xr.Dataset) -> xr.Dataset:
    """The extremes-only record of departures from each member's own time mean.

    A replay is as slow as the run was, so its result is kept inside the record's folder.
    """
    if reading.field_names(record):
        with again(record) as (source, plan, _):
            return stream_to_memory(
                _Anomalies(source, record), plan, f"Anomalies of {reading.name_of(record)}"
            )
    folder, _ = _origin(record)
    kept, whole = folder / "anomalies", reading.open_record(folder)
    if not is_finished(kept):
        with again(whole) as (source, plan, workers):
            settings = {"greyswan": "replay"}
            write_record(
                kept, _Anomalies(source, whole), plan, settings, threads=workers, overwrite=False
            )
    return reading.open_record(kept).sel(member=record["member"])


def observe(record: xr.Dataset, observables: Sequence[Observable]) -> dict[str, np.ndarray]:
    """Each observable as (member, time): as stored, or else measured in one pass for them all."""
    declared = reading.declaration_of(record)
    held = {values.attrs.get("observable"): name for name, values in record.data_vars.items()}

    def stored(one: Observable) -> Any:
        if declared.domain.is_series and one.variable in record and one.kind != "function":
            return one.variable
        is_named = one.kind == "stored" or one.name in usual_series(declared)
        if is_named and one.name in record:
            return one.name
        return held.get(one.identity(declared.domain))

    names = {one.instant: stored(one.instant) for one in observables}
    made = record
    if missing := tuple(one for one in names if names[one] is None):
        whole = record if reading.field_names(record) else reading.open_record(_origin(record)[0])
        with again(whole) as (source, plan, workers):
            measured = tuple(one for one in missing if one.kind != "stored")
            label = f"Observing {reading.name_of(record)}"
            made = stream_to_memory(source, replace(plan, observables=measured), label, workers)
        made = made if whole is record else made.sel(member=record["member"])
    found = {}
    for one in observables:
        values = record[name] if (name := names[one.instant]) else made[one.instant.name]
        series = values.variable.load().set_dims(("member", "time", "y", "x")).values[..., 0, 0]
        found[one.name] = running_mean(series, one.window, reading.follows(record))
    return found
