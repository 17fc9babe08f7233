"""NetCDF 3 and 4, in and out."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.records import lazy

_AS_STORED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
_BLOCK = 1 << 20  # Values written at once.


def open_modern(path: Path, cache: int) -> xr.Dataset:
    driver = {"rdcc_nbytes": cache}
    return xr.open_dataset(
        path, engine="h5netcdf", phony_dims="access", driver_kwds=driver, **_AS_STORED
    )


def open_classic(path: Path) -> xr.Dataset:
    """The file is mapped into memory, anew for each read, so that pages do not pile up."""
    with path.open("rb") as file:
        if file.read(4) == b"CDF\x05":
            raise GreyswanError(f"{path} is CDF-5, which is not read; convert it by nccopy -k nc4")
    opened = partial(
        xr.open_dataset, path, engine="scipy", create_default_indexes=False, **_AS_STORED
    )

    def read(name: Any, key: tuple[Any, ...]) -> np.ndarray:
        with opened() as mapped:
            return np.array(mapped.variables[name][key])

    with opened() as mapped:
        variables = {
            name: lazy.variable(v.dims, v.shape, v.dtype, partial(read, name), v.attrs)
            for name, v in mapped.data_vars.items()
            if v.ndim
        }
        return xr.Dataset(
            variables, {n: c.variable.load() for n, c in mapped.coords.items()}, mapped.attrs
        )


class _Patient(io.FileIO):
    """Holds back a failed write until `complain` or the end. Told of it, HDF5 would crash."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        with self._holding_back():
            while left:
                left = left[super().write(left) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._holding_back():
            super().truncate(size)
        return size or 0

    def complain(self) -> None:
        if self.failure:
            raise OSError(self.failure.errno, self.failure.strerror, str(self.name))

    def __exit__(self, *details: Any) -> None:
        self.close()
        self.complain()

    @contextmanager
    def _holding_back(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error


def write(record: xr.Dataset, path: Path, attributes: dict[str, Any]) -> None:
    """Copy a record into a NetCDF 4 file, a block at a time. Nothing is packed."""
    with _Patient(path, "w+") as raw, h5netcdf.File(raw, "w") as file:
        file.dimensions = dict(record.sizes)
        file.attrs.update({**record.attrs, **attributes})
        for name, values in record.variables.items():
            is_text = values.dtype.kind in "OTU"
            stored = file.create_variable(
                name,
                values.dims,
                h5py.string_dtype() if is_text else values.dtype,
                fillvalue=np.nan if values.dtype.kind == "f" else None,
            )
            stored.attrs.update(values.attrs)
            if values.ndim == 1:
                stored[:] = values.values.astype(object) if is_text else values.values
                continue
            step = max(1, _BLOCK // int(np.prod(values.shape[2:])))
            for member in range(values.shape[0]):
                for first in range(0, values.shape[1], step):
                    part = member, slice(first, min(first + step, values.shape[1]))
                    stored[part] = values[part].values
                    raw.complain()


def attribute(path: Path, name: str) -> Any:
    """One global attribute of a file, or None if it is no NetCDF 4 file or has none."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return None
    with h5py.File(path, "r") as file:
        return file.attrs.get(name)
