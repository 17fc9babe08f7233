"""A record as a source of snapshots, which gives data from elsewhere the summaries of our own."""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import Fields
from greyswan.outputs import UNFINISHED
from greyswan.records import reading
from greyswan.records.store import Plan
from greyswan.records.streaming import Source, block_for, stream
from greyswan.stats.summary import SERIES, Arrays


class StoredFields:
    """Reads a record's fields back. A lost member is lost again where its usable part ends."""

    group = 1

    def __init__(self, record: xr.Dataset) -> None:
        self.record, self.lengths = record, reading.valid_lengths(record)
        self.block = block_for(reading.declaration_of(record).grid)
        self.largest: dict[str, float] = {}

    def start(self, members: range) -> Arrays:
        return {}

    def advance(self, state: Arrays, members: range, first: int, count: int) -> Fields:
        usable = int(np.clip(self.lengths[members.start] - first, 0, count))
        fields = reading.read_fields(self.record, members.start, slice(first, first + usable))
        padding = (0, count - usable), (0, 0), (0, 0)
        return {
            name: np.pad(field, padding, constant_values=np.nan)[None]
            for name, field in fields.items()
        }


def plan_like(record: xr.Dataset, *, extremes_only: bool) -> Plan:
    """The plan of a record with the same snapshots as this one."""
    names = reading.field_names(record)
    return Plan(
        declaration=reading.declaration_of(record),
        members=record.sizes.get("member", 1),
        time=reading.times(record),
        given=names,
        stored=() if extremes_only else names,
        attributes={key: record.attrs[key] for key in ("source", "flow") if key in record.attrs},
    )


def stream_to_memory(source: Source, plan: Plan, label: str) -> xr.Dataset:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / UNFINISHED).mkdir()
        stream(source, plan, Path(folder), label=label)
        return xr.open_zarr(folder, chunks=None).load()


def open_summarised(data: reading.Data) -> xr.Dataset:
    """Open a record with its series and summaries, computing them if they may not be its own.

    A dataset in memory may have been cut or edited since it was opened, so its fields decide.
    """
    record, name = reading.open_record(data), reading.name_of(data)
    has_summaries = all(variable in record for variable in (*SERIES, "time_mean", "lost_at"))
    if reading.field_names(record) and (isinstance(data, xr.Dataset) or not has_summaries):
        plan = plan_like(record, extremes_only=True)
        summarised = stream_to_memory(StoredFields(record), plan, f"Summarising {name}")
        summarised.update({field: record[field].variable for field in plan.given})
        summarised.encoding = record.encoding
        return summarised
    if not has_summaries or "member" not in record.dims:
        raise GreyswanError(
            f"{name} has lost some of its summaries; pass it whole, or select members by a list"
        )
    if ((record["lost_at"] < 0) & (record["valid"] != record.sizes["time"])).any():
        raise GreyswanError(
            f"{name} was cut in time and has no fields to summarise again; pass it whole"
        )
    return record
