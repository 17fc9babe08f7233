"""Zarr 2 and 3."""

from pathlib import Path
from typing import Any

import xarray as xr
import zarr

from greyswan.records import lazy
from greyswan.records.formats import unnamed
from greyswan.records.store import require_intact


def open_store(path: Path) -> xr.Dataset:
    require_intact(path)
    root: Any = zarr.open(path, mode="r")
    arrays = dict(root.arrays()) if isinstance(root, zarr.Group) else {path.stem: root}
    if not isinstance(root, zarr.Group) or not all(map(_dimensions, arrays.values())):
        return xr.Dataset({name: _variable(array) for name, array in arrays.items()})
    is_consolidated = root.metadata.consolidated_metadata is not None
    raw = xr.open_dataset(
        path, engine="zarr", cache=False, consolidated=is_consolidated, decode_cf=False
    )
    for values in raw.variables.values():
        if values.attrs.get("_FillValue") == 0:  # Zarr 2's default, which marks nothing missing.
            del values.attrs["_FillValue"]
    return xr.decode_cf(raw, decode_times=False, decode_timedelta=False)


def _dimensions(array: Any) -> Any:
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return names or not array.ndim


def _variable(array: Any) -> xr.Variable:
    dims = tuple(_dimensions(array) or unnamed(array.shape)) if array.ndim else ()
    return lazy.variable(dims, array.shape, array.dtype, array.__getitem__, dict(array.attrs))
