"""A record as a source of snapshots, which gives data from elsewhere the summaries of our own."""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.observables import Observable, Wanted
from greyswan.flow.diagnostics import Fields
from greyswan.outputs import UNFINISHED
from greyswan.records import reading
from greyswan.records.store import Plan, observables_for, usual_series
from greyswan.records.streaming import Source, block_for, stream
from greyswan.stats.summary import Arrays


class StoredFields:
    """Reads a record's fields back. A lost member is lost again where its usable part ends."""

    group = 1

    def __init__(self, record: xr.Dataset) -> None:
        self.record, self.lengths = record, reading.valid_lengths(record)
        self.block = block_for(reading.declaration_of(record).grid)
        self.largest: dict[str, float] = {}
        self.masks = reading.masks_of(record)

    def start(self, members: range) -> Arrays:
        return {}

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        usable = int(np.clip(self.lengths[members.start] - first, 0, count))
        fields = reading.read_fields(
            self.record, members.start, slice(first, first + usable), self.masks
        )
        padding = (0, count - usable), (0, 0), (0, 0)
        return {
            name: np.pad(field, padding, constant_values=np.inf)[None]
            if usable < count
            else field[None]
            for name, field in fields.items()
        }


def plan_like(
    record: xr.Dataset, *, extremes_only: bool, observables: tuple[Observable, ...] = ()
) -> Plan:
    """The plan of a record with the same snapshots as this one."""
    names = reading.field_names(record)
    return Plan(
        declaration=reading.declaration_of(record),
        members=record.sizes.get("member", 1),
        time=reading.times(record),
        given=names,
        stored=() if extremes_only else names,
        observables=observables,
        attributes={
            key: record.attrs[key]
            for key in ("source", "flow", "spacing_known")
            if key in record.attrs
        },
    )


def stream_to_memory(
    source: Source, plan: Plan, label: str, threads: int | None = None
) -> xr.Dataset:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / UNFINISHED).mkdir()
        stream(source, plan, Path(folder), label=label, threads=threads)
        return xr.open_zarr(folder, chunks=None, decode_times=False, decode_timedelta=False).load()


def summarised(
    record: xr.Dataset, *, afresh: bool, observables: tuple[Observable, ...] = ()
) -> xr.Dataset:
    """A record with its series and summaries, which are computed if it lacks them.

    Args:
        afresh: Compute them in any case, if there are fields. A dataset in memory may have been
            cut or edited since it was opened.
    """
    name, series = reading.name_of(record), usual_series(reading.declaration_of(record))
    has_summaries = all(variable in record for variable in (*series, "time_mean", "lost_at"))
    if reading.field_names(record) and (afresh or not has_summaries):
        measured = tuple(one.instant for one in observables if one.kind != "stored")
        plan = plan_like(record, extremes_only=True, observables=measured)
        made = stream_to_memory(StoredFields(record), plan, f"Summarising {name}")
        kept = [one.variable for one in observables if one.variable in record]
        made.update({key: record[key].variable for key in (*plan.given, *kept) if key not in made})
        made.encoding = record.encoding
        return made
    if not has_summaries or "member" not in record.dims:
        raise GreyswanError(
            f"{name} has lost some of its summaries; pass it whole, or select members by a list"
        )
    if ((record["lost_at"] < 0) & (record["valid"] != record.sizes["time"])).any():
        raise GreyswanError(
            f"{name} was cut in time and has no fields to summarise again; pass it whole"
        )
    return record


def observables_in(record: xr.Dataset, wanted: Wanted) -> tuple[Observable, ...]:
    """Read what users ask to observe in a record, which may name the series that it holds."""
    stored = [str(name) for name, values in record.items() if "observable" in values.attrs]
    return observables_for(wanted, reading.declaration_of(record), stored)
