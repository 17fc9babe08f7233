import base64
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import greyswan
from greyswan import GreyswanError
from greyswan.flow.grid import Grid


@pytest.fixture(scope="module")
def second_run(shared, small):
    return greyswan.simulate(shared / "second.zarr", **small, members=8, snapshots=7000, seed=2)


@pytest.fixture(scope="module")
def short(training):
    return greyswan.open_record(training).isel(time=slice(200))


def answers(found):
    return [answer["answer"] for answer in found["verdict"].values()]


def test_a_second_solver_run_passes_and_its_events_recur_in_the_solver(second_run, truth, short):
    (found,) = greyswan.evaluate(second_run, truth=truth, training=short)["emulations"]
    assert answers(found) == ["yes", "yes", "yes"]
    assert found["tail_error"]["return_period"] == 1000
    assert len(found["events"]) == 18
    for event in found["events"]:
        assert event["looks_physical"]
        assert (
            event["replay"] is None
            or event["replay"].get("real_share")
            or event["replay"]["level"] == pytest.approx(event["level"], rel=1e-3)
        )


@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_scaled_tails_fail_by_the_scale(second_run, truth, factor):
    scaled = second_run.assign(vorticity=second_run.vorticity * factor)
    (found,) = greyswan.evaluate(scaled, truth=truth, return_period=100)["emulations"]
    assert answers(found) == ["no", "unknown", "no"]
    for tail in found["tail_error"]["tails"].values():
        assert tail["error"] == pytest.approx(factor - 1, abs=0.04)


def test_copies_of_the_record_are_caught_under_any_symmetry(short, truth):
    copies = short.assign(vorticity=1.1 * short.vorticity.roll(x=8))
    (found,) = greyswan.evaluate(copies, truth=truth, training=short)["emulations"]
    assert found["novelty"]["median"] == pytest.approx(0.1, abs=0.02)
    assert "copying" in found["verdict"]["beyond_the_record"]["reason"]


def test_grid_noise_is_not_taken_for_a_gray_swan(second_run, truth, short):
    spiked = second_run.isel(member=[0]).load()
    spiked.vorticity[0, 3000, 5, 5] = 1.5 * float(spiked.vorticity.max())
    (found,) = greyswan.evaluate(spiked, truth=truth, training=short)["emulations"]
    event = found["events"][0]
    assert (event["snapshot"], event["looks_physical"]) == (3000, False)
    assert event["replay"]["level"] < 0.7 * event["level"]
    assert "grid noise" in found["verdict"]["beyond_the_record"]["reason"]


def test_divergent_velocities_fail(short):
    grid = Grid(16, 16)
    u, v = grid.velocity(short.vorticity.values)
    leaky = short.assign(
        u=(short.vorticity.dims, u + 0.05 * np.sin(grid.x)), v=(short.vorticity.dims, v)
    )
    (found,) = greyswan.evaluate(leaky, training=short)["emulations"]
    assert "divergence" in found["verdict"]["stable_and_physical"]["reason"]


def test_without_a_truth_the_report_says_what_cannot_be_known(second_run, training, tmp_path):
    numbers = greyswan.evaluate(second_run, training=training, report=tmp_path / "r.html")
    (found,) = numbers["emulations"]
    assert found["verdict"]["right_frequency"]["passed"] is None
    assert found["tail_error"] is None and found["against_training"][-1]["return_period"] == 100
    assert "That takes a truth" in (tmp_path / "r.html").read_text()


def test_the_page_stands_alone_holds_the_numbers_and_keeps_names_as_text(training, truth, tmp_path):
    named = shutil.copytree(training, tmp_path / "_<script>$x^$.zarr")
    numbers = greyswan.evaluate(named, truth=truth, training=training, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(links) == 11 and all(link.startswith("data:") for link in links)
    assert json.loads(base64.b64decode(links[-1].split(",")[1])) == numbers
    assert page.index("Stable and physical?") < page.index("<img")


@pytest.mark.parametrize("snapshots", [1, 2, 7])
def test_the_shortest_records_still_get_a_page(short, tmp_path, snapshots):
    tiny = short.isel(time=slice(snapshots))
    (found,) = greyswan.evaluate(tiny, truth=tiny, training=tiny, report=tmp_path / "r.html")[
        "emulations"
    ]
    assert "too short" in found["verdict"]["right_frequency"]["reason"]


def test_requests_that_cannot_be_met_name_the_cause(short, truth, as_dataset, tmp_path):
    (tmp_path / "thesis.html").write_text("mine")
    for data, options, cause in [
        (as_dataset(np.ones((3, 8, 8))), {}, "one grid"),
        (short.assign_attrs(spacing=0.5), {}, "one spacing"),
        (short, {"return_period": 1000}, "needs 50,000"),
        (short, {"report": tmp_path / "thesis.html"}, "choose another name"),
        (tmp_path / "nowhere", {}, "does not exist"),
        (tmp_path / "thesis.html", {}, "no format"),
    ]:
        with pytest.raises(GreyswanError, match=cause):
            greyswan.evaluate(data, truth=truth, **options)
    assert (tmp_path / "thesis.html").read_text() == "mine"


def test_an_animation_is_the_same_replayed_as_stored(tmp_path, small):
    for name, slim in (("a", False), ("b", True)):
        greyswan.simulate(tmp_path / name, **small, members=2, snapshots=9, extremes_only=slim)
        greyswan.animate(tmp_path / name, tmp_path / f"{name}.gif", snapshots=4, member=1)
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 4
    with pytest.raises(GreyswanError, match="--overwrite"):
        greyswan.animate(tmp_path / "a", tmp_path / "a.gif")


def test_sharing_an_untypical_records_climate_is_not_copying(second_run, short, truth):
    weak_run, weak_record = (
        data.assign(vorticity=0.5 * data.vorticity) for data in (second_run.isel(member=[0]), short)
    )
    (found,) = greyswan.evaluate(weak_run, truth=truth, training=weak_record)["emulations"]
    assert found["novelty"]["median"] < 0.9 * found["novelty"]["truth"]["median"]
    assert "copying" not in found["verdict"]["beyond_the_record"]["reason"]


def test_a_record_of_many_members_is_set_against_its_own_end(short, as_dataset, training):
    fields = greyswan.open_record(training).vorticity[0].values.reshape(100, 20, 16, 16)
    many = as_dataset(fields, dims=("member", "time", "y", "x"))
    (found,) = greyswan.evaluate(short, training=many)["emulations"]
    assert found["novelty"]["own_end"]["nearest"] > 0.2
