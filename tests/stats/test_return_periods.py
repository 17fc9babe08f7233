import numpy as np
import pytest
import scipy.signal

from greyswan.stats.return_periods import Tail, can_score, noise_floor, tail_error


def test_rank_r_among_n_has_the_period_n_plus_one_over_r():
    tail = Tail([np.array([3.0, 9, 1]), np.array([7.0, 5, 8, 2, 6, 4])])
    np.testing.assert_allclose(tail.level([10, 5, 4, 2, 11]), [9, 8, 7.5, 5, np.nan])


def test_exponential_peaks_give_known_levels_errors_and_ratios():
    peaks = np.random.default_rng(0).exponential(size=(4, 250_000))
    np.testing.assert_allclose(Tail(peaks).level([10, 1000]), np.log([10, 1000]), rtol=0.01)
    score = tail_error(
        {"a": Tail(0.9 * peaks), "b": Tail(1.02 * peaks)}, dict.fromkeys("ab", Tail(peaks)), 100
    )
    assert (score["mean"], score["worst"]) == pytest.approx((0.06, 0.1))
    assert (
        score["worst_ratio"]
        == score["tails"]["a"]["ratio"]
        == pytest.approx(100 ** (1 / 0.9 - 1), rel=0.03)
    )
    assert score["tails"]["b"]["ratio"] < 1


def test_bands_are_quartiles_of_members():
    tail = Tail([offset + np.arange(1.0, 100) for offset in range(5)])
    np.testing.assert_allclose(tail.quartiles(np.array([2.0])), [[51], [53]])


@pytest.mark.parametrize(
    ("period", "role", "lengths", "allowed"),
    [
        (100, "static", [1000], True),
        (100, "dynamic", [4999], False),
        (100, "truth", [6250, 6250], True),
        (10_000, "dynamic", [20_000] * 30, False),
        (10_000, "dynamic", [25_000] * 20, True),
    ],
)
def test_short_records_are_not_scored(period, role, lengths, allowed):
    assert can_score(period, role, lengths) is allowed


@pytest.mark.parametrize("memory", [0, 0.95])
def test_perfect_emulators_stay_under_the_noise_floor_nine_times_in_ten(memory):
    generator = np.random.default_rng(1)

    def tails(snapshots):
        noise = generator.normal(size=(3, 4, snapshots // 4 + 200)) * np.sqrt(1 - memory**2)
        series = 5 + scipy.signal.lfilter([1], [1, -memory], noise)[..., 200:]
        return {name: Tail(list(members)) for name, members in zip("abc", series, strict=True)}

    floor = np.mean([noise_floor(tails(60_000), 100, 10_000) for _ in range(3)])
    scores = [tail_error(tails(10_000), tails(60_000), 100)["mean"] for _ in range(150)]
    assert 0.8 < np.mean(np.less(scores, floor)) < 0.97
