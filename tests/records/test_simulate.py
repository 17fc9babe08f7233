import csv
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.flow.grid import Grid
from greyswan.outputs import produce
from greyswan.records import streaming
from greyswan.records.solver_source import SolverSource


def test_jets_has_the_reference_climate(tmp_path, reference_data):
    record = greyswan.simulate(tmp_path / "a.zarr", members=8, snapshots=8000, extremes_only=True)
    with (reference_data / "jets_levels.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if int(row["return_period"]) <= 100]
    assert len(rows) == 18
    for row in rows:
        peaks = abs(record[f"{row['variable']}_{row['tail']}"].values)
        # The reference has twenty times the snapshots, so this run's error is √20 times its own.
        tolerance = 4 * np.sqrt(21) * float(row["standard_error"])
        level = np.quantile(peaks, 1 - 1 / int(row["return_period"]))
        assert level == pytest.approx(abs(float(row["level"])), abs=tolerance)
    assert float(record.energy[:, :200].mean()) == pytest.approx(3.85, rel=0.06)


def test_the_paper_flow_starts_spun_up_with_unrelated_members(tmp_path):
    record = greyswan.simulate(tmp_path / "a.zarr", flow="paper", members=2, snapshots=300)
    np.testing.assert_allclose(record.energy.mean("time"), 11.7, rtol=0.06)
    assert abs(np.corrcoef(record.vorticity_max)[0, 1]) < 0.5


def test_plain_xarray_reads_a_record_whose_series_match_its_fields(tmp_path, small):
    greyswan.simulate(tmp_path / "a.zarr", **small, members=2, snapshots=700, velocity=True)
    record = xr.open_zarr(tmp_path / "a.zarr").load()
    assert record.vorticity.dims == ("member", "time", "y", "x")
    assert record.vorticity.dtype == np.float32
    np.testing.assert_allclose(record.time[:2], [0.06, 0.12])
    np.testing.assert_allclose(
        [record.u, record.v], Grid(16, 16).velocity(record.vorticity.values), atol=1e-5
    )
    for name in ("vorticity", "u", "v"):
        np.testing.assert_array_equal(record[f"{name}_max"], record[name].max(("y", "x")))
        np.testing.assert_array_equal(record[f"{name}_min"], record[name].min(("y", "x")))
        np.testing.assert_allclose(
            record.time_mean.sel(field=name), record[name].mean("time"), atol=1e-4
        )
    np.testing.assert_allclose(
        record.energy, ((record.u**2 + record.v**2) / 2).mean(("y", "x")), rtol=1e-5
    )
    np.testing.assert_allclose(
        record.enstrophy, (record.vorticity**2 / 2).mean(("y", "x")), rtol=1e-5
    )

    slim = greyswan.simulate(
        tmp_path / "b.zarr", **small, members=2, snapshots=700, extremes_only=True
    )
    assert "vorticity" not in slim
    xr.testing.assert_equal(slim, record[list(slim.variables)])


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_member_depends_on_its_seed_and_number_alone(tmp_path, small, backend):
    options = {**small, "snapshots": 20, "spin_up": 10, "backend": backend}
    five = greyswan.simulate(tmp_path / "a", **options, members=5, threads=2).vorticity.values
    two = greyswan.simulate(tmp_path / "b", **options, members=2, threads=1).vorticity.values
    other = greyswan.simulate(tmp_path / "c", **options, members=5, seed=1).vorticity.values
    np.testing.assert_array_equal(five[:2], two)
    assert len(np.unique(np.concatenate([five, other]), axis=0)) == 10


def test_snapshot_zero_is_one_spacing_after_the_initial_field(tmp_path, reference_data):
    initial = reference_data / "py2d_initial.npy"
    record = greyswan.simulate(
        tmp_path / "a", flow="paper", initial=initial, spin_up=0, snapshots=10, members=2
    )
    np.testing.assert_allclose(
        record.vorticity[0, 9], np.load(reference_data / "py2d_after_10.npy"), atol=1e-4
    )
    assert (record.vorticity[1] != record.vorticity[0]).any()


def test_observing_keeps_the_large_scales(tmp_path):
    options = {"grid": 32, "spin_up": 200, "snapshots": 3}
    whole = greyswan.simulate(tmp_path / "a", **options).vorticity.values
    coarse = greyswan.simulate(tmp_path / "b", **options, observe=12).vorticity.values
    fine, seen = Grid(32, 32), Grid(12, 12)
    np.testing.assert_allclose(
        coarse, seen.to_nodal(fine.resize(fine.to_modal(whole), seen)), atol=2e-5
    )


@pytest.mark.parametrize("calls", [1, 2, 4, 7])
def test_a_run_that_dies_resumes_to_the_same_record(tmp_path, small, monkeypatch, calls):
    options = {**small, "members": 3, "snapshots": 1200, "threads": 1}
    unbroken = greyswan.simulate(tmp_path / "a", **options)
    advance, counted = SolverSource.advance, []

    def dying(*arguments):
        counted.append(1)
        if len(counted) > calls:
            raise KeyboardInterrupt
        return advance(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(streaming, "TURN_SECONDS", 0)
        patch.setattr(SolverSource, "advance", dying)
        greyswan.simulate(tmp_path / "b", **options)
    with pytest.raises(GreyswanError, match="unfinished"):
        greyswan.open_record(tmp_path / "b")
    counted.clear()
    monkeypatch.setattr(SolverSource, "advance", lambda *a: counted.append(1) or advance(*a))
    xr.testing.assert_identical(greyswan.simulate(tmp_path / "b", **options), unbroken)
    assert len(counted) == 12 - calls


def test_memory_does_not_grow_with_the_fields(tmp_path, small):
    def peak(snapshots):
        tracemalloc.start()
        greyswan.simulate(tmp_path / str(snapshots), **small, snapshots=snapshots)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(10)
    assert peak(40_000) - peak(4_000) < 0.15 * 36_000 * 16 * 16 * 4


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_blow_up_names_the_remedy_and_leaves_the_old_record(
    tmp_path, small, smooth_field, backend
):
    old = greyswan.simulate(tmp_path / "a", **small, snapshots=5).load()
    wild = {
        "initial": smooth_field(Grid(16, 16), size=200),
        "step": 0.06,
        "spin_up": 0,
        "backend": backend,
    }
    for name in "ab":
        with pytest.raises(GreyswanError, match=r"blew up.*--step"):
            greyswan.simulate(tmp_path / name, **wild, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    xr.testing.assert_identical(greyswan.open_record(tmp_path / "a"), old)


def test_other_settings_overwrite_only_when_asked(tmp_path, small):
    out = tmp_path / "a.zarr"
    first = greyswan.simulate(out, **small, snapshots=5).load()
    with pytest.raises(GreyswanError, match=r"seed was 0, now 1.*--overwrite"):
        greyswan.simulate(out, **small, snapshots=5, seed=1)
    xr.testing.assert_identical(greyswan.simulate(out, **small, snapshots=5), first)
    assert greyswan.simulate(out, **small, snapshots=7, overwrite=True).sizes["time"] == 7
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("name", ["notes.txt", "settings.toml", "unfinished/thesis.tex"])
def test_a_folder_of_the_users_is_never_replaced(tmp_path, small, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine = 1")
    with pytest.raises(GreyswanError, match="not an output of greyswan"):
        greyswan.simulate(tmp_path, **small, overwrite=True)
    assert (tmp_path / name).read_text() == "mine = 1"


@pytest.mark.parametrize("seed", [0, 1])
def test_two_runs_cannot_write_one_output(tmp_path, seed):
    def work(folder):
        with pytest.raises(GreyswanError, match="another run"):
            produce(folder, {"greyswan": "test", "seed": seed}, work, overwrite=True)
        (folder / "result").touch()

    produce(tmp_path / "a", {"greyswan": "test", "seed": 0}, work, overwrite=False)
    assert (tmp_path / "a" / "result").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grid": 33}, "multiple of 2"),
        ({"grid": 1024}, "512"),
        ({"flow": "Jupiter"}, "'jets' or 'paper'"),
        ({"snapshots": 0}, "snapshots cannot be 0"),
        ({"reynolds": float("nan")}, "reynolds"),
        ({"grid": 16, "forcing": (8, 1)}, "cannot hold forcing"),
        ({"observe": 128}, "cannot observe"),
        ({"initial": np.zeros((16, 18))}, "square"),
        ({"initial": np.full((16, 16), np.nan)}, "finite"),
        ({"initial": "missing.npy"}, "cannot read"),
        ({"device": "abacus"}, "--device cpu"),
        ({"precision": "float64", "backend": "numba"}, "--backend torch"),
        ({"members": 10_000, "snapshots": 1_000_000}, "GB free"),
    ],
)
def test_bad_requests_name_their_cause_and_write_nothing(tmp_path, options, cause):
    with pytest.raises(GreyswanError, match=cause):
        greyswan.simulate(tmp_path / "a", **options)
    assert not list(tmp_path.iterdir())


def test_a_model_never_overwrites_its_own_training_record(tmp_path, small):
    greyswan.simulate(tmp_path / "a", **small, snapshots=64)
    with pytest.raises(GreyswanError, match="cannot replace each other"):
        greyswan.train(tmp_path / "a", tmp_path / "a", steps=1, overwrite=True)
