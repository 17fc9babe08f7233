import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats

import greyswan
from greyswan import GreyswanError
from greyswan.stats.extreme_values import GEV, GPD
from greyswan.stats.return_periods import Tail


def daily(values, start="1950-01-01"):
    return pd.Series(values, pd.date_range(start, periods=len(values)), name="rain")


@pytest.fixture(scope="module")
def rain():
    return daily(stats.genpareto.rvs(0.15, scale=5, size=11_000, random_state=0))


@pytest.mark.parametrize("shape", [-0.4, 0, 0.4])
def test_the_gev_and_its_interval_match_a_slow_profile_in_any_units(shape):
    maxima = stats.genextreme.rvs(-shape, size=60, random_state=1)
    turned, location, scale = stats.genextreme.fit(maxima, -shape, loc=0, scale=1)
    fit = GEV(maxima)
    assert list(fit.parameters.values()) == pytest.approx([location, scale, -turned], abs=1e-3)
    best = stats.genextreme.nnlf((turned, location, scale), maxima)
    for end in fit.interval(100):

        def cost(point, end=end):
            offset = stats.genextreme.isf(0.01, point[0], scale=point[1])
            return min(1e9, stats.genextreme.nnlf((point[0], end - offset, point[1]), maxima))

        starts = ([turned + change, 1.3 * scale] for change in (-0.3, -0.1, 0.1))
        least = min(optimize.minimize(cost, s, method="Nelder-Mead").fun for s in starts)
        assert 2 * (least - best) == pytest.approx(3.841, abs=0.01)
    for factor in (1e3, 1e-5):
        scaled = GEV(factor * (maxima + 300))
        assert np.divide(scaled.interval(100), factor) - 300 == pytest.approx(
            fit.interval(100), abs=5e-3
        )


def test_the_gpd_matches_scipy_and_counts_rows_not_the_span_of_dates(rain):
    found = greyswan.levels(rain, threshold=20, return_periods=[100])
    excesses = rain[rain > 20] - 20
    shape, _, scale = stats.genpareto.fit(excesses, floc=0)
    assert list(found["parameters"].values()) == pytest.approx([20, scale, shape], abs=2e-3)
    expected = 20 + stats.genpareto.isf(len(rain) / len(excesses) / 36524.25, shape, scale=scale)
    assert found["levels"][0]["level"] == pytest.approx(expected, rel=1e-3)
    assert (found["unit"], found["exceedances"]) == ("years", len(excesses))
    moved = pd.concat([rain[:5000], rain[5000:].shift(17532, freq="D")])
    mirrored = greyswan.levels(-moved, threshold=-20, tail="min", return_periods=[100])
    (ours,), (theirs,) = mirrored["levels"], found["levels"]
    assert [-ours[key] for key in ("level", "upper")] == pytest.approx(
        [theirs["level"], theirs["lower"]]
    )


def test_a_record_of_summers_has_fewer_rows_in_a_year(rain):
    summers = rain[rain.index.month.isin([6, 7, 8])]
    (dated,) = greyswan.levels(summers, threshold=10, return_periods=[10])["levels"]
    (plain,) = greyswan.levels(summers.values, threshold=10, return_periods=[920])["levels"]
    assert dated["level"] == pytest.approx(plain["level"], rel=0.01)


def test_a_stub_of_a_year_is_left_out_and_a_trend_is_told(rain):
    found = greyswan.levels(rain, method="gev")
    assert found["blocks"] == 30 and found["notes"] == [
        "Left out for having under 80% of their rows: 1980."
    ]
    assert found["parameters"] == GEV(rain[:"1979"].resample("YS").max().values).parameters
    rising = rain + np.linspace(0, 4, len(rain)) + 9 * np.sin(np.arange(len(rain)) / 58.13)
    assert greyswan.levels(rising)["trend"] == pytest.approx(4, abs=0.6)
    assert greyswan.levels(rising, period="1950,1959", method="gev")["blocks"] == 10


def test_annual_peaks_on_their_own_dates_are_yearly_maxima(rain):
    peaks = rain[rain[:"1979"].groupby(lambda date: date.year).idxmax()]
    assert greyswan.levels(peaks)["levels"] == greyswan.levels(peaks.values, method="gev")["levels"]


def test_events_of_three_rows_are_counted_once(rain):
    tripled = np.repeat(rain.values, 3)
    found = greyswan.levels(tripled, threshold=20, return_periods=[3000])
    assert found["extremal_index"] == pytest.approx(1 / 3, abs=0.05)
    assert found["levels"][0]["time_between_events"] == pytest.approx(9000, rel=0.35)
    single = greyswan.levels(rain.values, threshold=20, return_periods=[3000])["levels"][0]
    assert found["levels"][0]["level"] == pytest.approx(single["level"], rel=1e-3)
    assert found["levels"][0]["upper"] == pytest.approx(single["upper"], rel=0.1)
    declustered = greyswan.levels(tripled, threshold=20, run_length=1, return_periods=[9000])
    assert declustered["levels"][0]["level"] == pytest.approx(single["level"], rel=0.02)


@pytest.mark.parametrize("shape", [-0.5, -0.2, 0.3])
def test_the_ends_of_intervals_rise_with_the_return_period(shape):
    values = stats.genpareto.rvs(shape, size=600, random_state=2)
    for fit in (GEV(values.reshape(30, -1).max(1)), GPD(Tail([values], sequential=False))):
        ends = [fit.interval(period) for period in np.geomspace(30, 10_000, 8)]
        assert (np.diff(ends, axis=0) > -1e-3).all()


def test_intervals_cover_the_levels_of_correlated_series():
    noise = np.random.default_rng(0).normal(size=(100, 2600))
    series = signal.lfilter([0.6], [1, -0.8], noise)[:, 100:]
    ends = np.array([GPD(Tail([one])).interval(1000) for one in series])
    true = stats.norm.isf(1e-3)
    assert np.mean((ends[:, 0] < true) & (true < ends[:, 1])) >= 0.9
    naive = np.array([GPD(Tail([one], sequential=False)).interval(1000) for one in series])
    assert np.mean((naive[:, 0] < true) & (true < naive[:, 1])) < 0.9


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda r: r, {"threshold": 500}, "no exceedances"),
        (lambda r: 0 * r, {}, "constant"),
        (lambda r: r * np.nan, {}, "missing"),
        (lambda r: r[:800], {"method": "gev"}, "2 block maxima"),
        (lambda r: r, {"method": "gev", "threshold": 3}, "drop one"),
        (lambda r: r, {"return_periods": [0.01]}, "longer return periods"),
        (lambda r: r[r > 15], {}, "not evenly spaced"),
        (lambda r: pd.DataFrame({"a": r, "b": r}), {}, "--column"),
    ],
)
def test_what_cannot_be_fitted_names_the_cause(rain, change, options, cause):
    with pytest.raises(GreyswanError, match=cause):
        greyswan.levels(change(rain), **options)


def test_the_command_reads_a_table_and_keeps_its_names_as_text(rain, cli, tmp_path):
    pd.DataFrame({"wind": 1.0, "Rain (<b>$)": rain}).to_csv(tmp_path / "a.csv", index_label="Date")
    options = "--column", "rain", "--return-periods", "10,50", "--report", "r.html", "--json"
    numbers = json.loads(cli("levels", "a.csv", *options).stdout)
    assert numbers["levels"] == greyswan.levels(rain, return_periods=[10, 50])["levels"]
    assert "<b>" not in (tmp_path / "r.html").read_text(encoding="utf-8")
