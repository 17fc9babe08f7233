"""Running tasks on Dask workers: those of a running scheduler, or jobs of SLURM or PBS.

Workers share the output's file system, and every task carries on from what it finds there. So a
task whose worker dies is simply run again.
"""

import os
import shutil
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError, model_validator

from greyswan import progress
from greyswan.arguments import complaint
from greyswan.errors import GreyswanError
from greyswan.outputs import read_toml
from greyswan.tasks import Result, run_all, side_by_side

# These go into a shell script, where they must stay text.
_Word = Annotated[str, Field(pattern=r"^\w[\w.,:@+-]*$")]
_Line = Annotated[str, Field(pattern=r"^[^\r\n]+$")]
_DEATHS = 100  # Of a task's workers, before it is given up. Each job's time limit is one.
_LOCAL = "127.0.0.1:0"


class Settings(BaseModel, extra="forbid"):
    """A study's [cluster] table. All but `address` are of the jobs to submit."""

    address: str | None = None
    system: Literal["slurm", "pbs"] | None = None
    jobs: int = Field(4, ge=1, le=10_000)
    gpu: bool = False
    cores: int = Field(1, ge=1)
    memory: Annotated[str, Field(pattern=r"^\d+ ?[MGT]i?B$")] = "8GB"
    walltime: _Word = "04:00:00"
    queue: _Word | None = None
    account: _Word | None = None
    interface: _Word | None = None
    directives: list[_Line] = []
    setup: list[_Line] = []

    @model_validator(mode="after")
    def _is_one_kind(self) -> "Settings":
        if self.model_fields_set != {"address"} and (self.address or not self.system):
            raise ValueError("give either an address alone, or a system")
        return self


@dataclass(frozen=True)
class Cluster:
    """Workers that can be given tasks."""

    client: Any

    @contextmanager
    def pool(self, folder: Path) -> Iterator[Executor]:
        """For tasks that work in `folder`. They stop once the block is left."""
        from distributed import KilledWorker

        pool = _Pool(self.client.get_executor(pure=False), folder)
        try:
            yield pool
        except KilledWorker:
            raise GreyswanError(
                "a task's workers keep dying; give them more memory or time, and run it again"
            ) from None
        except CancelledError:
            raise GreyswanError("the scheduler was lost; start it, and run this again") from None
        finally:
            if self.client.status == "running":
                pool.inner.shutdown(wait=False)

    def share(self, value: Any) -> Any:
        """What stands for a value among tasks' arguments, so that it is sent only once."""
        return self.client.submit(partial(_same, value), pure=False)


def run(
    tasks: Sequence[Callable[[], Result]], cluster: Cluster | None, folder: Path, device: str
) -> list[Result]:
    """Run tasks that work in `folder`, on the cluster if there is one."""
    if cluster is None:
        return side_by_side(tasks, device=device)
    folder.mkdir(parents=True, exist_ok=True)
    with cluster.pool(folder) as pool, progress.track(f"{len(tasks)} tasks", len(tasks)) as done:
        done.reach(0)
        return run_all(pool, tasks, done.advance)


@contextmanager
def connect(given: Any) -> Iterator[Cluster | None]:
    """From an address, a TOML file with a [cluster] table, such a table, or a Dask client."""
    if given is None or isinstance(given, Cluster):
        yield given
        return
    if not find_spec("distributed") or not find_spec("dask_jobqueue"):
        raise GreyswanError("a cluster needs Dask; run pip install 'greyswan[cluster]'")
    from distributed import Client

    with ExitStack() as stack:
        client = given if isinstance(given, Client) else _client(_settings(given), stack)
        if not client.nthreads():
            progress.log.info("Waiting for a worker")
            client.wait_for_workers(1)
        try:
            found = set(client.run(version, "greyswan").values())
        except ImportError:
            found = set()
        if found != {version("greyswan")}:
            raise GreyswanError(
                f"the workers lack greyswan {version('greyswan')}; start them from this environment"
            )
        yield Cluster(client)


def _settings(given: Any) -> Settings:
    if isinstance(given, str | os.PathLike):
        is_file = Path(given).suffix.lower() == ".toml"
        given = read_toml(Path(given)).get("cluster", {}) if is_file else {"address": str(given)}
    try:
        return Settings.model_validate(dict(given) if isinstance(given, Mapping) else given)
    except ValidationError as error:
        raise GreyswanError(complaint(error, "cluster")) from None


def _client(settings: Settings, stack: ExitStack) -> Any:
    from distributed import Client

    target = settings.address or stack.enter_context(_jobs(settings))
    try:
        return stack.enter_context(Client(target, timeout=10, set_as_default=False))
    except (OSError, ValueError):
        raise GreyswanError(
            f"no Dask scheduler answers at {target}; start one, or correct the address"
        ) from None


@contextmanager
def _jobs(settings: Settings) -> Iterator[Any]:
    """A scheduler in this process, which only its own jobs can reach, and those jobs."""
    import dask
    import dask_jobqueue

    kind = dask_jobqueue.SLURMCluster if settings.system == "slurm" else dask_jobqueue.PBSCluster
    if not shutil.which(kind.job_cls.submit_command):
        raise GreyswanError(
            f"there is no {kind.job_cls.submit_command} here; run this where jobs are submitted"
        )
    refusals: list[str] = []

    class Job(kind.job_cls):  # type: ignore[name-defined]
        async def _submit_job(self, script: str) -> str:
            """Dask would log a refusal and wait for the job for ever."""
            try:
                return await super()._submit_job(script)
            except RuntimeError as error:
                refusals.append(str(error).rpartition("stderr:")[2].strip())
                return ""

        def _job_id_from_submit_output(self, text: str) -> str:
            return text and super()._job_id_from_submit_output(text)

    place = {"interface": settings.interface} if settings.interface else {"host": socket.getfqdn()}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": _DEATHS}),
        kind(
            job_cls=Job,
            security=True,
            shared_temp_directory=str(Path.home()),
            scheduler_options={"dashboard": False, "dashboard_address": _LOCAL, **place},
            **_job_options(settings),
        ) as jobs,
    ):
        jobs.sync(_submit, jobs, settings.jobs)
        if len(refusals) == settings.jobs:
            raise GreyswanError(f"the jobs were refused ({refusals[0]}); correct [cluster]")
        jobs.adapt(minimum_jobs=settings.jobs, maximum_jobs=settings.jobs)  # Replaces any that end.
        yield jobs


async def _submit(jobs: Any, count: int) -> None:
    jobs.scale(jobs=count)
    await jobs


def _job_options(settings: Settings) -> dict[str, Any]:
    """A job has a worker for each core, or one for its GPU. Each takes one task at a time."""
    options = settings.model_dump(
        include={"cores", "memory", "walltime", "queue", "account", "interface"}
    )
    directives = list(settings.directives)
    if settings.gpu and settings.system == "slurm":
        directives.append("--gres=gpu:1")
    elif settings.gpu:
        memory = settings.memory.replace(" ", "").replace("i", "")
        options["resource_spec"] = f"select=1:ncpus={settings.cores}:mem={memory}:ngpus=1"
    return {
        **options,
        "job_name": "greyswan",
        "processes": 1 if settings.gpu else settings.cores,
        "job_extra_directives": directives,
        "job_script_prologue": settings.setup,
        "worker_extra_args": ["--nthreads", "1", "--no-dashboard", "--dashboard-address", _LOCAL],
    }


@dataclass
class _Pool(Executor):
    inner: Executor
    folder: Path

    def submit(self, work: Callable[..., Result], /, *arguments: Any, **_: Any) -> Future[Result]:
        return self.inner.submit(_attend, self.folder, work, *arguments)


def _attend(folder: Path, work: Callable[..., Result], *arguments: Any) -> Result:
    """Run a task on a worker, for as long as its client waits for it."""
    from distributed import get_worker

    if not folder.is_dir():
        raise GreyswanError(f"a worker cannot see {folder}; choose a file system that all share")
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    progress.abandoned.set(lambda: task.state == "cancelled")
    return work(*arguments)


def _same(value: Any) -> Any:
    return value
