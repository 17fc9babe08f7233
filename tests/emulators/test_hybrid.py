import re
import tomllib

import numpy as np
import pytest
import torch
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.emulators.saved import Model

# None of these is a default, so none can have been built in.
FLOW = {"grid": 16, "reynolds": 50, "drag": 0.17, "beta": 3, "forcing": (2, 3), "spin_up": 500}


def findings(model):
    return tomllib.loads((model / "model.toml").read_text(encoding="utf-8"))["findings"]


def terms(model):
    found = re.findall(r"([+-][\d.e-]+) (\S+)", findings(model)["equation"])
    return {name: float(value) for value, name in found}


@pytest.fixture(scope="module")
def record(shared):
    return greyswan.simulate(shared / "other-flow.zarr", **FLOW, snapshots=300)


@pytest.fixture(scope="module")
def hybrid(shared, record):
    return greyswan.train(shared / "other-flow.zarr", shared / "hybrid", model="hybrid")


def test_it_finds_the_equation_and_nothing_else(hybrid):
    expected = {"u·ω_x": -1, "v·ω_y": -1, "ω": -0.17, "v": -3, "∇²ω": 1 / 50}
    assert terms(hybrid) == pytest.approx(expected | {"cos(2x)": 2, "cos(3y)": 3}, rel=0.01)
    assert not findings(hybrid)["hidden_modes"]


def test_it_prints_the_equation(hybrid, shared, cli):
    printed = cli("train", shared / "other-flow.zarr", hybrid, "--model", "hybrid")
    assert findings(hybrid)["equation"] in printed.stderr


def test_it_follows_the_flow_from_a_state_unlike_any_it_saw(hybrid, smooth_field, record, tmp_path):
    grid = Model.load(hybrid, torch.device("cpu")).declaration.grid
    np.save(tmp_path / "start.npy", smooth_field(grid, size=2 * float(record.vorticity.std())))
    run = {"initial": tmp_path / "start.npy", "spin_up": 0, "snapshots": 10, "members": 1}
    real = greyswan.simulate(tmp_path / "real", **FLOW | run).vorticity
    emulated = greyswan.sample(hybrid, tmp_path / "emulated", **run).vorticity
    assert (emulated - real).std() < 0.01 * real.std()


@pytest.mark.slow
def test_hidden_modes_close_a_coarsely_observed_flow(tmp_path):
    flow = {"grid": 32, "reynolds": 100, "observe": 16, "snapshots": 400, "spin_up": 500}
    model = greyswan.train(
        greyswan.simulate(tmp_path / "r", **flow), tmp_path / "m", model="hybrid"
    )
    assert findings(model)["hidden_modes"] and findings(model)["miss"] < 0.005
    assert terms(model)["∇²ω"] == pytest.approx(0.01, rel=0.05)
    emulated = greyswan.sample(model, tmp_path / "e", members=2, snapshots=100)
    assert emulated.vorticity.shape == (2, 100, 16, 16) and (emulated.lost_at < 0).all()


def test_diffusion_takes_over_what_no_equation_explains(record, tmp_path):
    data = record.isel(time=slice(47))  # Too short a run for hidden modes.
    data = xr.concat([data, record.isel(time=slice(100, 147))], "time", data_vars="minimal")
    noise = np.random.default_rng(0).normal(size=data.vorticity.shape).astype(np.float32)
    data = data.assign(vorticity=data.vorticity + 0.2 * float(data.vorticity.std()) * noise)
    model = greyswan.train(data, tmp_path / "m", model="hybrid", steps=20, width=8)
    assert findings(model)["departure_network"]
    emulated = greyswan.sample(model, tmp_path / "e", members=2, snapshots=100)
    assert float(emulated.vorticity.std()) == pytest.approx(float(data.vorticity.std()), rel=0.3)


def test_there_is_no_static_hybrid(record, tmp_path):
    with pytest.raises(GreyswanError, match="--kind dynamic"):
        greyswan.train(record, tmp_path / "m", model="hybrid", kind="static")
