"""Snapshots of many records as one, each marked with the generation that made it."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from greyswan.emulators.examples import HELD_OUT
from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import Fields, complete
from greyswan.outputs import DeadEndError
from greyswan.records import reading


def along_time(
    like: xr.Dataset, fields: Fields, runs: Sequence[np.ndarray], generation: np.ndarray | int
) -> xr.Dataset:
    """A record of one member, with a gap in time between its runs.

    Args:
        runs: The times of each run. One that would overlap is put later, in the same season.
    """
    declared, times = reading.declaration_of(like), [np.zeros(0)]
    clock, spacing = declared.clock, declared.spacing
    stride = clock.year if clock.is_dated else spacing
    for run in (run for run in runs if len(run)):
        earliest = times[-1][-1] + 1.9 * spacing if len(times) > 1 else run[0]
        shift = stride * max(0, math.ceil((earliest - run[0]) / stride))
        if clock.is_dated and clock.days and spacing * clock.days < 1:  # Keep the hour too.
            shift = math.ceil(shift * clock.days) / clock.days
        times.append(run + shift)
    time, units = np.concatenate(times), declared.domain.units_of
    return xr.Dataset(
        {
            name: (("time", "y", "x"), values, {"units": units[name]})
            for name, values in fields.items()
        },
        {
            **declared.coordinates(time),
            "generation": ("time", np.broadcast_to(generation, len(time))),
        },
        dict(like.attrs),
    )


def flatten(record: xr.Dataset, generation: int) -> xr.Dataset:
    """A record's usable snapshots in memory, with its members end to end."""
    blocks, times = list(reading.blocks(record)), reading.times(record)
    fields = {
        name: np.concatenate([given[name] for _, _, given in blocks])
        for name in reading.field_names(record)
    }
    runs = [times[:length] for length in reading.valid_lengths(record)]
    return along_time(record, fields, runs, generation)


def pool(parts: Sequence[xr.Dataset], real: xr.Dataset, *, fewest: int) -> xr.Dataset:
    """One training set, with the last tenth of every part at its end.

    Training holds out a record's last tenth, which would otherwise be all of the newest part.
    """
    for part in parts:
        if not isinstance(part, xr.Dataset) or "generation" not in part.coords:
            raise GreyswanError(
                "a strategy must return datasets that have the coordinate `generation`; "
                "select from those that it is given"
            )
    if (count := sum(part.sizes["time"] for part in parts)) < fewest:
        raise DeadEndError(f"its strategy left {count} snapshots, and training needs {fewest}")
    cuts = [(part, round((1 - HELD_OUT) * part.sizes["time"])) for part in parts]
    pieces = [part.isel(time=slice(cut)) for part, cut in cuts]
    pieces += [part.isel(time=slice(cut, None)) for part, cut in cuts]
    pieces = [piece.assign_attrs(real.attrs) for piece in pieces if piece.sizes["time"]]
    blocks = [reading.read_fields(piece, 0, slice(None)) for piece in pieces]
    if real.attrs["incompressible"]:
        blocks = [{"vorticity": complete(given)[0]["vorticity"]} for given in blocks]
    runs = [
        run
        for times in map(reading.times, pieces)
        for run in np.split(times, np.flatnonzero(np.diff(times) <= 0) + 1)
    ]
    return along_time(
        real,
        {name: np.concatenate([given[name] for given in blocks]) for name in blocks[0]},
        runs,
        np.concatenate([piece["generation"].values for piece in pieces]),
    )
