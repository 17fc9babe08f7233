import logging

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage, signal

import greyswan
from greyswan import GreyswanError
from greyswan.flow.grid import Grid
from greyswan.outputs import read_toml
from greyswan.records import reading

QUICK = {"steps": 3, "width": 4}


def weather(days=3650, shape=(3, 5), seed=0):
    """Warm summers with little spread, rain on the warmer days, and one cell of sea."""
    noise = np.random.default_rng(seed).normal(size=(days, *shape))
    red = signal.lfilter([1], [1, -0.7], ndimage.gaussian_filter(noise, (0, 1, 1)), axis=0)
    red /= red.std(0)
    summer = -np.cos(2 * np.pi * np.arange(days) / 365)[:, None, None]
    fields = {"tas": 280 + 10 * summer + (3 - summer) * red, "pr": 1e-5 * (red - 0.5).clip(0) ** 2}
    time = ("time", np.arange(days), {"units": "days since 2001-01-01", "calendar": "noleap"})
    data = xr.Dataset({n: (("time", "y", "x"), f) for n, f in fields.items()}, {"time": time})
    return data.where(data.x + data.y > 0) if min(shape) > 1 else data


def emulate(data, folder, kind="static", snapshots=365, members=8, **options):
    model = greyswan.train(data, folder / "model", kind=kind, **QUICK | options)
    return greyswan.sample(model, folder / "a.zarr", snapshots=snapshots, members=members, steps=2)


@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_seasons_masks_dry_days_and_memory_come_back(tmp_path, kind):
    real = weather()
    made = emulate(real, tmp_path, kind, members=24).load()
    assert (made.tas.isnull() == real.tas[0].isnull()).all() and made.pr.min() == 0
    assert float((made.pr > 0).sum() / made.pr.count()) == pytest.approx(0.31, abs=0.04)
    assert made.pr.mean() == pytest.approx(float(real.pr.mean()), rel=0.2)
    for days, mean, deviation in ((slice(0, 30), 270.4, 4), (slice(168, 198), 289.9, 2)):
        season = made.tas.isel(time=days)
        assert season.mean() == pytest.approx(mean, abs=0.9)
        assert season.std() == pytest.approx(deviation, rel=0.17)
    anomalies = (made.tas - made.tas.mean(("member", "y", "x")))[:, :, 2, 2].values
    memory = (anomalies[:, 1:] * anomalies[:, :-1]).mean() / anomalies.var()
    assert memory == pytest.approx(0.7 * (kind == "dynamic"), abs=0.1)
    assert str(xr.open_zarr(tmp_path / "a.zarr").time.values[59]).startswith("2001-03-01")


def test_samples_do_not_depend_on_units(tmp_path):
    real = weather(400).drop_vars("time").assign(tas=lambda d: d.tas - 280, pr=lambda d: 1e5 * d.pr)
    plain, scaled = emulate(real, tmp_path / "a"), emulate(1000 * real + 280, tmp_path / "b")
    for name in real:
        difference = (scaled[name] - 280) / 1000 - plain[name]
        assert abs(difference).mean() < 0.01 * plain[name].std()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (19, 6)])
def test_any_grid_keeps_its_variance(tmp_path, shape):
    real = weather(730, shape)[["tas"]]
    made = emulate(real, tmp_path, members=2)
    assert made.tas.shape[2:] == shape and made.tas.std() == pytest.approx(
        float(real.tas[:657].std()), rel=0.06
    )


def test_the_network_learns_what_no_gaussian_can(tmp_path):
    generator = np.random.default_rng(0)
    series = generator.choice([-1.0, 1], 4000) + 0.15 * generator.normal(size=4000)
    model = greyswan.train(series, tmp_path / "model", steps=150, width=8)
    made = greyswan.sample(model, tmp_path / "a", members=1, snapshots=4000).value.values
    assert np.mean(abs(made) < 0.4) < 0.04 and abs(made).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("leak", [0, 0.3])
def test_velocities_keep_the_divergence_that_they_have(tmp_path, smooth_field, leak):
    grid = Grid(10, 12)
    u, v = grid.velocity(np.array([smooth_field(grid, seed) for seed in range(200)]))
    velocities = {"u": 5 + 3 * u + leak * np.roll(u, 1, -1), "v": v}  # On a domain of 6π by 2π.
    real = xr.Dataset(
        {name: (("time", "y", "x"), values) for name, values in velocities.items()},
        {"y": grid.y, "x": 3 * grid.x},
    )
    record = greyswan.open_record(real, periodic="x,y", symmetries="x,y=2")
    made = emulate(record, tmp_path, snapshots=200, members=1)
    divergence = reading.declaration_of(made).domain.divergence(made.u.values, made.v.values)
    assert (divergence < 1e-4) == (not leak) and made.u.mean() == pytest.approx(5, abs=0.1)


def test_a_rollout_carries_on_from_a_record_in_its_season(tmp_path):
    real = weather(1280)
    model = greyswan.train(real, tmp_path / "model", kind="dynamic", **QUICK)
    real.tas[-1] += 12
    made = greyswan.sample(model, tmp_path / "a.nc", initial=real, spin_up=0, snapshots=2, steps=2)
    assert made.time[0] == 1280 and made.tas[:, 0].mean() > 293


def test_a_trend_and_missing_seasons_are_told(tmp_path, caplog):
    real = weather()[["tas"]]
    summers = (real + real.time / 500).isel(time=abs(real.time % 365 - 182) < 45)
    with caplog.at_level(logging.WARNING):
        model = greyswan.train(summers, tmp_path / "model", **QUICK)
    assert "clear trend" in caplog.text and "misses part of the year" in caplog.text
    assert not read_toml(model / "model.toml")["findings"]["seasons"]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda d: d.isel(time=slice(20)), {}, "20 snapshots"),
        (lambda d: d.assign(pr=0 * d.pr), {}, "pr .* never changes"),
        (lambda d: d, {"model": "hybrid"}, "--model compact"),
    ],
)
def test_what_cannot_be_learned_is_refused(tmp_path, change, options, cause):
    with pytest.raises(GreyswanError, match=cause):
        greyswan.train(change(weather(100)), tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def test_a_linear_rollout_of_smooth_drifting_fields_keeps_their_variance(tmp_path):
    kicks = np.random.default_rng(0).normal(size=(3000, 12, 16))
    fields = ndimage.gaussian_filter(kicks, (0, 2, 2), mode="wrap")
    for day in range(1, len(fields)):
        fields[day] += 0.8 * np.roll(fields[day - 1], 1, axis=-1)
    real = xr.DataArray(fields[:, :9, :11], dims=("time", "y", "x"))
    made = emulate(real.where(real.x + real.y > 3), tmp_path, "dynamic", snapshots=100)
    assert made.value.std() == pytest.approx(float(real.std()), rel=0.1)
