"""Reading a summarised record into a `Portrait`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.observables import Observable
from greyswan.flow.diagnostics import Fields, complete
from greyswan.records import reading, replaying
from greyswan.records.store import usual_series
from greyswan.stats.dependence import BLOCKS
from greyswan.stats.portrait import Event, Portrait
from greyswan.stats.return_periods import Tail
from greyswan.stats.summary import extremes_of, sign

_MOST_MEMBERS = 64  # Whole fields are read from this many members at most.
_MOST_EVENTS = 48


def portray(
    record: xr.Dataset,
    name: str,
    anomalies: xr.Dataset | None = None,
    observed: Mapping[str, Tail] = {},
) -> Portrait:
    try:
        return _portray(record, name, anomalies, dict(observed))
    except (KeyError, RuntimeError, ValueError) as error:
        raise GreyswanError(f"{name} is damaged ({error}); make it again") from None


def _portray(
    record: xr.Dataset, name: str, anomalies: xr.Dataset | None, observed: dict[str, Tail]
) -> Portrait:
    declared, lost_at = reading.declaration_of(record), record["lost_at"].values
    whole, variables = np.flatnonzero(lost_at < 0), declared.domain.variables
    own = ("power", "histogram") if declared.is_flow else ("time_deviation", "present")
    summaries = {key: record[key].values[whole] for key in ("time_mean", "extreme_count", *own)}
    summaries |= {
        key: record[key].values for key in ("zonal_snapshot", "example_snapshot") if key in record
    }
    few = record.isel(member=whole[:_MOST_MEMBERS])
    given = [field for field in variables if f"example_{field}" in record]
    examples: Fields = {}
    if len(whole):
        summaries |= {"zonal_u": few["zonal_u"].values} if declared.is_flow else {}
        examples = _completed(record, {field: few[f"example_{field}"].values for field in given})
    check = np.all if declared.is_flow else np.any  # Other fields may have masks and gaps.
    if len(whole) and not all(
        check(np.isfinite(v)) for v in (*summaries.values(), *examples.values())
    ):
        raise ValueError("some of its summaries are missing")
    means = usual_series(declared)[2 * len(variables) :]
    return Portrait(
        name=name,
        domain=declared.domain,
        is_flow=declared.is_flow,
        clock=declared.clock,
        cycle=reading.cycle(record),
        spacing=declared.spacing,
        symmetries=declared.symmetries,
        sequential=declared.sequential,
        lost_at=lost_at,
        tails=_tails(record),
        observed=observed,
        anomaly_tails=None if anomalies is None else _tails(anomalies),
        series={key: record[key].values for key in means},
        summaries=summaries,
        examples=examples,
        events={
            extreme: _events(record, extreme, given, declared.sequential)
            for extreme in extremes_of(variables)
        },
    )


def tail_of(record: xr.Dataset, peaks: np.ndarray) -> Tail:
    """From a series of the record, (member, time), without its gaps or its lost stretches."""
    declared, lengths = reading.declaration_of(record), reading.valid_lengths(record)
    rows = (row[:length] for row, length in zip(peaks, lengths, strict=True))
    return Tail(
        [row[np.isfinite(row)] for row in rows],
        relative=declared.is_flow,
        sequential=declared.sequential,
        cycle=reading.cycle(record),
    )


def observed_tails(record: xr.Dataset, observables: Sequence[Observable]) -> dict[str, Tail]:
    """Both tails of each observable, but only the outer one of a maximum or a minimum."""
    tails, series = {}, replaying.observe(record, observables)
    for one in observables:
        for side in {"max": ["high"], "min": ["low"]}.get(one.kind, ["high", "low"]):
            name = f"{one.name}_{side}"
            tails[name] = replace(tail_of(record, sign(name) * series[one.name]), relative=False)
    return tails


def _tails(record: xr.Dataset) -> dict[str, Tail]:
    declared, tails = reading.declaration_of(record), {}
    is_whole, lengths = record["lost_at"].values < 0, reading.valid_lengths(record)
    for index, extreme in enumerate(extremes_of(declared.domain.variables)):
        tails[extreme] = tail_of(record, sign(extreme) * record[extreme].values)
        due = lengths if declared.is_flow else record["present"].values[:, index // 2] * is_whole
        if (list(map(len, tails[extreme].members)) < due).any():
            raise ValueError(f"part of {extreme} is missing")
    # A few members may all stay in one regime, and the mirror shows the other.
    if declared.symmetries.mirror is not None and len(lengths) < BLOCKS:
        for name in ("vorticity", "v"):
            high, low = tails[f"{name}_max"], tails[f"{name}_min"]
            tails[f"{name}_max"] = replace(high, mirrored=low.series)
            tails[f"{name}_min"] = replace(low, mirrored=high.series)
    return tails


def _completed(record: xr.Dataset, given: Fields) -> Fields:
    if not record.attrs["incompressible"]:
        return given
    shape = next(iter(given.values())).shape
    flat = {name: values.reshape(-1, *shape[-2:]) for name, values in given.items()}
    return {name: values.reshape(shape) for name, values in complete(flat)[0].items()}


def _events(record: xr.Dataset, extreme: str, given: list[str], sequential: bool) -> list[Event]:
    tail = record.isel(extreme=extremes_of(reading.variable_names(record)).index(extreme))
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
    fields = _completed(record, stored)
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
            zip(members, ranks, fields.get("vorticity", fields[given[0]])[:, 0], strict=True)
        )
    ]
