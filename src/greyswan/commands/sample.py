"""`sample`: run an emulator into a record."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from greyswan.arguments import Count, Location, Members, Whole, checked
from greyswan.commands.examples import as_snapshots, emulated_declaration
from greyswan.emulators.saved import SHIPPED, Model, shipped
from greyswan.emulators.timing import seconds_per_snapshot
from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.fields.observables import Wanted
from greyswan.flow.diagnostics import FIELDS, Fields
from greyswan.hardware import choose_device
from greyswan.outputs import Settings, is_finished
from greyswan.progress import log, warn_if_long
from greyswan.records import own_source, reading
from greyswan.records.conforming import conform
from greyswan.records.emulator_source import BURN_IN, EmulatorSource
from greyswan.records.store import Plan, observables_for
from greyswan.records.writing import write_record


@checked
def sample(
    model: Location | Any,
    out: Location,
    *,
    snapshots: Count = 2500,
    members: Members = 16,
    seed: Whole = 0,
    initial: reading.Data | None = None,
    spin_up: Whole | None = None,
    extremes_only: bool = False,
    velocity: bool = False,
    observable: Wanted = None,
    sampler: Literal["few-step", "multistep", "ancestral"] | None = None,
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None,
    device: str = "auto",
    cluster: Any = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Sample a trained emulator into `out`, a Zarr store or a .nc file, and open it.

    Args:
        model: A folder that `train` wrote, or `jets-static`, `jets-dynamic` or `jets-hybrid`; or
            your own object, with `sample(count, generator)` or `step(fields, generator)`.
        snapshots: Snapshots per member.
        initial: A record, or a .npy file of one vorticity field. A dynamic emulator's members
            carry on from the last snapshot of the record's members in turn. For your own static
            model, a record says what its samples are of.
        spin_up: Snapshots that a dynamic emulator discards first; 200 by default.
        extremes_only: Keep series, summaries and the strongest events, but not every field.
        velocity: Store u and v beside vorticity. The paper's model always does.
        observable: Further series to keep, such as "u:point=1,2".
        sampler: By default the model's own choice.
        steps: Network calls per sample; by default the model's own choice.
        cluster: Where to run instead: a Dask scheduler's address or client, or a [cluster] table or
            a TOML file that has one.
        overwrite: Replace an output that was made with other settings.
    """

    def plan_for(
        declared: Declaration, source: Any, attributes: dict[str, str], given: tuple[str, ...]
    ) -> Plan:
        is_dynamic = source.is_dynamic
        if spin_up and not is_dynamic:
            raise GreyswanError("a static model's samples have no past; drop --spin-up")
        stored = FIELDS if declared.is_flow and (velocity or "u" in given) else given
        declared = replace(declared, sequential=is_dynamic)
        return Plan(
            declaration=declared,
            members=members,
            time=source.first_time + np.arange(snapshots) * declared.spacing,
            given=given,
            stored=() if extremes_only else stored,
            spin_up=BURN_IN * is_dynamic if spin_up is None else spin_up,
            observables=observables_for(observable, declared),
            attributes=attributes,
        )

    write = partial(write_record, Path(out), cluster=cluster, overwrite=overwrite)
    if not isinstance(model, str | os.PathLike):
        own = own_model(model, initial, seed)
        plan = plan_for(own.declared, own, {"source": type(model).__name__}, own.given)
        settings: Settings = {"greyswan": "sample", "own_model": own.identity, "seed": seed}
        record = write(own if cluster is None else lambda: own, plan, settings, threads=1)
    else:
        loaded = load_model(model, device if cluster is None else "cpu")
        emulator, declared = loaded.emulator, loaded.declaration
        if emulator.kind == "static" and initial is not None:
            raise GreyswanError(f"{model} is static, so its samples have no past; drop --initial")
        first, start = None, loaded.start if declared.clock.is_dated else declared.spacing
        if initial is not None:
            fields, times = _last_fields(_opened(initial, declared), declared)
            first, start = as_snapshots(declared, fields, times), _after(times, declared)
        sampler_used, steps = emulator.use_sampler(sampler, steps)
        settings = {"greyswan": "sample", "model": loaded.fingerprint, "seed": seed}
        settings |= {"sampler": sampler_used, "steps": steps}
        options: Any = {"seed": seed, "steps": steps, "initial": first, "start": start}
        source = EmulatorSource(loaded, **options)
        make = partial(_source, _folder(model).absolute(), device, sampler_used, options)
        relative = os.path.relpath(Path(model).resolve(), Path(out).resolve().parent)
        where = {"model_name": str(model)} if _is_shipped(model) else {"model_path": relative}
        where["source"] = f"{loaded.name} {emulator.kind} emulator"
        plan = plan_for(declared, source, where, emulator.given)
        if loaded.name == "paper" and cluster is None and not is_finished(Path(out)):
            seconds = seconds_per_snapshot(emulator) * members * (plan.spin_up + snapshots)
            warn_if_long("Sampling", seconds, "a GPU or --sampler few-step is far faster")
        if cluster is not None:
            record = write(make, plan, settings, initial=first)
        else:
            with source.sharing_cores(members) as workers:
                record = write(source, plan, settings, initial=first, threads=workers)
    lost = record["lost_at"].values[record["lost_at"].values >= 0]
    if len(lost):
        message = (
            "%s: %d of %d members were lost, the first at snapshot %d; "
            "train for longer or on more data"
        )
        log.warning(message, out, len(lost), members, lost.min())
    return record


def load_model(model: Location, device: str) -> Model:
    return Model.load(_folder(model), choose_device(device))


def _folder(model: Location) -> Path:
    return shipped(str(model)) if _is_shipped(model) else Path(model)


def _source(folder: Path, device: str, sampler: str, options: dict[str, Any]) -> EmulatorSource:
    model = load_model(folder, device)
    model.emulator.use_sampler(sampler, options["steps"])
    return EmulatorSource(model, **options)


def _is_shipped(model: Location) -> bool:
    return str(model) in SHIPPED and not Path(model).exists()


def own_model(model: Any, initial: reading.Data | None, seed: int) -> own_source.OwnSource:
    if initial is None:
        if own_source.kind_of(model) == "dynamic":
            raise GreyswanError("a model that steps needs fields to start from; give it initial=")
        return own_source.OwnSource(
            model, own_source.declaration_from(model), None, seed=seed, start=1
        )
    record = reading.open_record(initial)
    declared = emulated_declaration(record)
    fields, times = _last_fields(record, declared)
    return own_source.OwnSource(model, declared, fields, seed=seed, start=_after(times, declared))


def _opened(initial: reading.Data, declared: Declaration) -> xr.Dataset:
    is_file = isinstance(initial, str | os.PathLike) and Path(initial).suffix.lower() == ".npy"
    if declared.is_flow and (is_file or isinstance(initial, np.ndarray)):
        field = reading.read_field(initial)
        initial = xr.DataArray(field[None], dims=("time", "y", "x"), name="vorticity")
    record = reading.open_record(initial)
    return conform(record, declared, "the model", any_spacing=True)


def _last_fields(record: xr.Dataset, declared: Declaration) -> tuple[Fields, np.ndarray]:
    """Each member's last whole snapshot, and its time as `declared` counts it."""
    reading.require_fields(record, "--initial")
    found, times = [], []
    for member, end in enumerate(reading.valid_lengths(record)):
        for last in range(end - 1, -1, -1):
            given = reading.read_fields(record, member, slice(last, last + 1))
            if not any(np.isnan(values).all() for values in given.values()):
                found.append(given)
                times.append(reading.times(record)[last])
                break
    if not found:
        raise GreyswanError(
            f"{reading.name_of(record)} has no whole snapshot; give another --initial"
        )
    clock, own = declared.clock, reading.declaration_of(record).clock
    fields = {name: np.concatenate([given[name] for given in found]) for name in found[0]}
    is_dated = clock.is_dated and own.is_dated
    return fields, clock.recount(np.array(times), own) if is_dated else np.array(times)


def _after(times: np.ndarray, declared: Declaration) -> float:
    return float(times.max() * declared.clock.is_dated + declared.spacing)
