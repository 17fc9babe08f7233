"""Records and models as they were stored: old ones open whole, and spoiled ones never mislead."""

import json
import os
import re
import shutil

import numpy as np
import pytest
import torch
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.commands.sample import load_model
from greyswan.emulators.emulator import Noise

MODELS = "static", "dynamic", "hybrid", "gridded"
SPOILED = int(os.environ.get("GREYSWAN_SPOILED_FILES", "12"))


class Fixed(Noise):
    """The same numbers in every version of NumPy and PyTorch."""

    used = 0

    def normal(self, *shape):
        places = torch.arange(self.used, self.used + int(np.prod(shape)), dtype=torch.float64)
        self.used += len(places)
        return (2**0.5 * torch.sin(places**2)).float().reshape(1, *shape)

    def coins(self):
        return torch.tensor([True])


def drawn(folder):
    emulator = load_model(folder, "cpu").emulator
    state = emulator.encode(emulator.starts[:1]) if emulator.kind == "dynamic" else None
    with torch.no_grad():
        return emulator.decode(emulator.draw(state, Fixed([None], emulator.device))).numpy()


def contents(path):
    with greyswan.open_record(path) as record:
        return {name: float(np.nansum(abs(values))) for name, values in record.data_vars.items()}


@pytest.fixture
def stored(reference_data, tmp_path):
    shutil.unpack_archive(reference_data / "format_1.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["flow.zarr", "fields.nc"])
def test_a_record_of_version_1_opens_whole(stored, name):
    held = json.loads((stored / "held.json").read_text())[name]
    assert contents(stored / name) == pytest.approx(held, rel=1e-5)
    assert greyswan.evaluate(stored / name)["emulations"][0]["snapshots"] == 64


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_version_1_draws_what_it_drew(stored, name):
    expected = np.load(stored / f"{name}.npy")
    np.testing.assert_allclose(drawn(stored / name), expected, atol=0.02 * np.nanstd(expected))


def test_a_file_of_rare_events_of_version_1_is_read(stored):
    (found,) = greyswan.evaluate(stored / "flow.zarr", rare=stored / "rare.nc")["rare"]
    assert found["lower"] < found["probability"] < found["upper"] and found["level"] == 5


@pytest.mark.parametrize("name", ["flow.zarr", "dynamic"])
def test_a_missing_or_truncated_file_changes_nothing_or_gets_one_line(stored, name):
    def use():
        if name == "dynamic":
            return drawn(stored / name).tolist()
        return greyswan.evaluate(stored / name, observable="u:mean")

    whole, refused = use(), 0
    files = sorted(path for path in (stored / name).rglob("*") if path.is_file())
    cases = [(file, share) for file in files for share in (None, 0, 0.5)]
    for index in np.random.default_rng(0).permutation(len(cases))[:SPOILED]:
        file, share = cases[index]
        content = file.read_bytes()
        file.unlink() if share is None else file.write_bytes(content[: int(share * len(content))])
        try:
            assert use() == whole, cases[index]
        except GreyswanError:
            refused += 1
        file.write_bytes(content)
    assert refused


def test_what_is_foreign_or_too_new_is_named_as_such(stored):
    (stored / "cut.nc").write_bytes((stored / "fields.nc").read_bytes()[:20_000])
    torch.save({}, stored / "pickled.pt")
    newer = greyswan.open_record(stored / "flow.zarr").assign_attrs(format_version=2)
    for use, given, cause in (
        (greyswan.evaluate, stored / "cut.nc", "truncated"),
        (greyswan.evaluate, stored / "static", "holds no data"),
        (greyswan.evaluate, stored / "pickled.pt", "no format"),
        (greyswan.evaluate, newer, "upgrade"),
        (drawn, stored / "flow.zarr", "not a model"),
        (drawn, stored / "pickled.pt", "not a model"),
    ):
        with pytest.raises(GreyswanError, match=cause):
            use(given)


def test_names_and_attributes_from_a_file_stay_text_in_reports(tmp_path):
    text, values = "<script>$\\no$", np.random.default_rng(0).normal(size=(400, 1, 1))
    time = "time", np.arange(400), {"units": text}
    field = ("time", "y", "x"), values, {"units": text, "long_name": text}
    path = tmp_path / "<script>.nc"
    xr.Dataset({text: field}, {"time": time}, {"source": text}).to_netcdf(path, engine="h5netcdf")
    for command in (greyswan.evaluate, greyswan.levels):
        command(path, report=tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "&lt;script&gt;" in page and not re.search("<script", page)
