"""Arrays that are read only when, and only where, they are used."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


def variable(
    dims: tuple[Any, ...],
    shape: tuple[int, ...],
    dtype: Any,
    read: Callable[[tuple[Any, ...]], np.ndarray],
    attributes: dict[str, Any] | None = None,
) -> xr.Variable:
    """`read` gets a rising slice or an integer for each axis, and returns that part."""
    array = indexing.LazilyIndexedArray(_Lazy(shape, dtype, read, indexing.IndexingSupport.BASIC))
    return xr.Variable(dims, array, attributes)


def snapshots(
    shape: tuple[int, ...],
    dtype: Any,
    read: Callable[[int, np.ndarray], np.ndarray],
    attributes: dict[str, Any] | None = None,
) -> xr.Variable:
    """Of (member, time, y, x). `read` gets a member and indices of time, and returns fields."""

    def part(key: tuple[Any, ...]) -> np.ndarray:
        members, times = map(_indices, key, shape[:2])
        fields = np.empty((members.size, times.size, *shape[2:]), dtype)
        for row, member in enumerate(members.ravel() if times.size else ()):
            fields[row] = read(int(member), times.ravel())
        whole = fields.reshape(*members.shape, *times.shape, *shape[2:])
        return whole[..., key[2], :][..., key[3]]

    array = _Lazy(shape, dtype, part, indexing.IndexingSupport.OUTER)
    return xr.Variable(("member", "time", "y", "x"), indexing.LazilyIndexedArray(array), attributes)


def _indices(key: Any, size: int) -> np.ndarray:
    return np.arange(*key.indices(size)) if isinstance(key, slice) else np.asarray(key) % size


class _Lazy(BackendArray):
    def __init__(
        self, shape: tuple[int, ...], dtype: Any, read: Callable[..., np.ndarray], support: Any
    ) -> None:
        self.shape, self.dtype, self._read, self._support = shape, np.dtype(dtype), read, support

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, self._support, self._read)
