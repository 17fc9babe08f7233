import logging
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr

import greyswan
from greyswan import GreyswanError
from greyswan.flow.grid import Grid
from greyswan.records import reading

# No two sides are equal, so that swapped axes show.
FIELDS = np.random.default_rng(0).normal(280, 5, (12, 5, 7)).astype(np.float32)
CFTIME = xr.coders.CFDatetimeCoder(use_cftime=True)
DAYS = {"units": "days since 2290-01-01", "calendar": "360_day"}


def climate(fields=FIELDS, first=0):
    coordinates = {
        "time": ("time", 15.0 + 30 * np.arange(first, first + len(fields)), DAYS),
        "lat": ("lat", np.linspace(0, 80, 5), {"units": "degrees_north"}),
        "lon": ("lon", 10.0 * np.arange(7), {"units": "degrees_east"}),
    }
    return xr.Dataset({"tas": (("time", "lat", "lon"), fields.copy(), {"units": "K"})}, coordinates)


def only(record):
    (name,) = reading.field_names(record)
    return record[name].values


def save_hdf5(path, name="run/tas", values=FIELDS, **options):
    with h5py.File(path, "w", **options) as file:
        file[name] = values


def save_matlab(path):
    save_hdf5(path, "tas", FIELDS.transpose(1, 2, 0).T, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize(
    ("name", "save", "dims"),
    [
        ("a.nc", lambda p: climate().to_netcdf(p, engine="scipy"), None),
        ("a.nc", lambda p: climate().transpose("lon", ...).to_netcdf(p, engine="h5netcdf"), None),
        ("a.nc", lambda p: climate().isel(lat=slice(None, None, -1)).to_netcdf(p), None),
        ("a.nc", lambda p: climate().isel(time=slice(None, None, -1)).to_netcdf(p), None),
        ("a.nc", lambda p: climate().expand_dims(height=[2.0], axis=1).to_netcdf(p), None),
        ("a.zarr", lambda p: climate().to_zarr(p, zarr_format=2), None),
        ("a.zarr", lambda p: climate().to_zarr(p, zarr_format=3, consolidated=False), None),
        ("a.zarr", lambda p: zarr.save_array(p, FIELDS), "time,y,x"),
        ("a.npy", lambda p: np.save(p, FIELDS.transpose(0, 2, 1)), "time,x,y"),
        ("a.npz", lambda p: np.savez_compressed(p, tas=FIELDS, time=np.arange(12)), "time,y,x"),
        ("a.mat", lambda p: scipy.io.savemat(p, {"tas": FIELDS.T, "n": 3}), "x,y,time"),
        ("a.mat", save_matlab, "y,x,time"),
        ("a.h5", save_hdf5, "time,y,x"),
    ],
)
def test_every_format_gives_the_same_fields_and_bare_axes_are_asked_for(tmp_path, name, save, dims):
    save(tmp_path / name)
    record = greyswan.open_record(tmp_path / name, dims=dims)
    np.testing.assert_array_equal(only(record), FIELDS[None])
    (variable,) = record.data_vars.values()
    np.testing.assert_array_equal(variable[0, [7, 2, 3], 1], FIELDS[[7, 2, 3], 1])
    if dims:
        with pytest.raises(GreyswanError, match="--dims"):
            greyswan.open_record(tmp_path / name)
    if (tmp_path / name).is_file():
        cut = tmp_path / f"cut-{name}"
        cut.write_bytes((tmp_path / name).read_bytes()[:-700])
        with pytest.raises(GreyswanError, match="truncated"):
            greyswan.convert(cut, tmp_path / "out", dims=dims)
        assert not (tmp_path / "out").exists()


def test_the_well_gives_members_components_and_periodic_axes(tmp_path):
    vectors = np.stack([FIELDS, 2 * FIELDS], axis=-1).transpose(0, 2, 1, 3)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for name, size in {"time": 12, "x": 7, "y": 5}.items():
            file[f"dimensions/{name}"] = np.float32(0.1) * np.arange(size, dtype="f4")
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        file["t0_fields/depth"] = np.ones((2, 7, 5))
        file["t0_fields/depth"].attrs["time_varying"] = False
        file["t1_fields/velocity"] = [vectors, vectors + 1]
        side = file.create_group("boundary_conditions/x")
        side.attrs.update(bc_type="PERIODIC", associated_dims=["x"])
    record = greyswan.open_record(tmp_path / "a.hdf5")
    assert list(record) == ["u", "v"] and (record.periodic, record.spacing) == ("x", 0.1)
    np.testing.assert_array_equal(record.v[1], 2 * FIELDS + 1)


def test_many_files_keep_their_calendar_and_report_repeats_and_gaps(tmp_path, caplog):
    (folder := tmp_path / "run").mkdir()
    climate(FIELDS[:5], 200).to_netcdf(folder / "b.nc", engine="scipy")
    later = climate(FIELDS[4:], 204).drop_isel(time=3)
    units = {**DAYS, "units": "hours since 2300-01-01"}
    later.assign_coords(time=("time", 24 * (later.time.values - 3600), units)).to_netcdf(
        folder / "a.nc"
    )
    with caplog.at_level(logging.INFO):
        greyswan.convert(folder, tmp_path / "out.nc")
    assert "1 gap; 2307-01-16 repeated" in caplog.text
    plain = xr.open_dataset(tmp_path / "out.nc", decode_times=CFTIME)
    assert plain.time.values[0].calendar == "360_day" and plain.time.dt.year[0] == 2306
    assert plain.tas.units == "K" and plain.tas.shape == (1, 11, 5, 7)
    np.testing.assert_array_equal(plain.tas[0, :4], FIELDS[:4])
    assert np.flatnonzero(~reading.follows(greyswan.open_record(tmp_path / "out.nc"))).tolist() == [
        0,
        7,
    ]


def test_files_of_the_same_times_are_members_or_variables(tmp_path):
    for name, data in {"r2": climate(), "r10": climate(FIELDS + 1)}.items():
        data.to_netcdf(tmp_path / f"tas_{name}.nc")
        data.rename(tas="pr").to_netcdf(tmp_path / f"pr_{name}.nc")
    record = greyswan.open_record(tmp_path / "*.nc")
    assert set(record) == {"pr", "tas"}
    np.testing.assert_array_equal(record.tas, [FIELDS, FIELDS + 1])


def test_packing_is_not_inherited_and_levels_are_variables(tmp_path):
    packed = climate().expand_dims(level=[500, 850])
    packed.tas.encoding = {"dtype": "i2", "scale_factor": 1e-3, "add_offset": 280, "_FillValue": -1}
    packed.to_netcdf(tmp_path / "a.nc")
    edited = xr.load_dataset(tmp_path / "a.nc", decode_times=CFTIME)
    edited.tas[1, 0, 0, 0] = 400
    assert greyswan.convert(edited, tmp_path / "b.nc").tas_850_max.max() == 400
    chosen = greyswan.open_record(tmp_path / "a.nc", select="level=850")
    np.testing.assert_allclose(chosen.tas[0], FIELDS, atol=1e-3)


def test_masks_and_empty_frames_spoil_nothing_and_means_go_by_area(tmp_path):
    data = climate()
    data.tas[:, 1, 2], data.tas[0] = np.nan, 1e20
    record = greyswan.convert(data, tmp_path / "a")
    clean = data.tas[1:]
    np.testing.assert_array_equal(record.tas_max[0], [np.nan, *clean.max(("lat", "lon")).values])
    by_area = clean.weighted(np.cos(np.radians(data.lat))).mean(("lat", "lon"))
    np.testing.assert_allclose(record.tas_mean[0, 1:], by_area, rtol=1e-6)
    np.testing.assert_allclose(record.time_deviation[0, 0], clean.std("time"), rtol=1e-4)
    assert greyswan.evaluate(tmp_path / "a")["emulations"][0]["snapshots"] == 11


def test_zeros_in_zarr_2_stay_zeros(tmp_path):
    array = zarr.open_group(tmp_path / "a", zarr_format=2).create_array(
        "pr", data=np.zeros((3, 2, 2)), fill_value=0
    )
    array.attrs["_ARRAY_DIMENSIONS"] = ["time", "y", "x"]
    assert (only(greyswan.open_record(tmp_path / "a")) == 0).all()


def test_velocities_are_a_flow_only_if_they_have_no_divergence(smooth_field):
    grid = Grid(16, 16)
    u, v = grid.velocity(np.array([smooth_field(grid, seed) for seed in range(3)]))
    options = {"dims": "time,part,y,x", "variables": "u,v", "periodic": "x,y"}
    assert greyswan.open_record(np.stack([u, v], 1), **options).incompressible
    for other in (u + 0.05 * np.sin(grid.x), u + 1):
        assert not greyswan.open_record(np.stack([other, v], 1), **options).incompressible


def test_names_that_records_need_are_set_apart(tmp_path):
    data = climate().assign(tas_max=lambda d: d.tas + 1, valid=lambda d: d.tas + 2)
    record = greyswan.convert(data, tmp_path / "a")
    np.testing.assert_allclose(record.tas_max__max - record.tas_max, 1, atol=1e-4)
    assert record.variables["valid_"].ndim == 4


def clouded(data):
    data.tas[5, 0, 0] = np.nan
    return data


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda d: d.isel(time=0), {}, "no time axis"),
        (lambda d: d.isel(time=slice(0)), {}, "no snapshots"),
        (lambda d: d * np.nan, {}, "all of tas .* is missing"),
        (clouded, {}, "change at 2290-06-16"),
        (lambda d: d.rename(lat="j").drop_vars("j"), {}, "--dims"),
        (lambda d: d.assign(u=d.tas.rename(lon="x")), {}, "different grids"),
        (lambda d: d, {"variables": "pr"}, "choose from tas"),
        (lambda d: d, {"periodic": "x"}, "not a whole period"),
        (lambda d: d, {"symmetries": "x"}, "needs it to be periodic"),
        (lambda d: d, {"period": "1990,2000"}, "runs from 2290"),
        (lambda d: d, {"spacing": 2}, "drop --spacing"),
    ],
)
def test_bad_data_gets_its_cause_and_leaves_nothing(tmp_path, spoil, options, cause):
    with pytest.raises(GreyswanError, match=cause):
        greyswan.convert(spoil(climate()), tmp_path / "out.nc", **options)
    assert not list(tmp_path.iterdir())


def test_a_netcdf_file_is_replaced_only_if_ours_and_asked(tmp_path):
    climate().to_netcdf(tmp_path / "mine.nc")
    with pytest.raises(GreyswanError, match="not an output of greyswan"):
        greyswan.convert(climate(), tmp_path / "mine.nc", overwrite=True)
    greyswan.convert(climate(), tmp_path / "a.nc")
    with pytest.raises(GreyswanError, match="--overwrite"):
        greyswan.convert(climate(FIELDS + 1), tmp_path / "a.nc")
    replaced = greyswan.convert(climate(FIELDS + 1), tmp_path / "a.nc", overwrite=True)
    np.testing.assert_array_equal(replaced.tas[0], FIELDS + 1)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(GreyswanError, match="never loaded"):
        greyswan.open_record(tmp_path / "a.npy")


def test_a_longer_record_takes_no_more_memory(tmp_path):
    peaks = []
    for count in (300, 3000):
        fields = np.random.default_rng(0).random((count, 64, 64), np.float32)
        xr.Dataset({"a": (("time", "y", "x"), fields)}).to_netcdf(tmp_path / f"{count}.nc")
        tracemalloc.start()
        greyswan.evaluate(tmp_path / f"{count}.nc")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0] and peaks[1] < fields.nbytes / 2
