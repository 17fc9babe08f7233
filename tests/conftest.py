"""Small records and models that many tests share. Tests must not change them."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import xarray as xr
from filelock import FileLock

import greyswan
from greyswan.flow.grid import Grid

if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already fill the cores.
    os.environ["OMP_NUM_THREADS"] = "1"

SMALL = {"grid": 16, "reynolds": 40, "beta": 0, "spin_up": 500}

PY2D_PARAMETERS = """Reynolds Number (Re): 40
Deterministic Forcing Wavenumber (fkx): 2
Deterministic Forcing Wavenumber (fky): 4
Linear Drag Coefficient (alpha): 0.1
Beta plan coefficient (beta): 5
SGS Model : NoSGS
Time Step (dt): 0.0005
Save data every t th timestep (tSAVE): 0.06
:
"""


@pytest.fixture(scope="session")
def reference_data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def small():
    """Options for a turbulent flow on a grid of 16."""
    return SMALL


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One folder for all of a run's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder.mkdir(exist_ok=True)
    return folder


def made_once(out, make):
    """A finished output is not made again, so a second worker only waits for the first."""
    with FileLock(out.with_suffix(".lock")):
        make(out)
    return out


@pytest.fixture(scope="session")
def training(shared):
    return made_once(shared / "training.zarr", partial(greyswan.simulate, **SMALL, snapshots=2000))


@pytest.fixture(scope="session")
def truth(shared):
    size = {"snapshots": 20_000, "members": 8, "seed": 1, "extremes_only": True}
    return made_once(shared / "truth.zarr", partial(greyswan.simulate, **SMALL, **size))


@pytest.fixture(scope="session")
def models(shared, training):
    fit = partial(greyswan.train, training, width=16)
    return {
        kind: made_once(shared / kind, partial(fit, kind=kind, steps=steps))
        for kind, steps in (("static", 1000), ("dynamic", 600))
    }


@pytest.fixture(scope="session")
def smooth_field():
    def make(grid, seed=0, size=5.0):
        spectrum = grid.to_modal(np.random.default_rng(seed).normal(size=grid.shape)) * np.exp(
            -grid.k2 / 30
        )
        field = grid.to_nodal(spectrum)
        return size * field / field.std()

    return make


@pytest.fixture(scope="session")
def as_dataset():
    def make(vorticity, dims=("time", "y", "x"), **attributes):
        declared = {"periodic": "x,y", "incompressible": 1, "spacing": 0.06, **attributes}
        return xr.Dataset({"vorticity": (dims, vorticity)}, attrs=declared)

    return make


@pytest.fixture
def py2d_run(tmp_path, training):
    """A folder laid out as py2d lays it out, and the fields in it as (time, y, x)."""
    folder, fields = tmp_path / "run", greyswan.open_record(training).vorticity[0, :120].values
    for name in ("data", "IC"):
        (folder / name).mkdir(parents=True)
    for number, field in enumerate(fields, start=1):
        scipy.io.savemat(
            folder / "data" / f"{number}.mat",
            {"Omega": field.T.astype(float), "time": number * 0.06},
        )
    scipy.io.savemat(folder / "IC" / "120.mat", {"Omega0_hat": Grid(16, 16).to_modal(fields[-1])})
    (folder / "parameters.txt").write_text(PY2D_PARAMETERS)
    return folder, fields


@pytest.fixture
def cli(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "greyswan", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run
