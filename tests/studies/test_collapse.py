import json

import numpy as np
import pytest
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.emulators import training as training_loop
from greyswan.records import pooling, reading
from greyswan.stats.collapse import collapse_of
from greyswan.studies import strategies

QUICK = {"steps": 2, "width": 4, "return_period": 10}


@pytest.fixture(scope="module")
def record(training):
    return greyswan.open_record(training).isel(time=slice(100))


@pytest.fixture(scope="module")
def real(record):
    return pooling.flatten(record, 0)


def marked(real, generation, factor=1):
    scaled = real.assign(vorticity=real.vorticity * factor)
    return scaled.assign_coords(generation=real.generation + generation)


def lineage(chain):
    return [(found["training_snapshots"], found["sources"]) for found in chain["generations"]]


def halve(real, samples):
    return samples[-1].assign(vorticity=samples[-1].vorticity / 2)


def test_each_strategy_trains_on_what_it_says_and_a_kill_loses_nothing(
    record, truth, tmp_path, monkeypatch
):
    options = {**QUICK, "strategy": ["all-gen", halve], "generations": 3, "truth": truth}
    steps, real_step = [], training_loop._step

    def counted(*arguments):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        real_step(*arguments)

    monkeypatch.setattr(training_loop, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        greyswan.collapse(record, tmp_path, **options | {"strategy": "all-gen"})
    numbers = greyswan.collapse(record, tmp_path, **options)
    assert len(steps) == 1 + 2 * 5  # The first generation is shared, and none is made twice.
    accumulated, halved = numbers["strategies"].values()
    assert lineage(numbers) == lineage(accumulated) == [(100, [0]), (200, [0, 1]), (300, [0, 1, 2])]
    assert lineage(halved) == [(100, [0]), (100, [1]), (100, [2])]
    energies = [found["drift"]["energy"] + 1 for found in halved["generations"]]
    assert energies == pytest.approx([1, 1 / 4, 1 / 16], rel=0.25)
    assert halved["collapse"]["generation"] == 2 and accumulated["collapse"] is None
    assert halved["generations"][2]["tail_error"]["mean"] > 0.6
    assert json.loads((tmp_path / "report.json").read_text()) == numbers


def test_a_dynamic_chain_stops_with_its_report_when_nothing_is_left(record, tmp_path):
    def nothing(real, samples):
        return samples[-1].isel(time=slice(0))

    options = {**QUICK, "return_period": 2, "kind": "dynamic", "strategy": nothing}
    (chain,) = greyswan.collapse(record, tmp_path, **options)["strategies"].values()
    assert len(chain["generations"]) == 1 and "0 snapshots" in chain["stopped"]
    assert chain["stopped"] in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_every_part_gives_its_end_to_the_held_out_stretch_and_no_pair_spans_two(real):
    pooled = pooling.pool([real, marked(real, 1, 2)], real, fewest=1)
    assert pooled.generation.values.tolist() == [0] * 90 + [1] * 90 + [0] * 10 + [1] * 10
    assert np.flatnonzero(~reading.follows(pooled)).tolist() == [0, 90, 180, 190]
    np.testing.assert_array_equal(pooled.vorticity[190:], 2 * real.vorticity[90:])


@pytest.mark.parametrize(
    ("share", "sizes"), [(0.5, [100, 100]), (0.2, [25, 100]), (0.8, [100, 25])]
)
def test_the_real_share_is_as_asked(real, share, sizes):
    parts = strategies.real_share(real, [marked(real, 1), marked(real, 2)], share)
    assert [part.sizes["time"] for part in parts] == sizes and (parts[1].generation == 2).all()


def test_anchoring_keeps_half_real_and_takes_from_every_generation(real):
    parts = strategies.anchored(real, [marked(real, number) for number in (1, 2, 3, 4)])
    pooled = pooling.pool(parts, real, fewest=1)
    assert np.bincount(pooled.generation).tolist() == [100, 25, 25, 25, 25]


def test_verification_drops_the_unphysical_samples_only(real):
    samples = marked(real, 1)
    samples.vorticity[3] *= 3
    samples.vorticity[7] += samples.vorticity.std() * np.cos(7 * samples.x * 2 * np.pi / 16)
    (kept,) = strategies.verified(real, [samples])
    xr.testing.assert_identical(kept, samples.drop_isel(time=[3, 7]))


def test_correction_runs_the_solver_and_fresh_data_takes_as_long(real, training):
    later = greyswan.open_record(training).vorticity[0].values
    (static,) = strategies.corrected(real, [marked(real, 1)], "static")
    np.testing.assert_allclose(static.vorticity, later[5:105], atol=0.02)
    (dynamic,) = strategies.corrected(real, [marked(real, 1)], "dynamic")
    np.testing.assert_allclose(dynamic.vorticity, later[1:101], atol=0.02)
    assert reading.follows(dynamic).sum() == 80 and (dynamic.generation == 1).all()
    (new,) = strategies.fresh(real, [marked(real, 1)], "static")
    np.testing.assert_allclose(new.vorticity[:2], later[[104, 109]], atol=0.1)
    assert new.sizes["time"] == 100 and (new.generation == 0).all()


def test_a_lost_member_counts_as_collapse():
    steady = {"generation": 1, "lost_members": 0, "drift": {"tails": 0.09, "energy": -0.24}}
    lost = {"generation": 2, "lost_members": 1, "drift": None}
    assert collapse_of([steady]) is None
    assert collapse_of([steady, lost]) == {"generation": 2, "cause": "lost members"}


def test_requests_that_cannot_be_met_are_refused_before_training(
    record, truth, as_dataset, tmp_path
):
    for data, options, cause in [
        (record, {"strategy": "all-gen,best"}, "no strategy 'best'"),
        (as_dataset(record.vorticity.values[0]), {"strategy": "corrected"}, "names its flow"),
        (record, {"truth": truth, "return_period": 10_000}, "too short"),
        (truth, {}, "extremes only"),
    ]:
        with pytest.raises(GreyswanError, match=cause):
            greyswan.collapse(data, tmp_path / "out", **options)
        assert not (tmp_path / "out").exists()
