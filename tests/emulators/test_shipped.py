import numpy as np
import pytest

import greyswan
from greyswan.emulators.saved import SHIPPED, shipped
from greyswan.records import replaying


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_small_and_samples_the_jets_climate(name, tmp_path, monkeypatch):
    assert sum(file.stat().st_size for file in shipped(name).iterdir()) < 3e6
    monkeypatch.chdir(tmp_path)
    record = greyswan.sample(name, "out.zarr", members=8, snapshots=12)
    known_bias = 0.956 if "static" in name else 1
    assert float(record.energy.mean()) == pytest.approx(3.85 * known_bias, rel=0.05)
    assert float(np.median(record.v_max)) == pytest.approx(5.39, rel=0.08)
    assert replaying.model_of(record).emulator.kind == ("static" if "static" in name else "dynamic")


def test_a_folder_with_a_shipped_name_comes_first(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jets-dynamic").symlink_to(models["static"])
    assert greyswan.sample("jets-dynamic", "out.zarr", members=1, snapshots=1).sizes["x"] == 16
