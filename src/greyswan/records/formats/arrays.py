"""NumPy's .npy and .npz, and MATLAB's version 5. Their axes have no names."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.records import lazy
from greyswan.records.formats import unnamed

ONLY_ARRAY = "value"


def open_npy(path: Path) -> xr.Dataset:
    return xr.Dataset({ONLY_ARRAY: _mapped(path)})


def open_npz(path: Path) -> xr.Dataset:
    """Its arrays are unpacked into temporary files, since an archive cannot be read in part."""
    folder = tempfile.TemporaryDirectory()
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        files = {name[:-4]: Path(archive.extract(name, folder.name)) for name in names}
    return xr.Dataset(
        {name: _mapped(file, folder) for name, file in files.items() if not _is_pickled(file)}
    )


def open_matlab(path: Path) -> xr.Dataset:
    try:
        found = scipy.io.loadmat(path)
    except Exception as error:  # scipy raises whatever its parser happens to meet.
        raise ValueError(error) from None
    arrays = {name: matlab_shaped(v) for name, v in found.items() if isinstance(v, np.ndarray)}
    return xr.Dataset({name: (unnamed(array.shape), array) for name, array in arrays.items()})


def matlab_shaped(array: Any) -> Any:
    """MATLAB has no vectors, only matrices of one row or column."""
    return array.squeeze() if array.ndim == 2 else array


def _is_pickled(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"'|O'" in opened.read(128)


def _mapped(file: Path, owner: object = None) -> xr.Variable:
    """Mapped anew for each read, so that pages do not pile up. It keeps `owner` alive."""
    if _is_pickled(file):
        raise GreyswanError(f"{file} holds Python objects, which are never loaded; save numbers")

    def read(key: tuple[Any, ...], owner: object = owner) -> np.ndarray:
        return np.array(np.lib.format.open_memmap(file, mode="r")[key])

    array = np.lib.format.open_memmap(file, mode="r")
    return lazy.variable(unnamed(array.shape), array.shape, array.dtype, read)
