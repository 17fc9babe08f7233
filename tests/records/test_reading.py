import json
import shutil

import numpy as np
import pytest
import scipy.io
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.commands.examples import read_examples
from greyswan.commands.judging import Subject
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.records import reading, replaying


def test_a_py2d_folder_is_read_in_time_order_with_its_symmetries(py2d_run, tmp_path):
    folder, fields = py2d_run
    record = greyswan.convert(folder, tmp_path / "a.zarr")
    np.testing.assert_array_equal(record.vorticity[0], fields)
    declared = reading.declaration_of(record)
    assert declared.spacing == 0.06
    assert declared.symmetries == Symmetries(repeats=(4, 2), mirror=(1 / 8, 1 / 4))
    assert reading.fingerprint(greyswan.open_record(folder / "data")) == reading.fingerprint(record)


@pytest.mark.parametrize(
    "respell",
    [
        str.upper,
        lambda t: t.replace("\n", "\r\n\r\n"),
        lambda t: "\ufeff" + t,
        lambda t: "My run\n" + t + t,
    ],
)
def test_py2d_parameters_survive_editors_and_resumed_runs(py2d_run, respell):
    folder, _ = py2d_run
    clean, file = greyswan.open_record(folder).attrs, folder / "parameters.txt"
    file.write_text(respell(file.read_text()), encoding="utf-8")
    assert greyswan.open_record(folder).attrs == clean


def save(folder, number, **values):
    scipy.io.savemat(
        folder / "data" / f"{number}.mat",
        {"Omega": np.ones((16, 16)), "time": 0.06 * number} | values,
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: (f / "parameters.txt").unlink(), "symmetries are unknown"),
        (
            lambda f: (f / "parameters.txt").write_text("Reynolds Number (Re): 5"),
            "no number for alpha",
        ),
        (
            lambda f: (f / "parameters.txt").write_text(
                (f / "parameters.txt").read_text() + "x (fkx): 3"
            ),
            "fkx changed",
        ),
        (
            lambda f: (f / "data" / "7.mat").write_bytes((f / "data" / "7.mat").read_bytes()[:900]),
            r"cannot read.*7\.mat",
        ),
        (lambda f: save(f, 120, Omega=np.full((16, 16), np.nan)), r"120\.mat.*blew up"),
        (lambda f: save(f, 9, Omega=np.ones((32, 32))), r"9\.mat has the wrong shape"),
        (lambda f: save(f, 50, time=0.06), "mixes runs"),
    ],
)
def test_a_spoiled_py2d_folder_names_the_cause(py2d_run, tmp_path, spoil, cause):
    spoil(py2d_run[0])
    with pytest.raises(GreyswanError, match=cause):
        greyswan.convert(py2d_run[0], tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists()


def test_training_windows_never_span_a_gap(py2d_run):
    folder, _ = py2d_run
    (folder / "data" / "11.mat").unlink()
    examples, _ = read_examples(greyswan.open_record(folder))
    assert set(range(117)) - set(examples.starts(3)) == {8, 9}


def test_training_windows_never_span_two_members(tmp_path, small):
    examples, _ = read_examples(greyswan.simulate(tmp_path / "a", **small, members=2, snapshots=40))
    assert set(range(79)) - set(examples.starts(2)) == {39}


@pytest.mark.parametrize("dims", [("time", "y", "x"), ("x", "time", "y")])
def test_axes_are_found_by_name(as_dataset, tmp_path, dims):
    x = Grid(6, 10).x
    data = as_dataset(np.cos(2 * x) * np.ones((3, 6, 1))).transpose(*dims)
    record = greyswan.convert(data, tmp_path / "a")
    np.testing.assert_allclose(record.time_mean[0, 1], 0, atol=1e-6)
    np.testing.assert_allclose(
        record.time_mean[0, 2], np.sin(2 * x) / 2 * np.ones((6, 1)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d: d.rename(x="dim_2"), "--dims"),
        (lambda d: d.assign_attrs(periodic="x"), "declared incompressible needs"),
        (lambda d: d.assign_attrs(format_version=2), "upgrade"),
        (lambda d: d.where(d.time > 0), "missing or infinite"),
    ],
)
def test_a_dataset_is_never_guessed_at(as_dataset, tmp_path, spoil, cause):
    with pytest.raises(GreyswanError, match=cause):
        greyswan.convert(spoil(as_dataset(np.ones((3, 8, 8)))), tmp_path / "a")


def test_zeros_stay_zeros(as_dataset, tmp_path):
    greyswan.convert(as_dataset(np.zeros((600, 8, 8))), tmp_path / "a")
    record = xr.open_zarr(tmp_path / "a")
    assert (record.vorticity == 0).all() and (record.u_max == 0).all()


@pytest.mark.parametrize("chunk", ["u_max/c/0/0", "power/c/0/0/0/0", "vorticity/c/0/1/0/0"])
@pytest.mark.parametrize(
    "damage", [lambda f: f.unlink(), lambda f: f.write_bytes(f.read_bytes()[:100])]
)
def test_missing_and_truncated_chunks_never_count_as_data(training, tmp_path, chunk, damage):
    copy = shutil.copytree(training, tmp_path / "a")
    damage(copy / chunk)
    with pytest.raises(GreyswanError, match=r"damaged|missing"):
        greyswan.evaluate(training, training=copy)


def test_an_edited_dataset_is_summarised_afresh(training, truth):
    record = greyswan.open_record(training).isel(time=slice(100))
    doubled = Subject(record.assign(vorticity=2 * record.vorticity)).record
    np.testing.assert_allclose(doubled.u_max, 2 * record.u_max, rtol=1e-5)
    with pytest.raises(GreyswanError, match="cut in time"):
        greyswan.evaluate(greyswan.open_record(truth).isel(time=slice(100)))


def test_replayed_anomalies_equal_those_of_stored_fields(tmp_path, small, smooth_field):
    options = {**small, "members": 2, "snapshots": 700, "initial": smooth_field(Grid(16, 16))}
    stored = greyswan.simulate(tmp_path / "a", **options, velocity=True)
    slim = greyswan.simulate(tmp_path / "b", **options, extremes_only=True)
    for found in (
        replaying.anomalies(stored),
        replaying.anomalies(slim),
        replaying.anomalies(slim),
    ):
        for name in ("vorticity", "u"):
            expected = (stored[name] - stored[name].mean("time")).max(("y", "x"))
            np.testing.assert_allclose(found[f"{name}_max"], expected, atol=1e-4)
    json.dumps(greyswan.evaluate(tmp_path / "b", anomalies=True), allow_nan=False)


def test_a_replay_that_strays_is_refused(tmp_path, small):
    record = greyswan.simulate(tmp_path / "a", **small, snapshots=50, extremes_only=True)
    settings = tmp_path / "a" / "settings.toml"
    settings.write_text(settings.read_text().replace("seed = 0", "seed = 1"))
    with pytest.raises(GreyswanError, match="does not replay exactly"):
        replaying.anomalies(record)
