"""HDF5: NetCDF 4, The Well's layout, MATLAB's version 7.3, and plain datasets."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from greyswan.records import lazy
from greyswan.records.formats import netcdf, unnamed
from greyswan.records.formats.arrays import matlab_shaped

_CACHE = 1 << 26  # Bytes of unpacked chunks, which may each span many reads.


def open_file(path: Path) -> xr.Dataset:
    file = h5py.File(path, "r", rdcc_nbytes=_CACHE)
    if "dimensions" in file and "t0_fields" in file:
        return _well(file)
    arrays = _arrays(file)
    if any(array.is_scale for array in arrays.values()):
        file.close()
        return netcdf.open_modern(path, _CACHE)
    variables = {}
    for name, array in arrays.items():
        labels = tuple(axis.label for axis in array.dims)
        variables[name] = _variable(array, labels if all(labels) else unnamed(array.shape))
    return xr.Dataset(variables)


def open_matlab(path: Path) -> xr.Dataset:
    """Axes come in MATLAB's own order, which is the reverse of the file's."""
    variables = {}
    for name, array in _arrays(h5py.File(path, "r", rdcc_nbytes=_CACHE)).items():
        if array.attrs.get("MATLAB_class") not in (b"char", b"logical") and "#" not in name:
            turned = matlab_shaped(_variable(array, unnamed(array.shape)).transpose())
            turned.dims = unnamed(turned.shape)
            variables[name] = turned
    return xr.Dataset(variables)


def _arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Every array of numbers, by its own name where that is enough, or else by its path."""
    paths: list[str] = []
    file.visit(paths.append)
    found = {
        path: item
        for path in paths
        if isinstance(item := file[path], h5py.Dataset) and item.dtype.kind in "fiu" and item.shape
    }
    names = [path.rpartition("/")[2] for path in found]
    return {
        name if names.count(name) == 1 and "#" not in path else path: item
        for name, (path, item) in zip(names, found.items(), strict=True)
    }


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _variable(array: h5py.Dataset, dims: tuple[str, ...]) -> xr.Variable:
    attributes = {"units": _text(array.attrs["units"])} if "units" in array.attrs else {}
    return lazy.variable(dims, array.shape, array.dtype, array.__getitem__, attributes)


def _well(file: h5py.File) -> xr.Dataset:
    """Scalars, and vectors by component. Fields that do not vary in time are left out."""
    axes = [_text(name) for name in file["dimensions"].attrs["spatial_dims"]]
    variables = {}
    for order in (0, 1):
        for name, array in file.get(f"t{order}_fields", {}).items():
            varies = [array.attrs.get(f"{axis}_varying", True) for axis in ("time", "dim")]
            if not all(map(np.all, varies)):
                continue
            dims = ("member", "time", *axes, *["component"] * order)
            values = _variable(array, dims[-array.ndim :])
            if not order:
                variables[name] = values
            for index, axis in enumerate(axes * order):
                usual = {"x": "u", "y": "v"}.get(axis) if name == "velocity" else None
                variables[usual or f"{name}_{axis}"] = values.isel(component=index)
    coordinates = {}
    for name in ("time", *axes):
        values = file["dimensions"][name][()]
        coordinates[name] = values.reshape(-1, values.shape[-1])[0]
    periodic = [
        _text(axis)
        for side in file.get("boundary_conditions", {}).values()
        if _text(side.attrs["bc_type"]).lower() == "periodic"
        for axis in np.atleast_1d(side.attrs["associated_dims"])
    ]
    return xr.Dataset(variables, coordinates, {"periodic": ",".join(dict.fromkeys(periodic))})
