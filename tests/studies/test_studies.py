import json

import pytest

import greyswan
from greyswan import GreyswanError
from greyswan.commands.dataset import recipe
from greyswan.studies import demo
from greyswan.studies.design import locate, read_design

STUDY = """
title = "<b>Small</b>"
seeds = [0, 1]
return_period = 10
[truth]
grid = 16
reynolds = 40
beta = 0
spin_up = 500
members = 2
extremes_only = true
[datasets.mine]
path = "{training}"
[train]
steps = 60
width = 8
[sample.static]
members = 2
snapshots = 60
[sample.dynamic]
members = 2
snapshots = 250
spin_up = 5
[collapse]
datasets = ["mine"]
strategy = "real-share"
generations = 2
steps = 2
"""


@pytest.fixture
def study_file(tmp_path, training):
    (tmp_path / "small.toml").write_text(STUDY.format(training=training.as_posix()))
    return tmp_path / "small.toml"


@pytest.mark.slow
def test_a_study_shows_every_seed_and_never_redoes_a_task(study_file, tmp_path, cli):
    out = tmp_path / "out"
    assert (
        "train mine-dynamic-1" in cli("study", study_file, out, "--dry-run").stdout
        and not out.exists()
    )
    numbers = greyswan.study(study_file, out)
    assert len(numbers["runs"]) == 4
    (lineage,) = numbers["collapse"]
    assert lineage["strategies"]["real-share"]["generations"][1]["training_snapshots"] == 4000
    for kind in ("static", "dynamic"):
        runs = sorted(
            (run for run in numbers["runs"] if run["kind"] == kind),
            key=lambda run: run["validation_error"],
        )
        assert [run["best"] for run in runs] == [True, False]
        assert runs[0]["anomaly_tail_error"]["return_period"] == 10
    assert "&lt;b&gt;Small" in (out / "report.html").read_text()
    assert b"/Count 3" in (out / "figures.pdf").read_bytes()

    def stamps():
        return {
            path: path.stat().st_mtime_ns
            for path in out.glob("*/**/*")
            if path.is_file() and path.stem != "report"
        }

    before = stamps()
    assert greyswan.study(study_file, out, dry_run=True)["seconds"] == 0
    assert (
        greyswan.study(out / "study.toml", out)
        == numbers
        == json.loads((out / "report.json").read_text())
    )
    assert stamps() == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seeds", "seed", "seed is not a known setting"),
        ("width", "widht", "train.widht is not a known"),
        ("snapshots = 250", "snapshots = -1", "sample.dynamic.snapshots cannot be -1"),
        ("steps = 60", "seed = 3", "set by the study"),
        ("datasets.mine", 'datasets."../up"', "plain name"),
        ("[truth]", "[truth", "not valid TOML"),
        ('["mine"]', '["yours"]', "add a table"),
        ("real-share", "real", "no strategy"),
        ("grid = 16", 'recipe = "C"', "no dataset named"),
        ("return_period = 10", "return_period = 1000", "too short"),
    ],
)
def test_a_mistake_in_a_study_stops_it_before_any_work(study_file, tmp_path, old, new, cause):
    study_file.write_text(study_file.read_text().replace(old, new))
    with pytest.raises(GreyswanError, match=cause):
        greyswan.study(study_file, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_papers_study_is_its_size_and_says_what_that_costs(study_file, tmp_path):
    design = read_design(locate("paper"))
    assert (list(design.datasets), len(design.seeds)) == (["A", "B", "A10x"], 4)
    assert (
        design.sample["static"] == design.sample["dynamic"] == {"members": 5, "snapshots": 250_000}
    )
    assert read_design(locate("laptop")).datasets == design.datasets
    for name in ("paper", "collapse"):
        table = read_design(locate(name)).collapse
        assert (table.datasets, table.options["generations"]) == (["B"], 10)
    assert design.collapse.options["epochs"] == 800
    study_file.write_text(
        study_file.read_text().replace("steps = 60", 'model = "paper"').replace("= 250", "= 250000")
    )
    assert "865 GPU-hours" in greyswan.study(study_file, tmp_path / "out", dry_run=True)["notes"][0]


def test_dataset_b_is_still_spinning_up_and_a10x_contains_a(tmp_path):
    assert float(greyswan.dataset("b", tmp_path / "B").energy.mean()) == pytest.approx(4, rel=0.15)
    assert recipe("A10x") == {**recipe("A"), "snapshots": 25_000}


def test_the_demo_writes_its_report_and_figure(tmp_path, small, monkeypatch):
    monkeypatch.setattr(demo, "TRAINING", {**small, "snapshots": 200})
    monkeypatch.setattr(demo, "TRUTH", {**small, "snapshots": 2000, "seed": 1})
    monkeypatch.setattr(demo, "SNAPSHOTS", {"static": 8, "dynamic": 8})
    monkeypatch.setattr(demo, "MINUTES", 0.01)
    numbers = greyswan.demo(tmp_path)
    assert [found["kind"] for found in numbers["emulations"]] == ["static", "dynamic"]
    assert json.loads((tmp_path / "report.json").read_text()) == numbers
    assert (tmp_path / "return_periods.png").read_bytes().startswith(b"\x89PNG")
