"""`sample`: run an emulator into a record."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from greyswan.commands.arguments import Count, Location, Members, Whole, checked
from greyswan.emulators.hardware import choose_device
from greyswan.emulators.saved import SHIPPED, Model, shipped
from greyswan.emulators.timing import seconds_per_snapshot
from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import FIELDS, complete
from greyswan.outputs import is_finished
from greyswan.progress import log, warn_if_long
from greyswan.records import reading
from greyswan.records.emulator_source import BURN_IN, EmulatorSource
from greyswan.records.store import Plan
from greyswan.records.writing import write_record


@checked
def sample(
    model: Location,
    out: Location,
    *,
    snapshots: Count = 2500,
    members: Members = 16,
    seed: Whole = 0,
    initial: reading.Data | None = None,
    spin_up: Whole | None = None,
    extremes_only: bool = False,
    velocity: bool = False,
    sampler: Literal["few-step", "multistep", "ancestral"] | None = None,
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> xr.Dataset:
    """Sample a trained emulator into the Zarr store `out`, and open it.

    Args:
        model: A folder that `train` wrote, or `jets-static`, `jets-dynamic` or `jets-hybrid`.
        snapshots: Snapshots per member.
        initial: A record, or a .npy file of one vorticity field. A dynamic emulator's members
            carry on from the last snapshot of the record's members in turn.
        spin_up: Snapshots that a dynamic emulator discards first; 200 by default.
        extremes_only: Keep series, summaries and the strongest events, but not every field.
        velocity: Store u and v beside vorticity. The paper's model always does.
        sampler: By default the model's own choice.
        steps: Network calls per sample; by default the model's own choice.
        overwrite: Replace an output that was made with other settings.
    """
    is_shipped = str(model) in SHIPPED and not Path(model).exists()
    loaded = Model.load(shipped(str(model)) if is_shipped else Path(model), choose_device(device))
    emulator, declared = loaded.emulator, loaded.declaration
    is_dynamic = emulator.kind == "dynamic"
    if not is_dynamic and (initial is not None or spin_up):
        raise GreyswanError(
            f"{model} is static, so its samples have no past; drop --initial and --spin-up"
        )
    first = None if initial is None else _last_spectra(initial, loaded)
    sampler_used, steps = emulator.use_sampler(sampler, steps)
    settings = {
        "greyswan": "sample",
        "model": loaded.fingerprint,
        "seed": seed,
        "sampler": sampler_used,
        "steps": steps,
    }
    source = EmulatorSource(loaded, seed=seed, steps=steps, initial=first)
    relative = os.path.relpath(Path(model).resolve(), Path(out).resolve().parent)
    where = {"model_name": str(model)} if is_shipped else {"model_path": relative}
    plan = Plan(
        declaration=replace(declared, sequential=is_dynamic),
        members=members,
        time=np.arange(1, snapshots + 1) * declared.spacing,
        given=emulator.given,
        stored=() if extremes_only else FIELDS if velocity or "u" in emulator.given else FIELDS[:1],
        spin_up=(BURN_IN if is_dynamic else 0) if spin_up is None else spin_up,
        attributes={"source": f"{loaded.name} {emulator.kind} emulator", **where},
    )
    if loaded.name == "paper" and not is_finished(Path(out)):
        seconds = seconds_per_snapshot(emulator) * members * (plan.spin_up + snapshots)
        warn_if_long("Sampling", seconds, "a GPU or --sampler few-step is far faster")
    with source.sharing_cores(members) as workers:
        record = write_record(
            Path(out), source, plan, settings, initial=first, threads=workers, overwrite=overwrite
        )
    lost = record["lost_at"].values[record["lost_at"].values >= 0]
    if len(lost):
        message = (
            "%s: %d of %d members were lost, the first at snapshot %d; "
            "train for longer or on more data"
        )
        log.warning(message, out, len(lost), members, lost.min())
    return record


def _last_spectra(initial: reading.Data, model: Model) -> np.ndarray:
    grid = model.declaration.grid
    if not isinstance(initial, xr.Dataset) and Path(initial).suffix.lower() == ".npy":
        fields = reading.read_field(initial)[None]
    else:
        record = reading.open_record(initial)
        reading.require_fields(record, "--initial")
        ends = [(member, end) for member, end in enumerate(reading.valid_lengths(record)) if end]
        last = [reading.read_fields(record, member, slice(end - 1, end)) for member, end in ends]
        fields = np.array([complete(given)[0]["vorticity"][0] for given in last])
    if fields.shape[1:] != grid.shape:
        raise GreyswanError(
            f"the initial fields have shape {fields.shape[1:]}; the model needs {grid.shape}"
        )
    return grid.to_modal(fields)
