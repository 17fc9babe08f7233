"""Opening whatever stands for a record, and reading its fields."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.clock import WHOLE_YEAR, Clock
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import Domain, closes
from greyswan.flow.diagnostics import FIELDS, Fields
from greyswan.flow.grid import Grid
from greyswan.records import formats
from greyswan.records.axes import Hints
from greyswan.records.store import FORMAT_VERSION
from greyswan.records.streaming import block_for
from greyswan.records.understanding import understand

Place = str | os.PathLike[str]
InMemory: TypeAlias = xr.Dataset | xr.DataArray | pd.Series | pd.DataFrame | np.ndarray
Data: TypeAlias = Place | InMemory
Names = str | Sequence[str] | None


def name_of(data: Data | Sequence[Place]) -> str:
    """What to call a record in messages and reports."""
    path: Any = data
    if isinstance(data, InMemory):
        path = data.encoding.get("source") if isinstance(data, xr.Dataset) else None
    elif isinstance(data, list | tuple):
        path = data[0] if len(data) == 1 else Path(data[0]).absolute().parent
    return "dataset" if path is None else Path(os.path.abspath(path)).name  # noqa: PTH100 (keeps links)


def open_record(
    data: Data | Sequence[Place],
    *,
    variables: Names = None,
    dims: Names = None,
    select: Mapping[str, Any] | Names = None,
    period: str | tuple[float, float] | None = None,
    periodic: Names = None,
    spacing: float | None = None,
    symmetries: Names = None,
) -> xr.Dataset:
    """Open data as a record, without reading its fields. Lists may be given as "a,b".

    Args:
        data: A file, a store, a folder, a pattern with * or a list of files; or an xarray, pandas
            or NumPy object.
        variables: Those to keep; or names for those of a bare array.
        dims: A name for each axis, in order: `time`, `y`, `x`, `member`, or any other for one
            whose entries are separate variables. Needed where the data does not name them.
        select: One entry of such an axis, as in "level=850".
        period: The first and last year to keep, or time if there are no dates.
        periodic: The axes that wrap round, or "none". A whole circle of longitude does.
        spacing: Time between snapshots that have no dates.
        symmetries: Shifts that leave the climate alone: "x" for any, "y=4" for quarters. A flow may
            also have "mirror" or "mirror=Y:X", for y → −y and then a shift by those fractions.
    """
    hints = Hints.of(variables, dims, select, period, periodic, spacing, symmetries)
    name = name_of(data)
    if isinstance(data, InMemory):
        pieces = [_as_dataset(data)]
    else:
        paths: Any = data if isinstance(data, list | tuple) else [data]
        pieces = [piece for path in paths for piece in formats.open_pieces(Path(path))]
    for piece in pieces:
        _require_whole(piece, name)
    if len(pieces) == 1 and hints == Hints() and _is_record(pieces[0]):
        if not pieces[0].sizes["time"]:
            raise GreyswanError(f"{name} has no snapshots; give a record with some")
        record = pieces[0]
        declaration_of(record)
    else:
        record = understand(pieces, name, hints)
    if not isinstance(data, InMemory):
        record.encoding["source"] = str(Path(paths[0]).absolute())
    elif "source" in pieces[0].encoding:
        record.encoding["source"] = pieces[0].encoding["source"]
    return record


def _as_dataset(data: InMemory) -> xr.Dataset:
    if isinstance(data, np.ndarray):
        return xr.Dataset({"value": (formats.unnamed(data.shape), data)})
    if isinstance(data, pd.Series | pd.DataFrame):
        table = data.to_frame(data.name or "value") if isinstance(data, pd.Series) else data
        table = table.tz_convert(None) if getattr(table.index, "tz", None) else table
        return table.rename(columns=str).rename_axis("time").to_xarray()
    return data.to_dataset(name=data.name or "value") if isinstance(data, xr.DataArray) else data


def _require_whole(piece: xr.Dataset, name: str) -> None:
    if "incompressible" not in piece.attrs:  # Other programs have such attributes too.
        return
    if piece.attrs.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise GreyswanError(
            f"{name} has format version {piece.attrs['format_version']}, and this greyswan reads "
            f"version {FORMAT_VERSION}; upgrade greyswan"
        )
    if not piece.attrs.get("complete", True):
        raise GreyswanError(
            f"{name} is unfinished; run the command that made it again to finish it"
        )


def _is_record(data: xr.Dataset) -> bool:
    """Whether it is laid out and declared as greyswan's own records are."""
    if not {"time", "y", "x"} <= set(data.dims) or "incompressible" not in data.attrs:
        return False
    names, (first, *others) = field_names(data), variable_names(data)
    if not (names or f"{first}_max" in data) or data["time"].dtype.kind not in "fiu":
        return False
    if any(set(data[name].dims) - {"member"} != {"time", "y", "x"} for name in names):
        return False
    if not data.attrs["incompressible"]:
        rising = all((np.diff(data[axis]) > 0).all() for axis in ("time", "y", "x"))
        return rising and names in ((), (first, *others))
    grid = Grid(data.sizes["y"], data.sizes["x"])
    return min(grid.shape) >= 4 and all(
        axis not in data.coords or np.allclose(data[axis], getattr(grid, axis), atol=1e-4)
        for axis in "yx"
    )


def declaration_of(record: xr.Dataset) -> Declaration:
    fields = None
    if not record.attrs["incompressible"]:
        names, axes = variable_names(record), [record.variables.get(a, record[a]) for a in "yx"]
        y, x = (tuple(axis.values.astype(float).tolist()) for axis in axes)
        holders = (record.variables[n if n in record else f"{n}_max"] for n in names)
        units = tuple(str(axis.attrs.get("units", "1")) for axis in axes)
        said = [axis in record.attrs["periodic"] for axis in "yx"]
        fields = Domain(
            variables=names,
            units=tuple(str(values.attrs.get("units", "")) for values in holders),
            y=y,
            x=x,
            axis_units=units,
            periodic=(said[0], said[1] and closes(np.array(x), units[1])),
        )
    grid, clock = Grid(record.sizes["y"], record.sizes["x"]), Clock.of(record["time"].attrs)
    return Declaration.from_attributes(record.attrs, grid, fields, clock)


def variable_names(record: xr.Dataset) -> tuple[str, ...]:
    """The variables whose extremes the record has, or would have once summarised."""
    is_flow = record.attrs["incompressible"]
    return FIELDS if is_flow else tuple(str(record.attrs.get("variables", "")).split(","))


def field_names(record: xr.Dataset) -> tuple[str, ...]:
    """The fields that the record holds for every snapshot. A flow's u and v count as a pair."""
    held = tuple(name for name in variable_names(record) if name in record)
    is_half = record.attrs["incompressible"] and not {"u", "v"} <= set(held)
    return tuple(name for name in held if name == "vorticity") if is_half else held


def require_fields(record: xr.Dataset, purpose: str) -> None:
    if not field_names(record):
        raise GreyswanError(
            f"{name_of(record)} holds extremes only, and {purpose} needs its fields; "
            "make it again without --extremes-only"
        )


def times(record: xr.Dataset) -> np.ndarray:
    if "time" not in record.coords:
        return np.arange(1, record.sizes["time"] + 1) * declaration_of(record).spacing
    return record["time"].values.astype(float)


def follows(record: xr.Dataset) -> np.ndarray:
    """Whether each snapshot comes one spacing after the one before it."""
    return declaration_of(record).follows(times(record))


def cycle(record: xr.Dataset) -> float:
    """Snapshots in a year, without the seasons that are never recorded; 1 if there are none."""
    declared, own = declaration_of(record), times(record)
    if declared.cycle == 1 or np.ptp(own) < 1.5 * declared.clock.year:
        return declared.cycle
    share = declared.clock.share_of_year(own)
    return declared.cycle if share > WHOLE_YEAR else max(1.0, round(share * declared.cycle, 2))


def valid_lengths(record: xr.Dataset) -> np.ndarray:
    """How many snapshots of each member may be used: all of them, unless it was lost."""
    lengths = np.full(record.sizes.get("member", 1), record.sizes["time"])
    if "lost_at" in record and (series := f"{variable_names(record)[0]}_max") in record:
        for member in np.flatnonzero(record["lost_at"].values >= 0):
            peaks = record[series].isel(member=member, missing_dims="ignore").values
            lengths[member] = np.flatnonzero(np.isfinite(peaks)).max(initial=-1) + 1
    return lengths


def read_fields(
    record: xr.Dataset, member: int, snapshots: slice | np.ndarray, masks: Fields | None = None
) -> Fields:
    """Each stored field as float32, (time, y, x). Unless it is a flow's, it may hold NaN.

    Args:
        masks: The cells that must be NaN in every snapshot that is not wholly so.
    """
    fields = {}
    for name in field_names(record):
        chosen = record[name].variable.isel(member=member, time=snapshots, missing_dims="ignore")
        try:
            values = chosen.load().transpose("time", "y", "x").values
        except (RuntimeError, ValueError) as error:
            raise GreyswanError(
                f"{name} in {name_of(record)} is damaged ({error}); make it again"
            ) from None
        with np.errstate(over="ignore"):
            fields[name] = np.ascontiguousarray(values, np.float32)
        missing = ~np.isfinite(fields[name])
        if missing.any() and (record.attrs["incompressible"] or np.isinf(fields[name]).any()):
            raise GreyswanError(
                f"{name} in {name_of(record)} has missing or infinite values; "
                "remove those snapshots"
            )
        if masks and (moved := (missing != masks[name]).any((1, 2)) & ~missing.all((1, 2))).any():
            when = declaration_of(record).clock.label(times(record)[snapshots][moved.argmax()])
            raise GreyswanError(
                f"the missing cells of {name} in {name_of(record)} change at {when}, which would "
                "bias its extremes; fill them, or mask them at all times"
            )
    return fields


def masks_of(record: xr.Dataset) -> Fields:
    """Where each field is missing in its first snapshot that is not wholly so. A flow has none."""
    masks: Fields = {}
    if record.attrs["incompressible"]:
        return masks
    for _, _, fields in _blocks(record, None):
        for name, values in fields.items():
            present = np.flatnonzero(~np.isnan(values).all((1, 2)))
            if name not in masks and len(present):
                masks[name] = np.isnan(values[present[0]])
        if len(masks) == len(fields):
            return masks
    name = next(name for name in field_names(record) if name not in masks)
    raise GreyswanError(f"all of {name} in {name_of(record)} is missing; give data that has values")


def blocks(record: xr.Dataset) -> Iterator[tuple[int, int, Fields]]:
    """Go through every usable snapshot: the member, the block's first snapshot, and its fields."""
    return _blocks(record, masks_of(record))


def _blocks(record: xr.Dataset, masks: Fields | None) -> Iterator[tuple[int, int, Fields]]:
    size = block_for(declaration_of(record).grid)
    for member, length in enumerate(valid_lengths(record)):
        for first in range(0, length, size):
            stretch = slice(first, min(first + size, length))
            yield member, first, read_fields(record, member, stretch, masks)


def fingerprint(record: xr.Dataset) -> str:
    """A digest of the fields and what is declared of them, the same wherever they are stored."""
    digest = hashlib.sha256(repr(declaration_of(record)).encode() + times(record).tobytes())
    for _, _, fields in blocks(record):
        for values in fields.values():
            digest.update(values.data)
    return digest.hexdigest()[:16]


def read_field(given: str | os.PathLike[str] | np.ndarray | xr.DataArray) -> np.ndarray:
    """One vorticity field, (y, x), from an array or a .npy file."""
    if isinstance(given, xr.DataArray):
        if set(given.dims) != {"y", "x"}:
            raise GreyswanError(
                f"the initial field has dimensions {given.dims}; give it y and x alone"
            )
        field = given.transpose("y", "x").values
    elif isinstance(given, np.ndarray):
        field = given
    else:
        try:
            field = np.lib.format.open_memmap(given, mode="r")
        except (OSError, ValueError) as error:
            raise GreyswanError(
                f"cannot read {given} ({error}); give a .npy file of numbers"
            ) from None
    if field.ndim != 2:
        raise GreyswanError(f"the initial field has shape {field.shape}; give one field, (y, x)")
    if field.dtype.kind not in "fiu" or not np.isfinite(field).all():
        raise GreyswanError(
            "the initial field is not all finite real numbers; give vorticity at every point"
        )
    return np.array(field, float)
