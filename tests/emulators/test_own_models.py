import numpy as np
import pytest

import greyswan
from greyswan import GreyswanError


class Normal:
    """Each generation's deviation is `share` of its record's."""

    def __init__(self, share=1.0):
        self.share, self.size = share, 1.0

    def fit(self, record):
        self.size = self.share * float(record.value.std())

    def sample(self, count, generator):
        return self.size * generator.normal(size=count)


class Parrot(Normal):
    def fit(self, record):
        self.seen = record.value.values.ravel()

    def sample(self, count, generator):
        return generator.choice(self.seen, count)


class Growing:
    def step(self, fields, generator, time):
        is_lost = (time > 30) & (np.arange(len(time)) == 1)
        return {"value": fields["value"] * np.where(is_lost, np.inf, 1)[:, None, None] + 1}


@pytest.fixture(scope="module")
def series():
    return np.random.default_rng(0).normal(size=5000)


def test_a_static_model_needs_no_record_and_another_model_is_another_run(tmp_path):
    made = greyswan.sample(Normal(), tmp_path / "a", members=2, snapshots=2000).value.values
    assert made.std() == pytest.approx(1, abs=0.04) and (made[0] != made[1]).all()
    wider = Normal()
    wider.size = 2
    with pytest.raises(GreyswanError, match="other settings"):
        greyswan.sample(wider, tmp_path / "a", members=2, snapshots=2000)


def test_a_dynamic_model_steps_from_a_record_and_may_lose_members(tmp_path):
    made = greyswan.sample(
        Growing(), tmp_path / "a", initial=np.arange(5.0), members=2, snapshots=40, spin_up=0
    )
    np.testing.assert_array_equal(made.value_max[0], 5 + np.arange(40))
    assert made.lost_at.values.tolist() == [-1, 30] and made.value[1, 30:].isnull().all()


def test_a_model_that_breaks_the_protocol_is_told_how(tmp_path, series):
    for model, options, cause in [
        (object(), {}, "sample\\(count, generator\\)"),
        (Growing(), {}, "initial="),
        (
            Normal(),
            {"initial": greyswan.open_record(np.ones((3, 2, 2)), dims="time,y,x")},
            "of shape",
        ),
    ]:
        with pytest.raises(GreyswanError, match=cause):
            greyswan.sample(model, tmp_path / "a", **options)
    with pytest.raises(GreyswanError, match="fit"):
        greyswan.collapse(series, tmp_path / "a", model=Growing())
    assert not list(tmp_path.iterdir())


def test_collapse_follows_the_known_decay_of_a_shrinking_model(series, tmp_path):
    model = Normal(0.8)
    options = {"strategy": "last-gen,all-gen,verified", "generations": 3, "return_period": 10}
    chains = greyswan.collapse(series, tmp_path, model=model, **options)["strategies"]
    deviations = {
        n: [g["climate"]["sigma"]["value"] for g in c["generations"]] for n, c in chains.items()
    }
    second = 0.8 * np.sqrt((1 + 0.64) / 2)
    third = 0.8 * np.sqrt((1 + 0.64 + second**2) / 3)
    assert deviations["all-gen"] == pytest.approx([0.8, second, third], rel=0.03)
    assert deviations["last-gen"] == pytest.approx([0.8, 0.64, 0.512], rel=0.04)
    assert chains["last-gen"]["collapse"]["generation"] == 2 and model.size == 1


@pytest.mark.parametrize(("model", "foresees"), [(Normal(), True), (Parrot(), False)])
def test_the_back_test_tells_extrapolation_from_memory(series, tmp_path, model, foresees):
    options = {"training": series, "back_test": tmp_path, "report": tmp_path / "r.html"}
    (found,) = greyswan.evaluate(series[::-1], model=model, **options)["emulations"]
    for tail in found["back_test"]["tails"].values():
        assert 7 <= tail["held_out"] <= 14 and tail["consistent"] == foresees
        assert (tail["predicted"] > 0) == foresees


def test_the_back_test_repeats_the_training_of_our_own_models(series, tmp_path):
    model = greyswan.train(series, tmp_path / "model", steps=2, width=4)
    made = greyswan.sample(model, tmp_path / "a", members=1, snapshots=100)
    (found,) = greyswan.evaluate(made, training=series, back_test=tmp_path / "b")["emulations"]
    kept = (tmp_path / "b/1/model/model.toml").read_text(encoding="utf-8")
    assert f"snapshots = {5000 - found['back_test']['held_out']}" in kept and "width = 4" in kept
