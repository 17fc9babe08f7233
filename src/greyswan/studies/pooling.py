"""Snapshots of many records as one, each marked with the generation that made it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from greyswan.emulators.examples import HELD_OUT
from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import Fields, complete
from greyswan.outputs import DeadEndError
from greyswan.records import reading


def along_time(
    fields: Fields, follows: np.ndarray, generation: np.ndarray, attributes: Mapping[str, Any]
) -> xr.Dataset:
    """A record of one member, with a gap in time before each snapshot that does not follow."""
    time = np.cumsum(np.where(follows, 1, 2)) * attributes["spacing"]
    return xr.Dataset(
        {name: (("time", "y", "x"), values) for name, values in fields.items()},
        coords={"time": time, "generation": ("time", generation)},
        attrs=dict(attributes),
    )


def flatten(record: xr.Dataset, generation: int) -> xr.Dataset:
    """A record's usable snapshots in memory, with its members end to end."""
    blocks, steps = list(reading.blocks(record)), reading.follows(record)
    fields = {
        name: np.concatenate([given[name] for _, _, given in blocks])
        for name in reading.field_names(record)
    }
    follows = np.concatenate([steps[:length] for length in reading.valid_lengths(record)])
    return along_time(fields, follows, np.full(len(follows), generation), record.attrs)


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
    vorticity = [
        complete(given)[0]["vorticity"] for piece in pieces for _, _, given in reading.blocks(piece)
    ]
    return along_time(
        {"vorticity": np.concatenate(vorticity)},
        np.concatenate([reading.follows(piece) for piece in pieces]),
        np.concatenate([piece["generation"].values for piece in pieces]),
        real.attrs,
    )
