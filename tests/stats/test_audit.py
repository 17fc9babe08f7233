import numpy as np
import pytest
import xarray as xr
from scipy import ndimage, signal, stats

import greyswan
from greyswan import GreyswanError
from greyswan.stats import audit, intervals
from greyswan.stats.intervals import Counts
from greyswan.stats.return_periods import Tail


def red_noise(seed, *shape, memory=0.8):
    noise = np.random.default_rng(seed).normal(size=shape)
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)


def test_intervals_of_levels_and_ratios_cover_for_correlated_series():
    tails, periods = [Tail([row[50:]]) for row in red_noise(0, 200, 2550)], np.array([10.0, 50])
    ends, true = (
        np.array([intervals.level_intervals(t, periods) for t in tails]),
        stats.norm.isf(1 / periods),
    )
    assert 0.9 < np.mean((ends[:, 0] < true) & (true < ends[:, 1])) < 0.985
    counts = [Counts.of(tail, true) for tail in tails]
    ratios = np.array(
        [intervals.ratio_intervals(*pair) for pair in zip(counts[::2], counts[1::2], strict=True)]
    )
    assert 0.9 < np.mean((ratios[:, 1] < 1) & (ratios[:, 2] > 1)) < 0.99
    assert np.isnan(intervals.level_intervals(tails[0], np.array([1000.0]))).all()


def test_the_horizon_ends_before_the_true_ratio_passes_two():
    truth, weak = (Tail(list(f * red_noise(seed, 8, 100_000))) for seed, f in ((0, 1), (1, 0.9)))
    found = audit.audit({"a_max": weak}, {"a_max": truth}, [])
    tail = found["tails"]["a_max"]
    periods = np.array(tail["return_period"][:9])
    expected = 1 / stats.norm.sf(stats.norm.isf(1 / periods) / 0.9) / periods
    np.testing.assert_allclose(tail["ratio"][:9], expected, rtol=0.2)
    assert found["horizon"] == periods[expected < 2][-1] == 50
    assert found["faults"][0]["cause"] == "too weak"


def smooth(seed, count, **attributes):
    fields = ndimage.gaussian_filter(red_noise(seed, 6, 6, count), (1.5, 1.5, 0), mode="wrap")
    return xr.DataArray(280 + 20 * fields, dims=("y", "x", "time"), name="tas", attrs=attributes)


@pytest.fixture(scope="module")
def real():
    return smooth(0, 40_000, units="K")


def spiked(fields):
    fields = fields.copy()
    fields[2, 2, ::5000] = fields.max() + 2
    return fields


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: f, None),
        (lambda f: 280 + 0.85 * (f - 280), "too weak"),
        (lambda f: 280 + 1.15 * (f - 280), "too strong"),
        (lambda f: f.clip(max=f.max(("y", "x")).quantile(0.998).item()), "clipped"),
        (spiked, "grid noise"),
    ],
)
def test_a_second_run_passes_and_each_fault_is_named(real, spoil, cause):
    (found,) = greyswan.evaluate(spoil(smooth(1, 40_000)), truth=real)["emulations"]
    assert {fault["cause"] for fault in found["audit"]["faults"]} == {cause} - {None}
    answer = found["verdict"]["right_frequency"]
    assert answer["passed"] == (cause is None) and (cause or "trust horizon") in answer["reason"]


def test_errors_are_in_deviations_and_the_page_has_the_baseline(real, tmp_path):
    short = real.isel(time=slice(5000))
    (found,) = greyswan.evaluate(short + 1, truth=real, return_period=10)["emulations"]
    expected = 1 / float(real.max(("y", "x")).std())
    assert found["tail_error"]["tails"]["tas_max"]["error"] == pytest.approx(expected, rel=0.4)
    options = {"observable": "wave=tas:mean:window=3", "report": tmp_path / "r.html"}
    numbers = greyswan.evaluate(smooth(2, 9000), smooth(3, 9000) + 3, training=short, **options)
    fit, spread = numbers["extrapolation"]["tas_max"], numbers["spread"]["wave_high"]
    assert fit["lower"][1] < np.quantile(real.max(("y", "x")), 0.999) < fit["upper"][1]
    assert spread["greatest"][0] - spread["least"][0] == pytest.approx(3, abs=0.5)
    answers = [found["verdict"]["right_frequency"]["answer"] for found in numbers["emulations"]]
    assert [len(found["outside_extrapolation"]) for found in numbers["emulations"]] == [0, 4]
    assert answers == ["unknown", "no"] and numbers["emulations"][0]["trust_horizon"] is None
    assert "Beyond the record" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_records_that_do_not_match_are_refused_and_spellings_are_not(real):
    short = real.isel(time=slice(100))
    truth = short.assign_coords(time=np.arange(100) * np.timedelta64(1, "D"), x=np.arange(6) / 2)
    hourly = short.assign_coords(time=("time", 24 * np.arange(100), {"units": "hours"}))
    assert greyswan.evaluate(hourly.assign_attrs(units="kelvin").rename("t2m"), truth=truth)
    for other, cause in [
        (short.assign_attrs(units="degC"), "in degC"),
        (hourly.isel(time=slice(None, None, 2)), "one spacing"),
        (short.assign_coords(x=np.arange(6) + 10), "one grid"),
        (short.where(short.x > 0), "one mask"),
    ]:
        with pytest.raises(GreyswanError, match=cause):
            greyswan.evaluate(other, truth=truth)
    with pytest.raises(GreyswanError, match="constant"):
        greyswan.evaluate(short, truth=0 * short)


def test_another_groups_flow_is_read_as_the_truths_is(training, truth):
    vorticity = greyswan.open_record(training).vorticity[0].values
    bare = xr.DataArray(vorticity, dims=("time", "y", "x"))
    ours, theirs = greyswan.evaluate(training, bare, truth=truth)["emulations"]
    assert theirs["levels"] == ours["levels"] and theirs["climate"] == ours["climate"]
