"""Kills, Ctrl-C, a full disk and rival runs, at seeded random moments of every long command."""

import json
import multiprocessing
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import greyswan
from greyswan import GreyswanError
from greyswan.commands.sample import load_model

SEED = int(os.environ.get("GREYSWAN_MISHAP_SEED", "0"))
FLOW = "--grid 16 --reynolds 40 --beta 0 --spin-up 100 --members 2 --snapshots 600"
STUDY = """
kinds = ["static"]
return_period = 2
anomalies = false
truth = {grid = 16, reynolds = 40, beta = 0, spin_up = 100, snapshots = 250}
datasets.own = {grid = 16, reynolds = 40, beta = 0, spin_up = 100, snapshots = 64, seed = 1}
train = {steps = 3, width = 4}
sample.static = {members = 1, snapshots = 32}
collapse = {datasets = ["own"], generations = 2}
"""
COMMANDS = {
    "simulate": f"simulate out {FLOW}",
    "netcdf": f"simulate out.nc {FLOW}",
    "overwrite": f"simulate out {FLOW} --overwrite",
    "convert": "convert ../record out",
    "train": "train ../record out --steps 4 --width 4 --best-of 2",
    "sample": "sample ../model out --members 2 --snapshots 20 --spin-up 4",
    "study": "study ../study.toml out",
}


@pytest.fixture(scope="module")
def launch():
    """Starts commands in processes that have already imported everything."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        import mishaps

        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["greyswan.studies.study", "torch._dynamo"])

        def start(folder, command, mishap="kill", moment=-1, log="log"):
            folder.mkdir(exist_ok=True)
            arguments = folder, command.split(), mishap, moment, folder.with_suffix(f".{log}")
            process = context.Process(target=mishaps.run, args=arguments)
            process.start()
            return process

        yield start


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("mishaps")
    record = greyswan.simulate(folder / "record", **small, members=2, snapshots=64, seed=5)
    greyswan.train(record, folder / "model", kind="dynamic", steps=2, width=4)
    (folder / "study.toml").write_text(STUDY)
    return folder


def status(process):
    process.join(200)
    return process.exitcode


def complaints(log):
    lines = log.read_text().splitlines()
    assert "Traceback" not in "".join(lines), "\n".join(lines)
    return [line for line in lines if line.startswith("greyswan:")]


def result(folder, name):
    """What a reader of the output gets."""
    out = folder / ("out.nc" if name == "netcdf" else "out")
    if name == "study":
        return xr.Dataset(attrs={"report": json.loads((out / "report.json").read_text())})
    if name == "train":
        return xr.Dataset(attrs={"weights": load_model(out, "cpu").fingerprint})
    with greyswan.open_record(out) as record:
        return record.load()


@pytest.mark.parametrize("name", COMMANDS)
def test_after_any_mishaps_the_same_command_ends_as_an_unbroken_run(launch, inputs, name):
    calm, stormy = (inputs / f"{name}-{weather}" for weather in ("calm", "stormy"))
    for folder in (calm, stormy) * (name == "overwrite"):
        shutil.copytree(inputs / "record", folder / "out")
    assert status(launch(calm, COMMANDS[name])) == 0, complaints(calm.with_suffix(".log"))
    whole, changes = result(calm, name), int(calm.with_suffix(".changes").read_text())
    allowed = [whole, *([result(stormy, name)] if name == "overwrite" else [])]
    generator, struck = np.random.default_rng([SEED, len(name)]), 0
    for mishap in generator.permutation(["kill", "kill", "kill", "ctrl-c", "full"]):
        code = status(launch(stormy, COMMANDS[name], mishap, generator.integers(changes // 2)))
        assert code in (0, {"kill": -9, "ctrl-c": 130, "full": 1}[mishap])
        assert len(complaints(stormy.with_suffix(".log"))) == (code > 0)
        struck += code != 0
        try:
            found = result(stormy, name)
        except (GreyswanError, FileNotFoundError):
            continue
        assert any(found.identical(one) for one in allowed)
    assert struck and status(launch(stormy, COMMANDS[name])) == 0
    xr.testing.assert_identical(result(stormy, name), whole)
    assert [path.name for path in stormy.iterdir()] == [path.name for path in calm.iterdir()]


@pytest.mark.parametrize("name", ["simulate", "netcdf"])
def test_of_two_runs_aimed_at_one_output_one_makes_it_and_the_other_says_so(launch, inputs, name):
    folder = inputs / f"{name}-rivals"
    rivals = [launch(folder, f"{COMMANDS[name]} --seed {seed}", log=seed) for seed in (0, 1)]
    codes = list(map(status, rivals))
    assert sorted(codes) == [0, 1]
    (line,) = complaints(folder.with_suffix(f".{codes.index(1)}"))
    assert re.search("another run|other settings", line)
    alone = inputs / f"{name}-alone"
    assert status(launch(alone, f"{COMMANDS[name]} --seed {codes.index(0)}")) == 0
    xr.testing.assert_identical(result(folder, name), result(alone, name))


@pytest.mark.parametrize(("out", "most"), [("out", 100_000), ("out.nc", 1_000_000)])
def test_a_write_that_the_system_cuts_short_gets_one_line(tmp_path, out, most):
    done = subprocess.run(
        [sys.executable, "-m", "greyswan", "simulate", out, *FLOW.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    with pytest.raises(GreyswanError, match=r"unfinished|does not exist"):
        greyswan.open_record(tmp_path / out)


@pytest.mark.parametrize("command", ["train", "collapse", "study"])
def test_a_long_run_that_cannot_fit_is_refused_before_it_starts(
    inputs, tmp_path, monkeypatch, command
):
    usage = shutil.disk_usage(tmp_path)._replace(free=10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    given = inputs / ("study.toml" if command == "study" else "record")
    with pytest.raises(GreyswanError, match="GB free"):
        getattr(greyswan, command)(given, tmp_path / "out")
    assert not list(tmp_path.iterdir())
