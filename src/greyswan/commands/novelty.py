"""Whether emulations' samples are copies of training snapshots."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from greyswan.flow.diagnostics import Fields, complete
from greyswan.records import reading
from greyswan.stats.novelty import NearestField, NearestSnapshot
from greyswan.stats.portrait import Portrait

_SAMPLES, _OWN_SAMPLES = 256, 16
_FEWEST_VALUES = 16  # In a snapshot. With fewer, any record holds a near twin of every state.


def novelty(
    emulations: Sequence[Portrait], truth: Portrait | None, known: Portrait, record: xr.Dataset
) -> list[dict[str, Any] | None]:
    """Each emulation's distances to the nearest snapshot of `record`, in its deviations."""
    values = len(known.domain.variables) * known.grid.ny * known.grid.nx
    if not reading.field_names(record) or values < _FEWEST_VALUES:
        return [None] * len(emulations)
    search: Any = (
        partial(NearestSnapshot, known.grid, known.symmetries) if known.is_flow else NearestField
    )

    def states(given: Fields) -> np.ndarray:
        fields = {name: values.reshape(-1, *known.grid.shape) for name, values in given.items()}
        if known.is_flow:
            vorticity = (
                fields["vorticity"] if "vorticity" in fields else complete(fields)[0]["vorticity"]
            )
            return vorticity / known.sigma["vorticity"]
        scales = np.array([sigma or 1 for sigma in known.sigma.values()])[:, None, None]
        stacked = np.stack([fields[name] for name in known.sigma], axis=1)
        return np.nan_to_num((stacked - known.moments[0]) / scales)

    searches = []
    for portrait in (*emulations, truth):
        samples = states(portrait.examples) if portrait and portrait.survives else None
        searches.append(
            None if samples is None else search(samples[:: math.ceil(len(samples) / _SAMPLES)])
        )
    # The record's own end, against all but its last fifth, shows how near new states of its
    # climate come. The truth's cannot if the record is not typical of it.
    own, seen = search(states(_last_tenth(record))), 0
    for _, _, given in reading.blocks(record):
        block = states(given)
        for one in filter(None, searches):
            one.add(block)
        own.add(block[: max(0, int(0.8 * known.snapshots) - seen)])
        seen += len(block)

    def spread(one: Any) -> dict[str, float]:
        return {"median": float(np.median(one.distances)), "nearest": float(one.distances.min())}

    beside = {"truth": searches[-1] and spread(searches[-1]), "own_end": spread(own)}
    return [
        one and {"samples": len(one.distances), **spread(one), **beside} for one in searches[:-1]
    ]


def _last_tenth(record: xr.Dataset) -> Fields:
    """Fields at even intervals through the end of a record, with its members end to end."""
    ends, found = np.cumsum([0, *reading.valid_lengths(record)]), []
    for place in np.unique(np.linspace(0.9 * ends[-1], ends[-1] - 1, _OWN_SAMPLES).astype(int)):
        member = int(np.searchsorted(ends, place, side="right")) - 1
        first = int(place - ends[member])
        found.append(reading.read_fields(record, member, slice(first, first + 1)))
    return {name: np.concatenate([given[name] for given in found]) for name in found[0]}
