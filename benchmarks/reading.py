"""Time and memory of `evaluate` on users' files of the usual size, and of ten times that."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from measuring import greyswan, run


def save(path, count):
    fields = np.random.default_rng(0).random((count, 64, 64), np.float32)
    data = xr.Dataset({"tas": (("time", "lat", "lon"), fields)})
    if path.suffix == ".zarr":
        data.to_zarr(path, consolidated=False, encoding={"tas": {"chunks": (100, 64, 64)}})
    else:
        data.to_netcdf(path, engine="scipy" if path.stem == "3" else "h5netcdf")


def main():
    print("| Format | 2,500 snapshots | 25,000 |\n|---|---|---|")
    for name, file in {
        "NetCDF 3": "3.nc",
        "NetCDF 4": "4.nc",
        "Zarr 3, compressed": "a.zarr",
    }.items():
        cells = []
        for count in (2500, 25_000):
            with tempfile.TemporaryDirectory() as folder:
                run(sys.executable, __file__, Path(folder) / file, count)  # Apart, for its memory.
                seconds, megabytes, _ = greyswan("evaluate", Path(folder) / file)
            cells.append(f"{seconds:.1f} s, {megabytes:.0f} MB")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    save(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else main()
