"""What the streaming loop does with members that blow up."""

from typing import ClassVar

import numpy as np
import pytest

import greyswan
from greyswan.fields.declaration import Declaration
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.records.store import Plan
from greyswan.records.writing import write_record

GRID, TIME = Grid(8, 8), np.arange(1000)


class Scripted:
    """Each member is cos x times its amplitudes, so its enstrophy is a quarter of their square."""

    group, block = 2, 64
    largest: ClassVar = {"energy": 0.26, "enstrophy": 0.26}

    def __init__(self, *amplitudes):
        self.amplitudes = np.array(amplitudes, "f4")

    def start(self, members):
        return {}

    def advance(self, state, members, first, count):
        wave = (np.cos(GRID.x) * np.ones((8, 1))).astype("f4")
        return {"vorticity": self.amplitudes[members, first : first + count, None, None] * wave}


def record_of(path, *amplitudes, sequential=True):
    declared = Declaration(grid=GRID, spacing=1.0, symmetries=Symmetries(), sequential=sequential)
    plan = Plan(
        declaration=declared, members=len(amplitudes), time=TIME + 1.0, stored=("vorticity",)
    )
    return write_record(path, Scripted(*amplitudes), plan, {"greyswan": "test"}, overwrite=False)


def test_a_blow_up_is_reported_and_never_counted_but_a_strong_event_is(tmp_path):
    strong, growing = np.where(TIME == 300, 3.2, 1), np.maximum(1, 1.1 ** (TIME - 600.0))
    record = record_of(tmp_path / "a", strong, growing, np.where(TIME == 50, np.nan, 1))
    assert record.lost_at.values.tolist() == [-1, 613, 50]
    assert record.valid.values.tolist() == [1000, 501, 0]
    assert float(record.vorticity[1].max()) == float(record.vorticity_max[1].max()) == 1

    record_of(tmp_path / "calm", np.ones(1000))
    for data in (tmp_path / "a", record):
        (found,) = greyswan.evaluate(data, training=tmp_path / "calm", report=tmp_path / "r.html")[
            "emulations"
        ]
        assert found["lost_members"] == 2
        assert found["verdict"]["stable_and_physical"]["answer"] == "no"
        assert found["strongest"]["vorticity_max"] == pytest.approx(3.2)
        assert found["beyond_record"]["vorticity_max"]["count"] == 1
        assert {event["member"] for event in found["events"]} == {0}
        assert found["snapshots"] == 1501


def test_a_static_member_keeps_every_sample_before_its_loss(tmp_path):
    record = record_of(tmp_path / "a", np.where(TIME == 700, 1e30, 1), sequential=False)
    assert record.valid.values.tolist() == record.lost_at.values.tolist() == [700]


def test_a_report_is_still_written_when_every_member_is_lost(tmp_path):
    record_of(tmp_path / "a", np.full(1000, np.nan))
    record_of(tmp_path / "calm", np.ones(1000))
    for references in ({}, {"truth": tmp_path / "calm", "training": tmp_path / "calm"}):
        (found,) = greyswan.evaluate(tmp_path / "a", **references, report=tmp_path / "r.html")[
            "emulations"
        ]
        assert not any(answer["passed"] for answer in found["verdict"].values())
        assert "1 of 1 members were lost" in (tmp_path / "r.html").read_text()
