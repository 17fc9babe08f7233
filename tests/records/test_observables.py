import numpy as np
import pytest
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.records import replaying
from greyswan.records.copying import observables_in


def observe(record, wanted):
    (series,) = replaying.observe(record, observables_in(record, wanted)).values()
    return series


@pytest.fixture(scope="module")
def globe():
    fields = np.random.default_rng(0).normal(size=(30, 3, 8)).astype("f4")
    coordinates = {
        "time": np.delete(np.arange(31), 10),
        "lat": [0, 30, 60],
        "lon": range(0, 360, 45),
    }
    fields[:, 0, 0] = np.nan
    return xr.DataArray(fields, coordinates, name="tas")


def test_points_and_boxes_go_by_coordinates_and_round_the_globe(globe):
    record = greyswan.open_record(globe)
    np.testing.assert_allclose(observe(record, "TAS:point=35,-50")[0], globe[:, 1, 7], rtol=1e-6)
    box = globe.sel(lat=[30, 60], lon=[315, 0, 45])
    expected = box.weighted(np.cos(np.radians(box.lat))).mean(("lat", "lon"))
    for wanted in ("tas:box=30,60,-45,45", "tas:box=60,20,300,50"):
        np.testing.assert_allclose(observe(record, wanted)[0], expected, atol=1e-6)


def test_a_running_mean_never_spans_a_gap(globe):
    expected = globe.max(("lat", "lon")).reindex(time=range(31)).rolling(time=4).mean()
    found = observe(greyswan.open_record(globe), "tas:max:window=4")[0]
    np.testing.assert_allclose(found, expected.sel(time=globe.time), rtol=1e-6)


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ("tas:point=0,0", "masked"),
        ("tas:point=200,0", "holds no cell"),
        ("pr:max", "choose from tas"),
        ("tas:box=1,2", "not an observable"),
        ("tas_max=tas:mean", "call the observable otherwise"),
        (lambda block: block.tas, "one number for each"),
    ],
)
def test_an_observable_that_cannot_be_measured_names_the_cause(globe, wanted, cause):
    with pytest.raises(GreyswanError, match=cause):
        observe(greyswan.open_record(globe), wanted)


def test_stored_replayed_and_read_observables_agree(tmp_path, small):
    def speed(block):
        return np.hypot(block.u, block.v).max(("y", "x"))

    options = {**small, "members": 2, "snapshots": 600}
    wanted = ["gust=u:point=0,3.1:window=3", speed]
    kept = greyswan.simulate(tmp_path / "a", **options, extremes_only=True, observable=wanted)
    slim = greyswan.simulate(tmp_path / "b", **options, extremes_only=True)
    whole = greyswan.simulate(tmp_path / "c", **options, velocity=True)
    expected = whole.u[:, :, 0, 8].rolling(time=3).mean(), speed(whole)
    for name, one, values in zip(("gust", "speed"), wanted, expected, strict=True):
        for found in (kept[name], observe(kept, name), observe(slim, one), observe(whole, one)):
            np.testing.assert_allclose(found, values, atol=1e-5)

    def speed(block):
        return block.u.max(("y", "x"))

    with pytest.raises(GreyswanError, match="speed was"):
        greyswan.simulate(
            tmp_path / "a", **options, extremes_only=True, observable=[wanted[0], speed]
        )
