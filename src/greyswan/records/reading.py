"""Opening whatever stands for a record: a store, a py2d folder or an xarray dataset."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import FIELDS, Fields
from greyswan.flow.grid import Grid
from greyswan.outputs import require_finished
from greyswan.records.declaration import Declaration
from greyswan.records.store import FORMAT_VERSION
from greyswan.records.streaming import block_for

Data = str | os.PathLike[str] | xr.Dataset


def name_of(data: Data) -> str:
    """What to call a record in messages and reports."""
    path = data.encoding.get("source") if isinstance(data, xr.Dataset) else data
    return "dataset" if path is None else Path(os.path.abspath(path)).name  # noqa: PTH100 (keeps links)


def open_record(data: Data) -> xr.Dataset:
    """Open a record without reading its fields.

    Args:
        data: A Zarr store, a run folder that py2d wrote, or a dataset. A dataset needs
            `vorticity`, or `u` and `v`, with dimensions named time, y, x and optionally member,
            and the attributes of a `Declaration`.
    """
    record, name = data if isinstance(data, xr.Dataset) else _open_path(Path(data)), name_of(data)
    if record.attrs.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise GreyswanError(
            f"{name} has format version {record.attrs['format_version']}, and this greyswan reads "
            f"version {FORMAT_VERSION}; upgrade greyswan"
        )
    if not record.attrs.get("complete", True):
        raise GreyswanError(
            f"{name} is unfinished; run the command that made it again to finish it"
        )
    if not field_names(record) and "vorticity_max" not in record:
        raise GreyswanError(f"{name} has no variable vorticity, nor u and v; rename its variables")
    for field in field_names(record):
        if set(record[field].dims) - {"member"} != {"time", "y", "x"}:
            raise GreyswanError(
                f"{field} in {name} has dimensions {record[field].dims}; name them time, y and x"
            )
    if not record.sizes.get("time"):
        raise GreyswanError(f"{name} has no snapshots; give a record with a time dimension")
    grid = declaration_of(record).grid
    for axis, expected in (("y", grid.y), ("x", grid.x)):
        if len(expected) < 4 or (
            axis in record.coords and not np.allclose(record[axis], expected, atol=1e-4)
        ):
            raise GreyswanError(
                f"{axis} in {name} must rise evenly from 0 over one period of 2π, in 4 points or "
                "more; give the whole periodic domain, in those units"
            )
    return record


def _open_path(path: Path) -> xr.Dataset:
    if not path.exists():
        raise GreyswanError(f"{path} does not exist; check the path")
    require_finished(path)
    if (path / "zarr.json").is_file():
        try:
            record = xr.open_dataset(
                path, engine="zarr", cache=False, consolidated=True, decode_times=False
            )
        except (KeyError, TypeError, ValueError) as error:
            raise GreyswanError(
                f"{path} is damaged or is no record ({error}); make it again"
            ) from None
    else:
        from greyswan.records import py2d

        if (folder := py2d.run_folder(path)) is None:
            raise GreyswanError(
                f"{path} is neither a Zarr record nor a py2d run folder; give one of those"
            )
        record = py2d.open_run(folder)
    record.encoding["source"] = str(path.absolute())
    return record


def declaration_of(record: xr.Dataset) -> Declaration:
    return Declaration.from_attributes(record.attrs, Grid(record.sizes["y"], record.sizes["x"]))


def field_names(record: xr.Dataset) -> tuple[str, ...]:
    """The fields that the record holds for every snapshot. u and v count only as a pair."""
    paired = "u" in record and "v" in record
    return tuple(name for name in FIELDS if name in record and (paired or name == "vorticity"))


def require_fields(record: xr.Dataset, purpose: str) -> None:
    if not field_names(record):
        raise GreyswanError(
            f"{name_of(record)} holds extremes only, and {purpose} needs its fields; "
            "make it again without --extremes-only"
        )


def times(record: xr.Dataset) -> np.ndarray:
    if "time" not in record.coords:
        return np.arange(1, record.sizes["time"] + 1) * declaration_of(record).spacing
    if record["time"].dtype.kind not in "fiu":
        raise GreyswanError(
            f"time in {name_of(record)} is not a number; give it in the units of spacing"
        )
    return record["time"].values.astype(float)


def follows(record: xr.Dataset) -> np.ndarray:
    """Whether each snapshot comes one spacing after the one before it."""
    gaps = np.diff(times(record), prepend=-np.inf)
    return np.isclose(gaps, declaration_of(record).spacing, rtol=0.01, atol=0)


def valid_lengths(record: xr.Dataset) -> np.ndarray:
    """How many snapshots of each member may be used: all of them, unless it was lost."""
    lengths = np.full(record.sizes.get("member", 1), record.sizes["time"])
    if "lost_at" in record and "vorticity_max" in record:
        for member in np.flatnonzero(record["lost_at"].values >= 0):
            peaks = record["vorticity_max"].isel(member=member, missing_dims="ignore")
            lengths[member] = int(peaks.count())
    return lengths


def read_fields(record: xr.Dataset, member: int, snapshots: slice | np.ndarray) -> Fields:
    """Each stored field as float32, (time, y, x)."""
    fields = {}
    for name in field_names(record):
        chosen = record[name].variable.isel(member=member, time=snapshots, missing_dims="ignore")
        try:
            values = chosen.load().transpose("time", "y", "x").values
        except ValueError as error:
            raise GreyswanError(
                f"{name} in {name_of(record)} is damaged ({error}); make it again"
            ) from None
        fields[name] = np.ascontiguousarray(values, np.float32)
        if not np.isfinite(fields[name]).all():
            raise GreyswanError(
                f"{name} in {name_of(record)} has missing or infinite values; "
                "remove those snapshots"
            )
    return fields


def blocks(record: xr.Dataset) -> Iterator[tuple[int, int, Fields]]:
    """Go through every usable snapshot: the member, the block's first snapshot, and its fields."""
    size = block_for(declaration_of(record).grid)
    for member, length in enumerate(valid_lengths(record)):
        for first in range(0, length, size):
            yield (
                member,
                first,
                read_fields(record, member, slice(first, min(first + size, length))),
            )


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
