"""A reader for each outside format. Each gives lazy datasets, on the file's own axes."""

import glob
import re
import zipfile
from importlib import import_module
from pathlib import Path

import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.outputs import require_finished

UNNAMED = "unnamed axis"
_MARKS = {
    b"CDF": "netcdf.open_classic",
    b"\x89HDF": "hdf5.open_file",
    b"MATLAB 7.3": "hdf5.open_matlab",
    b"MATLAB 5": "arrays.open_matlab",
    b"\x93NUMPY": "arrays.open_npy",
    b"PK": "arrays.open_npz",
}
_DAMAGE = EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile
_TABLES = ".csv", ".tsv", ".txt", ".dat"
_GRIDS = ".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".npy", ".npz", ".mat"
_KNOWN = "NetCDF, Zarr, HDF5, .npy, .npz, MATLAB, CSV or a py2d run folder"


def unnamed(shape: tuple[int, ...]) -> tuple[str, ...]:
    """Dimensions for an array whose axes have no names."""
    return tuple(f"{UNNAMED} {place} of {size}" for place, size in enumerate(shape))


def open_pieces(path: Path) -> list[xr.Dataset]:
    """What a file, a store, a folder or a pattern with * holds: one dataset for each file."""
    if not path.exists():
        files = [Path(match) for match in glob.glob(str(path))]  # noqa: PTH207 (may be absolute)
        if not files:
            raise GreyswanError(f"{path} does not exist; check the path")
    elif path.is_dir() and not _is_zarr(path):
        from greyswan.records.formats import py2d

        require_finished(path)
        if (folder := py2d.run_folder(path)) is not None:
            return [py2d.open_run(folder)]
        files = [file for file in path.glob("[!.]*") if file.suffix.lower() in _GRIDS]
        if not files:
            raise GreyswanError(f"{path} holds no data that greyswan reads; give {_KNOWN}")
    else:
        files = [path]
    return [_open(file) for file in sorted(files, key=_in_numerical_order)]


def _is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ("zarr.json", ".zgroup", ".zarray"))


def _in_numerical_order(file: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(file))]


def _open(path: Path) -> xr.Dataset:
    reader: str | None = "stores.open_store"
    if path.is_dir():
        require_finished(path)
    else:
        with path.open("rb") as file:
            start = file.read(16)
        reader = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
        reader = "tables.open_table" if path.suffix.lower() in _TABLES else reader
    if reader is None or path.suffix.lower() in (".xlsx", ".ods", ".pt"):
        raise GreyswanError(f"{path} is in no format that greyswan reads; give {_KNOWN}")
    module, function = reader.split(".")
    try:
        piece = getattr(import_module(f"{__name__}.{module}"), function)(path)
    except _DAMAGE as error:
        raise GreyswanError(
            f"{path} is truncated or damaged ({error}); copy or make it again"
        ) from None
    piece.encoding["source"] = str(path.absolute())
    return piece
