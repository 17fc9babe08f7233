"""A real scheduler and two worker processes on 127.0.0.1, and stand-ins for SLURM and PBS."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import pytest
import torch
import xarray as xr
from distributed import Client, LocalCluster

import greyswan
from greyswan import GreyswanError, progress
from greyswan.cluster import connect, queues, run
from greyswan.records import streaming

STUDY = """
kinds = ["static"]
seeds = [0, 1]
return_period = 10
anomalies = false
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
steps = 40
width = 8
[sample.static]
members = 2
snapshots = 60
[collapse]
datasets = ["mine"]
strategy = "last-gen"
generations = 2
steps = 2
return_period = 10
"""

SUBMIT = f"""#!{sys.executable}
import pathlib, subprocess, sys
script = pathlib.Path(sys.argv[1]).read_text()
if "penniless" in script:
    sys.exit("invalid account")
pathlib.Path(sys.argv[0]).with_name("job").write_text(script)
quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
print(subprocess.Popen(["bash", "-c", script], start_new_session=True, **quiet).pid)
"""


@pytest.fixture(scope="module")
def client(shared):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": shared}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def one_thread():
    """As a worker has. Sums are rounded in an order that depends on it."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def killing_a_busy_worker(client, when, work):
    """Do the work, and once `when()`, kill a worker that is running a task. Dask restarts it."""
    client.wait_for_workers(2)
    pids = client.run(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        until(lambda: result.done() or when())
        while not (busy := [worker for worker, keys in client.processing().items() if keys]):
            assert not result.done(), result.result()
        os.kill(pids[busy[0]], signal.SIGKILL)
        return result.result()


def test_an_ensemble_is_the_local_one_though_a_worker_is_killed(client, small, tmp_path):
    client.run(lambda: setattr(streaming, "TURN_SECONDS", 0.05))
    make = partial(greyswan.simulate, **small, members=4, snapshots=15_000, extremes_only=True)
    there = killing_a_busy_worker(
        client,
        lambda: any(tmp_path.glob("there/u_max/c/*/*")),
        partial(make, tmp_path / "there", cluster=client.scheduler.address),
    )
    xr.testing.assert_identical(there, make(tmp_path / "here"))


@pytest.mark.slow
def test_a_study_is_the_local_one_though_a_worker_is_killed(client, training, tmp_path, one_thread):
    text, file = STUDY.format(training=training.as_posix()), tmp_path / "study.toml"
    file.write_text(f'{text}[cluster]\naddress = "{client.scheduler.address}"')
    there = killing_a_busy_worker(
        client,
        lambda: len(list(tmp_path.glob("there/models/*/settings.toml"))) == 2,
        partial(greyswan.study, file, tmp_path / "there"),
    )
    file.write_text(text)
    assert there == greyswan.study(file, tmp_path / "here")


def test_the_first_failure_reaches_the_caller_and_stops_the_other_task(client, tmp_path):
    def endless():
        try:
            with progress.track("endless", 2) as work:
                (tmp_path / "began").touch()
                while True:
                    work.reach(1)
                    time.sleep(0.01)
        finally:
            (tmp_path / "stopped").touch()

    def failing():
        while not (tmp_path / "began").exists():
            time.sleep(0.01)
        raise GreyswanError("its own words")

    client.wait_for_workers(2)
    with connect(client) as cluster, pytest.raises(GreyswanError, match="its own words"):
        run([endless, failing], cluster, tmp_path, "cpu")
    until((tmp_path / "stopped").exists)


def test_a_worker_that_cannot_see_the_output_says_so(client, tmp_path):
    with (
        pytest.raises(GreyswanError, match="cannot see"),
        connect(client) as cluster,
        cluster.pool(tmp_path / "elsewhere") as pool,
    ):
        pool.submit(print).result()


def test_a_lost_scheduler_gets_one_line(tmp_path):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        LocalCluster(n_workers=1, protocol="tcp", **local) as doomed,
    ):
        threading.Timer(0.5, doomed.sync, [doomed.scheduler.close]).start()
        with (
            pytest.raises(GreyswanError, match="scheduler was lost"),
            connect(doomed.scheduler_address) as cluster,
        ):
            run([partial(time.sleep, 1)], cluster, tmp_path, "cpu")


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Commands that run a job at once on this machine."""
    (folder := tmp_path / "bin").mkdir()
    scripts = {"sbatch": SUBMIT, "qsub": SUBMIT}
    for name in ("sbatch", "qsub", "scancel", "qdel"):
        (folder / name).write_text(scripts.get(name, '#!/bin/bash\nkill -9 -- "-$1"'))
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    return folder


@pytest.mark.parametrize(("system", "gpu"), [("slurm", "--gres=gpu:1"), ("pbs", ":ngpus=1")])
def test_jobs_take_one_gpu_and_one_task_each_and_talk_in_private(queue, tmp_path, system, gpu):
    table = {"system": system, "jobs": 1, "gpu": True, "cores": 2, "interface": "lo"}
    with connect({**table, "setup": ["export MARK=set"]}) as cluster:
        assert list(cluster.client.nthreads().values()) == [1]
        assert cluster.client.scheduler.address.startswith("tls://127.0.0.1")
        assert run([partial(os.getenv, "MARK")], cluster, tmp_path, "cpu") == ["set"]
    assert gpu in (queue / "job").read_text()


@pytest.mark.slow
def test_a_job_that_ends_is_replaced_and_its_task_is_run_again(queue, tmp_path, monkeypatch):
    def reach_the_time_limit_once():
        if not (tmp_path / "ended").exists():
            (tmp_path / "ended").touch()
            time.sleep(1)
            os.killpg(0, signal.SIGKILL)
        return "done"

    monkeypatch.setattr(queues, "CHECK_SECONDS", 0.1)
    with connect({"system": "slurm", "jobs": 1, "cores": 2, "interface": "lo"}) as cluster:
        assert run([reach_the_time_limit_once], cluster, tmp_path, "cpu") == ["done"]


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ({"system": "slurm", "interface": "lo", "account": "penniless"}, "invalid account"),
        ({"system": "slurm", "queue": "short\ntouch mine"}, "cluster.queue"),
        ({"system": "slurm", "address": "127.0.0.1:1"}, "an address alone"),
        ({"sistem": "slurm"}, "spelling"),
        ("nonsense://127.0.0.1:1", "no Dask scheduler"),
    ],
)
def test_a_bad_cluster_gets_its_cause_and_nothing_is_written(queue, tmp_path, cluster, cause):
    with pytest.raises(GreyswanError, match=cause):
        greyswan.simulate(tmp_path / "a", cluster=cluster)
    assert not (tmp_path / "a").exists()
