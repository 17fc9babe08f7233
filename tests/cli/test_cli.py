import inspect
import json
import logging
import subprocess
import sys

import pytest

import greyswan
from greyswan import progress
from greyswan.cli import commands


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_the_command_line_starts_without_heavy_imports():
    assert not modules_after("import greyswan.cli") & {
        "numpy",
        "torch",
        "numba",
        "xarray",
        "pydantic",
    }


def test_simulating_and_evaluating_do_not_wait_for_pytorch():
    assert "torch" not in modules_after("from greyswan import simulate, evaluate")


def test_the_numerical_core_knows_nothing_of_storage_or_settings():
    loaded = modules_after(
        "import greyswan.flow.kernel, greyswan.emulators.training, greyswan.stats.verdict"
    )
    assert not loaded & {"zarr", "pydantic", "greyswan.records", "greyswan.report"}


def test_emulators_never_see_the_equation():
    assert "greyswan.flow.equation" not in modules_after(
        "import greyswan.emulators.saved, greyswan.emulators.training"
    )


@pytest.mark.parametrize("name", sorted(set(greyswan.__all__) - {"GreyswanError", "open_record"}))
def test_each_command_offers_its_functions_options(name):
    offered = set(inspect.signature(getattr(commands, name)).parameters) - {"as_json"}
    assert offered == set(inspect.signature(getattr(greyswan, name)).parameters)


@pytest.mark.slow
def test_the_commands_work_on_a_py2d_folder(cli, py2d_run, tmp_path):
    folder, _ = py2d_run
    assert (
        cli("train", folder, "model", "--kind", "dynamic", "--epochs", 2, "--width", 8).returncode
        == 0
    )
    assert (
        cli(
            "sample", "model", "a.zarr", "--snapshots", 30, "--members", 2, "--spin-up", 5
        ).returncode
        == 0
    )
    result = cli("evaluate", "a.zarr", "--training", folder, "--report", "r.html", "--json")
    numbers = json.loads(result.stdout)
    assert (numbers["emulations"][0]["snapshots"], numbers["training"]["snapshots"]) == (60, 120)
    assert "At the right frequency? UNKNOWN" in cli("evaluate", "a.zarr").stdout
    assert (tmp_path / "r.html").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("simulate a --forcing 4", "forcing"),
        ("simulate a --snapshots many", "--snapshots"),
        ("simulate a --colour red", "--colour"),
        ("evaluate nowhere --json", "does not exist"),
        ("dataset C a", "A10x"),
    ],
)
def test_bad_input_gets_one_line_and_a_failure(cli, tmp_path, arguments, cause):
    result = cli(*arguments.split())
    assert result.returncode and not result.stdout and not list(tmp_path.iterdir())
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_progress_is_plain_lines_with_the_time_left_at_this_runs_pace(monkeypatch, capsys, caplog):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.track("work", 1000) as work:
        work.reach(500)
        for now[0] in (20.0, 21.0):
            work.advance(100)
    assert capsys.readouterr().err == "work: 60%, 80 s left\n"
    with caplog.at_level(logging.WARNING), progress.track("long work", 1000) as work:
        work.reach(0)
        now[0] += 36
        work.advance(1)
    assert "long work will take about 10.0 h" in caplog.text


def test_compiling_at_the_start_does_not_count_toward_the_pace(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.track("work", 32) as work:
        for now[0], done in ((0.0, 0), (9.0, 1), (12.0, 2)):
            work.reach(done)
    assert capsys.readouterr().err == "work: 6%, 90 s left\n"
