import json

import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm

import greyswan
from greyswan import GreyswanError
from greyswan.rare_events.estimates import Examples
from greyswan.rare_events.guiding import Sampler, guide
from greyswan.rare_events.splitting import resample


class OrnsteinUhlenbeck:
    def step(self, fields, generator):
        return 0.9 * fields["value"] + 0.19**0.5 * generator.normal(size=fields["value"].shape)


class Normal:
    def sample(self, count, generator):
        return generator.normal(size=count)


def guided(measure, level):
    examples = Examples(np.random.default_rng(0))
    sampler = Sampler(lambda noise: (measure(noise), {"value": noise}), 50)
    options = {"members": 1024, "repeats": 8, "seed": 0, "report": lambda done: None}
    return guide(sampler, level, examples, **options), examples


def test_guiding_finds_the_exact_chance_of_a_maximum_anywhere():
    found, examples = guided(lambda noise: noise.max(1), norm.isf(1e-8 / 50))
    exact = -np.expm1(50 * norm.logcdf(found.levels))
    np.testing.assert_allclose(found.probability, exact, rtol=0.6)
    assert found.lower[-1] < 1e-8 < found.upper[-1]
    assert len({int(fields["value"].argmax()) for _, _, fields in examples.kept}) > 4


def test_a_level_that_cannot_be_reached_is_refused():
    with pytest.raises(GreyswanError, match="or never"):
        guided(lambda noise: noise.max(1).clip(max=4), 5)


def test_resampling_keeps_each_bins_weight_and_favours_nobody():
    generator = np.random.default_rng(0)
    weights, bins = generator.dirichlet(np.ones(30)), generator.integers(4, size=30)
    inherited = np.zeros(30)
    for _ in range(1000):
        chosen, shares = resample(weights, bins, generator)
        np.testing.assert_allclose(np.bincount(bins[chosen], shares), np.bincount(bins, weights))
        inherited += np.bincount(chosen, shares, 30) / 1000
    np.testing.assert_allclose(inherited, weights, atol=3e-3)


def test_splitting_finds_the_exact_chance_of_a_running_mean():
    level = -np.sqrt(0.95) * norm.isf(1e-8)
    options = {"observable": "value:window=2", "tail": "min", "snapshots": 200}
    found = greyswan.rare(OrnsteinUhlenbeck(), initial=np.zeros(2), level=level, **options)
    assert found["lower"] < 1e-8 < found["upper"] < 4 * found["lower"]
    assert (found["method"], found["of"]) == ("splitting", "emulator")
    assert (found["examples"].observed < level).all()


def test_direct_sampling_counts_and_refuses_what_it_has_not_seen():
    found = greyswan.rare(Normal(), level=norm.isf(1e-3), snapshots=2000)
    assert found["lower"] < 1e-3 < found["upper"] < 2e-3 and found["method"] == "direct"
    with pytest.raises(GreyswanError, match=r"effective sample size is 0\.0.*last level"):
        greyswan.rare(Normal(), level=6, snapshots=2000)
    with pytest.raises(GreyswanError, match="use --method direct"):
        greyswan.rare(Normal(), level=6, method="guided")


def test_the_solver_gives_the_flows_probability(training, truth):
    level = float(greyswan.open_record(truth).u_min.quantile(0.05))
    options = {"variable": "u", "tail": "min", "members": 1, "snapshots": 4000}
    found = greyswan.rare(training, level=level, **options)
    assert found["lower"] < 0.05 < found["upper"] and found["of"] == "flow"
    np.testing.assert_allclose(
        found["examples"].u.min(("y", "x")), found["examples"].observed, rtol=1e-5
    )


def test_a_guided_model_agrees_with_its_own_samples_and_is_drawn_with_them(models, cli, tmp_path):
    made = greyswan.sample(
        models["static"], tmp_path / "a", members=2, snapshots=2000, extremes_only=True
    )
    level, options = float(made.v_max.quantile(0.99)), ("--members", 128, "--out", "r.nc", "--json")
    found = json.loads(
        cli("rare", models["static"], "--variable", "v", "--level", level, *options).stdout
    )
    assert found["method"] == "guided" and found["probability"] == pytest.approx(0.01, rel=0.5)
    assert (xr.load_dataset(tmp_path / "r.nc").v.max(("y", "x")) > 0.99 * level).all()
    assert greyswan.evaluate(made, rare=tmp_path / "r.nc", report=tmp_path / "r.html")["rare"] == [
        found
    ]
    with pytest.raises(GreyswanError, match="not written by greyswan rare"):
        greyswan.rare(Normal(), level=1, out=tmp_path / "r.html", overwrite=True)
