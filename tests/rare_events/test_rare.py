import json

import numpy as np
import pytest
import xarray as xr
from scipy.stats import norm

import greyswan
from greyswan import GreyswanError
from greyswan.commands.rare_sources import system_of
from greyswan.flow.grid import Grid
from greyswan.flow.kicks import shear, shear_variance
from greyswan.flow.presets import Flow
from greyswan.rare_events.branching import Branching, stride_for
from greyswan.rare_events.climbing import climb
from greyswan.rare_events.estimates import Examples
from greyswan.rare_events.guiding import Guided
from greyswan.rare_events.splitting import resample


class OrnsteinUhlenbeck:
    def step(self, fields, generator):
        return 0.9 * fields["value"] + 0.19**0.5 * generator.normal(size=fields["value"].shape)


class Normal:
    def sample(self, count, generator):
        return generator.normal(size=count)


class Drifting:
    """Runs of a slow Gaussian process, which like a flow's is driven by the noise it is given."""

    group, spin_up, memory = 64, 0, 0.98

    def start(self, generator):
        return {"x": generator.normal(size=self.group)}

    def advance(self, state, noise):
        frames = []
        for shock in noise[..., 0].T:
            state["x"] = self.memory * state["x"] + (1 - self.memory**2) ** 0.5 * shock
            frames.append(state["x"])
        return {"x": np.stack(frames, 1)[..., None, None]}


def climbed(sampler, level):
    examples = [Examples(np.random.default_rng(seed)) for seed in range(8)]
    options = {"chains": 128, "each": lambda tasks: [task() for task in tasks]}
    found = climb(sampler, level, examples, report=lambda share: None, **options)
    return found, [entry for own in examples for entry in own.kept]


def guided(measure, level):
    return climbed(Guided(lambda noise: (measure(noise), {"value": noise}), 50, 128), level)


@pytest.mark.parametrize("window", [1, 30])
def test_branching_finds_the_exact_chance_in_a_slow_process(window):
    lags = abs(np.subtract.outer(np.arange(window), np.arange(window)))
    size = (Drifting.memory**lags).mean() ** 0.5
    sampler = Branching(Drifting(), lambda fields: fields["x"][:, 0, 0], window, 20, 100_000)
    found, examples = climbed(sampler, size * norm.isf(1e-8))
    np.testing.assert_allclose(found.probability, norm.sf(found.levels / size), rtol=0.6)
    assert found.upper[-1] < 5 * found.lower[-1]
    assert len(examples) == 8 and all(value > found.levels[-1] for _, value, _ in examples)


def test_the_lead_is_the_time_that_clones_take_to_part():
    runs = Drifting()
    runs.group = 4096
    stride, _ = stride_for(runs, np.random.default_rng(0))
    assert stride == np.ceil(np.log(1 - 0.6) / (2 * np.log(runs.memory)) / 5)
    runs.advance = lambda state, noise: {"x": state["x"][:, None]}
    with pytest.raises(GreyswanError, match="have not parted"):
        stride_for(runs, np.random.default_rng(0))


def test_a_kick_shifts_rows_and_so_keeps_the_jets_and_the_enstrophy(smooth_field):
    grid, sizes = Grid(64, 64), np.array([[0, 0.1, 0, 0, 0, 0]], np.float32)
    wave = grid.to_modal(np.cos(grid.x) + 0 * grid.y[:, None])[None]
    shifted = np.cos(grid.x + 0.1 / 3**0.5 * np.cos(2 * grid.y)[:, None])
    np.testing.assert_allclose(grid.to_nodal(shear(grid, wave, sizes))[0], shifted, atol=1e-6)
    before = smooth_field(grid)
    after = grid.to_nodal(shear(grid, grid.to_modal(before)[None], sizes + 0.05))[0]
    np.testing.assert_allclose(after.mean(1), before.mean(1), atol=1e-5)
    assert after.std() == pytest.approx(before.std(), rel=1e-5) != np.std(after - before)


def test_the_papers_barely_damped_wave_gets_a_weaker_kick():
    jets, paper = (shear_variance(Flow(name=name).problem) for name in ("jets", "paper"))
    assert paper / jets == pytest.approx(0.002 / 0.1, rel=0.05)


def test_guiding_finds_the_exact_chance_of_a_maximum_anywhere():
    found, examples = guided(lambda noise: noise.max(1), norm.isf(1e-8 / 50))
    exact = -np.expm1(50 * norm.logcdf(found.levels))
    np.testing.assert_allclose(found.probability, exact, rtol=0.6)
    assert found.lower[-1] < 1e-8 < found.upper[-1]
    assert len({int(fields["value"].argmax()) for _, _, fields in examples}) > 4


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


@pytest.mark.parametrize(
    ("chance", "options"),
    [
        (0.05, {"method": "direct", "members": 1, "snapshots": 4000}),
        (5e-4, {"members": 256, "snapshots": 4000}),
    ],
)
def test_the_solver_gives_the_flows_probability(training, truth, chance, options):
    level = float(greyswan.open_record(truth).u_min.quantile(chance))
    found = greyswan.rare(training, variable="u", tail="min", level=level, **options)
    # Chaos makes these other runs on each kind of processor, so the interval may miss.
    assert chance / 2 < found["probability"] < 2 * chance and found["of"] == "flow"
    assert found["method"] == options.get("method", "splitting")
    np.testing.assert_allclose(
        found["examples"].u.min(("y", "x")), found["examples"].observed, rtol=1e-5
    )


def test_an_emulator_of_a_flow_repeats_a_run_from_its_noise(models):
    runs, generator = system_of(models["dynamic"], None, "cpu").runs, np.random.default_rng(0)
    state = runs.start(generator)
    noise = generator.standard_normal((runs.group, 4, 6), np.float32)
    changed = noise.copy()
    changed[0, 2] += 1
    first, second = (runs.advance(dict(state), own)["vorticity"] for own in (noise, changed))
    differs = (first != second).any((2, 3))
    assert differs[0].tolist() == [False, False, True, True] and not differs[1:].any()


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
