"""A record as what an emulator learns from."""

from dataclasses import replace

import numpy as np
import torch
import xarray as xr

from greyswan.emulators.examples import Examples
from greyswan.errors import GreyswanError
from greyswan.fields.clock import WHOLE_YEAR, Clock
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import SOLENOIDAL
from greyswan.flow.diagnostics import Fields, complete, variances
from greyswan.records import reading

FEWEST_SNAPSHOTS = 48
MOST_VALUES = 1 << 30  # Snapshots times cells times variables: 4 GiB in memory.


def emulated_declaration(record: xr.Dataset) -> Declaration:
    """The record's, but undated if it misses part of the year, which could not be emulated."""
    declared = reading.declaration_of(record)
    if declared.cycle > 1 and declared.clock.share_of_year(reading.times(record)) < WHOLE_YEAR:
        return replace(declared, clock=Clock(declared.clock.unit))
    return declared


def as_snapshots(declared: Declaration, given: Fields, times: np.ndarray) -> np.ndarray:
    """Fields as emulators hold them: a flow's spectra, or else rows that end with the phases."""
    if declared.is_flow:
        return declared.grid.to_modal(complete(given)[0]["vorticity"]).astype(np.complex64)
    parts = [given[name].reshape(len(times), -1) for name in declared.domain.variables]
    return np.concatenate([*parts, declared.clock.phases(times)], axis=1, dtype=np.float32)


def read_examples(record: xr.Dataset) -> tuple[Examples, dict[str, float]]:
    """A record's snapshots in memory, and a flow's largest energy and enstrophy."""
    reading.require_fields(record, "training")
    declared, name = emulated_declaration(record), reading.name_of(record)
    domain, count = declared.domain, int(reading.valid_lengths(record).sum())
    values = domain.grid.ny * domain.grid.nx * (1 if declared.is_flow else len(domain.variables))
    if count > (most := MOST_VALUES // values):
        raise GreyswanError(
            f"{name} has {count:,} snapshots and training holds {most:,} of this size; "
            "give part of it"
        )
    times, steps = reading.times(record), reading.follows(record)
    snapshots, places, follows = np.zeros((0, 0)), np.zeros(count, int), np.zeros(count, bool)
    largest: dict[str, float] = {}
    ranges, done = dict.fromkeys(reading.field_names(record), 0.0), 0
    for _, first, given in reading.blocks(record):
        is_whole = np.all([~np.isnan(field).all((1, 2)) for field in given.values()], axis=0)
        rows = first + np.flatnonzero(is_whole)
        if not len(rows):
            continue
        given = {key: field[is_whole] for key, field in given.items()}
        part = as_snapshots(declared, given, times[rows])
        if not done:
            snapshots, origin = np.empty((count, *part.shape[1:]), part.dtype), given
        kept = slice(done, done := done + len(rows))
        snapshots[kept], places[kept], follows[kept] = part, rows, steps[rows]
        for key, field in given.items():
            ranges[key] = max(ranges[key], np.nanmax(abs(field - origin[key][0])))
        if declared.is_flow:
            _require_solenoidal(declared, given, name)
            sizes = variances(complete(given)[0]).items()
            largest = {key: max(largest.get(key, 0), float(size.max())) for key, size in sizes}
    if done < FEWEST_SNAPSHOTS:
        raise GreyswanError(
            f"{name} has {done} snapshots; training needs {FEWEST_SNAPSHOTS} or more"
        )
    still = [key for key, size in ranges.items() if not size]
    if len(still) > (len(ranges) - 1 if declared.is_flow else 0):
        raise GreyswanError(
            f"{still[0]} in {name} never changes, so there is nothing to learn; "
            "give data that varies"
        )
    follows = follows[:done] & (np.diff(places[:done], prepend=-2) == 1)
    return Examples(torch.from_numpy(snapshots[:done]), follows), largest


def _require_solenoidal(declared: Declaration, given: Fields, name: str) -> None:
    if "u" in given and declared.domain.divergence(given["u"][0], given["v"][0]) > SOLENOIDAL:
        raise GreyswanError(
            f"{name} is declared incompressible, but its u and v have divergence; "
            "convert it with --variables u,v to emulate them as they are"
        )
