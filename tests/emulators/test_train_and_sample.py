import shutil
import tomllib

import numpy as np
import pytest
import torch
import xarray as xr
from safetensors.torch import load_file

import greyswan
from greyswan import GreyswanError
from greyswan.commands.examples import read_examples
from greyswan.commands.selection import validation_error
from greyswan.emulators import stepping
from greyswan.emulators import training as training_loop
from greyswan.emulators.paper import PaperEmulator
from greyswan.emulators.saved import Model
from greyswan.flow.grid import Grid
from greyswan.records import replaying, streaming
from greyswan.records.emulator_source import EmulatorSource

KINDS = ["static", "dynamic"]
TINY = {"steps": 20, "width": 8}


def weights(folder):
    return load_file(folder / "weights.safetensors")


def die_after(patch, owner, name, calls):
    real, counted = getattr(owner, name), []

    def dying(*arguments):
        counted.append(1)
        if len(counted) > calls:
            raise KeyboardInterrupt
        return real(*arguments)

    patch.setattr(owner, name, dying)
    return counted


def judged(model, out, training, truth, snapshots):
    greyswan.sample(model, out, members=8, snapshots=snapshots, velocity=True)
    (found,) = greyswan.evaluate(out, truth=truth, training=training, return_period=100)[
        "emulations"
    ]
    assert found["lost_members"] == 0
    assert abs(found["climate_error"]["energy"]) < 0.1
    assert found["climate"]["divergence"] < 1e-5
    assert found["novelty"]["median"] > 0.9 * found["novelty"]["truth"]["median"]
    return found["tail_error"]["mean"]


def test_a_briefly_trained_dynamic_emulator_has_the_flows_tails(models, training, truth, tmp_path):
    assert judged(models["dynamic"], tmp_path / "a", training, truth, 1000) < 0.05


def test_a_static_emulator_starts_with_the_spectrum_and_learns_the_tails(
    models, training, truth, tmp_path
):
    untrained = greyswan.train(training, tmp_path / "m", steps=1, width=16)
    gaussian, trained = (
        judged(model, tmp_path / f"{model.name}.zarr", training, truth, 256)
        for model in (untrained, models["static"])
    )
    assert trained < 0.75 * gaussian


def test_the_networks_learn_what_linear_and_gaussian_models_cannot(models, training, tmp_path):
    static, dynamic = (
        tomllib.loads((models[kind] / "model.toml").read_text())["training"] for kind in KINDS
    )
    # A network of zeros scores about 1.
    assert min(static["denoiser"]["validation_loss"]) < 0.95
    assert (
        dynamic["forecast"]["validation_loss"][-1] < 0.5 * dynamic["forecast"]["validation_loss"][0]
    )
    greyswan.sample(models["dynamic"], tmp_path / "a", members=1, snapshots=5)
    skill = greyswan.evaluate(
        tmp_path / "a", training=training, forecast=True, report=tmp_path / "r.html"
    )
    error = skill["emulations"][0]["forecast"]["error"]
    assert error[0] < 0.02 < error[-1]


def test_a_rollout_carries_on_from_a_given_record(models, training, tmp_path):
    record = greyswan.open_record(training)
    options = {"initial": record.isel(time=slice(1900)), "spin_up": 0, "members": 2, "snapshots": 1}
    first = greyswan.sample(models["dynamic"], tmp_path / "a", **options).vorticity.values[:, 0]
    real = record.vorticity[0, 1900].values
    assert (first - real).std() < 0.05 * real.std() and (first[0] != first[1]).any()


@pytest.mark.parametrize(
    ("model", "kind", "calls"),
    [
        ("compact", "static", 10),
        ("compact", "dynamic", 11),
        ("compact", "dynamic", 12),
        ("compact", "dynamic", 15),
        pytest.param("hybrid", "dynamic", 10, marks=pytest.mark.slow),
        ("paper", "dynamic", 10),
    ],
)
def test_training_resumes_to_identical_weights(training, tmp_path, monkeypatch, model, kind, calls):
    monkeypatch.setattr(stepping, "GAUSSIAN_BELOW", 0)  # So that every phase is trained.
    training = greyswan.open_record(training).isel(time=slice(200))
    options = {**TINY, "model": model, "kind": kind}
    unbroken = weights(greyswan.train(training, tmp_path / "a", **options))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training_loop, "CHECKPOINT_SECONDS", 0)
        die_after(patch, training_loop, "_step", calls)
        greyswan.train(training, tmp_path / "b", **options)
    with pytest.raises(GreyswanError, match="unfinished"):
        greyswan.sample(tmp_path / "b", tmp_path / "c")
    steps = die_after(monkeypatch, training_loop, "_step", 100)
    torch.testing.assert_close(
        weights(greyswan.train(training, tmp_path / "b", **options)), unbroken, atol=0, rtol=0
    )
    assert len(steps) <= 21 - calls


@pytest.mark.parametrize("kind", KINDS)
def test_sampling_resumes_to_an_identical_record(models, tmp_path, monkeypatch, kind):
    options = {"members": 2, "snapshots": 600}
    unbroken = greyswan.sample(models[kind], tmp_path / "a", **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(streaming, "TURN_SECONDS", 0)
        die_after(patch, EmulatorSource, "advance", 2)
        greyswan.sample(models[kind], tmp_path / "b", **options)
    xr.testing.assert_identical(greyswan.sample(models[kind], tmp_path / "b", **options), unbroken)


@pytest.mark.parametrize("kind", KINDS)
def test_no_two_members_are_alike_and_a_replay_repeats_them(models, tmp_path, kind):
    options = {"members": 10, "snapshots": 6}
    both = [
        greyswan.sample(models[kind], tmp_path / str(seed), **options, seed=seed) for seed in (0, 1)
    ]
    assert (
        len(
            np.unique(
                np.concatenate([record.vorticity.values for record in both]).reshape(120, -1),
                axis=0,
            )
        )
        == 120
    )
    slim = greyswan.sample(models[kind], tmp_path / "slim", **options, extremes_only=True)
    np.testing.assert_allclose(
        replaying.anomalies(slim).u_max, replaying.anomalies(both[0]).u_max, atol=1e-5
    )


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("compact", "static"),
        ("compact", "dynamic"),
        pytest.param("paper", "static", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("factor", [2.0**10, 2.0**-20])  # Exact, so rounding plays no part.
def test_results_do_not_depend_on_units(training, tmp_path, model, kind, factor):
    record, samples = greyswan.open_record(training).isel(time=slice(300)), []
    for name, scale in (("a", 1), ("b", factor)):
        data = record.assign(vorticity=record.vorticity * scale)
        trained = greyswan.train(data, tmp_path / name, kind=kind, model=model, **TINY)
        source = EmulatorSource(loaded := Model.load(trained, torch.device("cpu")), seed=0, steps=2)
        loaded.emulator.use_sampler("few-step", 4)
        samples.append(
            next(iter(source.advance(source.start(range(1)), range(1), 0, 2).values())) / scale
        )
    assert (samples[0] - samples[1]).std() < 1e-4 * samples[0].std()


@pytest.mark.parametrize("kind", KINDS)
def test_the_held_out_stretch_is_never_learned_from(training, tmp_path, kind, monkeypatch):
    monkeypatch.setattr(training_loop, "_VALIDATIONS", 1)  # So that it cannot choose a checkpoint.
    record = greyswan.open_record(training).isel(time=slice(200))
    changed = record.assign(vorticity=record.vorticity * xr.where(record.time > 180.5 * 0.06, 2, 1))
    first, second = (
        greyswan.train(data, tmp_path / name, kind=kind, **TINY)
        for name, data in (("a", record), ("b", changed))
    )
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)
    with pytest.raises(GreyswanError, match="data was"):
        greyswan.train(changed, first, kind=kind, **TINY)


@pytest.mark.parametrize("kind", KINDS)
def test_the_shortest_record_on_an_awkward_grid_trains_within_a_time_budget(
    as_dataset, tmp_path, kind
):
    grid = Grid(18, 13)
    fields = grid.to_nodal(grid.to_modal(np.random.default_rng(0).normal(size=(64, *grid.shape))))
    model = greyswan.train(as_dataset(fields), tmp_path / "m", kind=kind, minutes=0.005, width=8)
    record = greyswan.sample(model, tmp_path / "a", members=2, snapshots=30)
    assert float(record.vorticity.std()) == pytest.approx(fields.std(), rel=0.25)


def test_the_papers_model_makes_its_own_velocities_and_is_judged_on_them(
    training, tmp_path, monkeypatch
):
    model = greyswan.train(training, tmp_path / "m", model="paper", steps=40, width=8)
    losses = tomllib.loads((model / "model.toml").read_text())["training"]["denoiser"][
        "validation_loss"
    ]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 0.95 * losses[0]
    # With the exact noise estimate for white data, u and v come out white, at the record's size.
    monkeypatch.setattr(
        PaperEmulator, "_predict_noise", lambda self, y, place, _: self.schedule[place].sin() * y
    )
    record = greyswan.sample(model, tmp_path / "a", members=1, snapshots=16)
    real = greyswan.open_record(training).energy
    assert float(record.energy.mean()) == pytest.approx(float(real.mean()), rel=0.08)
    np.testing.assert_allclose(record.u.mean(("y", "x")), 0, atol=1e-4)
    np.testing.assert_array_equal(record.u_max, record.u.max(("y", "x")))
    np.testing.assert_allclose(
        record.vorticity, Grid(16, 16).vorticity(record.u.values, record.v.values), atol=1e-4
    )
    (found,) = greyswan.evaluate(tmp_path / "a", training=training)["emulations"]
    assert "divergence" in found["verdict"]["stable_and_physical"]["reason"]
    assert Model.load(model, torch.device("cpu")).emulator.use_sampler(None, None) == (
        "ancestral",
        1000,
    )


def test_the_best_of_several_seeds_is_the_one_that_validates_best(training, models, tmp_path):
    chosen = greyswan.train(training, tmp_path / "best", **TINY, seed=5, best_of=2)
    described = tomllib.loads((chosen / "model.toml").read_text())["training"]
    assert described["seed"] == 5 + np.argmin(described["validation_error_of_each_seed"])
    alone = greyswan.train(training, tmp_path / "alone", **TINY, seed=described["seed"])
    torch.testing.assert_close(weights(chosen), weights(alone), atol=0, rtol=0)

    examples = read_examples(greyswan.open_record(training))[0]
    model = Model.load(models["static"], torch.device("cpu"))
    right = validation_error(model, examples)
    model.emulator.scale.mul_(2)
    assert validation_error(model, examples) > right + 0.4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_trained_on_a_gpu_samples_alike_on_a_cpu(training, tmp_path, kind):
    model = greyswan.train(training, tmp_path / "m", kind=kind, steps=300, width=16, device="cuda")
    gpu, cpu = (
        greyswan.sample(model, tmp_path / name, snapshots=300, device=name)
        for name in ("cuda", "cpu")
    )
    assert float(gpu.energy.mean()) == pytest.approx(float(cpu.energy.mean()), rel=0.15)


def test_unusable_training_data_names_the_cause(training, truth, models, as_dataset, tmp_path):
    record = greyswan.open_record(training)
    shuffled = greyswan.sample(models["static"], tmp_path / "static", members=1, snapshots=64)
    for data, options, cause in [
        (record.isel(time=slice(47)), {}, "needs 48"),
        (truth, {}, "extremes only"),
        (as_dataset(np.ones((70, 8, 8))), {}, "never changes"),
        (record.isel(time=slice(0, 400, 2)), {"kind": "dynamic"}, "fewer gaps"),
        (as_dataset(np.ones((70, 4, 514))), {"kind": "dynamic"}, "512 points a side"),
        (shuffled, {"kind": "dynamic"}, "no order in time"),
        (training, {"minutes": 1, "epochs": 1}, "give one"),
    ]:
        with pytest.raises(GreyswanError, match=cause):
            greyswan.train(data, tmp_path / "m", **options)
        assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("file", "spoil", "cause"),
    [
        ("weights.safetensors", lambda b: b[:5000], "cannot read"),
        ("model.toml", lambda b: b.replace(b"width = 16", b"width = 8"), "do not match"),
        (
            "model.toml",
            lambda b: b.replace(b"format_version = 1", b"format_version = 2"),
            "upgrade",
        ),
        ("model.toml", lambda b: b"\xff" + b, "not valid TOML"),
    ],
)
def test_a_damaged_model_names_the_cause(models, tmp_path, file, spoil, cause):
    copy = shutil.copytree(models["static"], tmp_path / "m")
    (copy / file).write_bytes(spoil((copy / file).read_bytes()))
    with pytest.raises(GreyswanError, match=cause):
        greyswan.sample(copy, tmp_path / "a")
