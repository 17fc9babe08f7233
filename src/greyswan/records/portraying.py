"""Reading a summarised record into a `Portrait`."""

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import FIELDS, Fields, complete
from greyswan.records import reading
from greyswan.stats.portrait import Event, Portrait
from greyswan.stats.return_periods import Tail
from greyswan.stats.summary import EXTREMES, sign

_MOST_MEMBERS = 64  # Whole fields are read from this many members at most.
_MOST_EVENTS = 48


def portray(record: xr.Dataset, name: str, anomalies: xr.Dataset | None = None) -> Portrait:
    try:
        return _portray(record, name, anomalies)
    except (KeyError, RuntimeError, ValueError) as error:
        raise GreyswanError(f"{name} is damaged ({error}); make it again") from None


def _portray(record: xr.Dataset, name: str, anomalies: xr.Dataset | None) -> Portrait:
    declared, lost_at = reading.declaration_of(record), record["lost_at"].values
    whole = np.flatnonzero(lost_at < 0)
    small = "time_mean", "power", "histogram", "extreme_count"
    summaries = {key: record[key].values[whole] for key in small}
    summaries |= {key: record[key].values for key in ("zonal_snapshot", "example_snapshot")}
    few = record.isel(member=whole[:_MOST_MEMBERS])
    given = [field for field in FIELDS if f"example_{field}" in record]
    examples: Fields = {}
    if len(whole):
        summaries["zonal_u"] = few["zonal_u"].values
        examples = _completed({field: few[f"example_{field}"].values for field in given})
    if not all(np.isfinite(values).all() for values in (*summaries.values(), *examples.values())):
        raise ValueError("some of its summaries are missing")
    return Portrait(
        name=name,
        grid=declared.grid,
        spacing=declared.spacing,
        symmetries=declared.symmetries,
        sequential=declared.sequential,
        lost_at=lost_at,
        tails=_tails(record),
        anomaly_tails=None if anomalies is None else _tails(anomalies),
        series={key: record[key].values for key in ("energy", "enstrophy")},
        summaries=summaries,
        examples=examples,
        events={
            extreme: _events(record, extreme, given, declared.sequential) for extreme in EXTREMES
        },
    )


def _tails(record: xr.Dataset) -> dict[str, Tail]:
    tails, lengths = {}, reading.valid_lengths(record)
    for extreme in EXTREMES:
        peaks = sign(extreme) * record[extreme].values
        members = [row[:length] for row, length in zip(peaks, lengths, strict=True)]
        if not all(np.isfinite(row).all() for row in members):
            raise ValueError(f"part of {extreme} is missing")
        tails[extreme] = Tail(members)
    return tails


def _completed(given: Fields) -> Fields:
    shape = next(iter(given.values())).shape
    flat = {name: values.reshape(-1, *shape[-2:]) for name, values in given.items()}
    return {name: values.reshape(shape) for name, values in complete(flat)[0].items()}


def _events(record: xr.Dataset, extreme: str, given: list[str], sequential: bool) -> list[Event]:
    tail = record.isel(extreme=EXTREMES.index(extreme))
    levels, snapshots = tail["strongest_level"].values, tail["strongest_snapshot"].values
    order = np.argsort(-sign(extreme) * levels, axis=None)[
        : min(_MOST_EVENTS, (snapshots >= 0).sum())
    ]
    if not len(order):
        return []
    members, ranks = np.unravel_index(order, levels.shape)
    needed, rows = np.unique(members, return_inverse=True)
    stored = {
        name: tail[f"strongest_{name}"].isel(member=needed).values[rows, ranks] for name in given
    }
    fields = _completed(stored)
    return [
        Event(
            extreme=extreme,
            level=float(levels[member, rank]),
            member=int(member),
            snapshot=int(snapshots[member, rank]),
            fields={name: values[index, 1] for name, values in fields.items()},
            before=before if sequential and np.isfinite(before).all() else None,
        )
        for index, (member, rank, before) in enumerate(
            zip(members, ranks, fields["vorticity"][:, 0], strict=True)
        )
    ]
