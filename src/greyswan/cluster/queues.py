"""Dask workers as jobs of SLURM or PBS."""

import asyncio
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from greyswan.errors import GreyswanError

# These go into a shell script, where they must stay text.
_Word = Annotated[str, Field(pattern=r"^\w[\w.,:@+-]*$")]
_Line = Annotated[str, Field(pattern=r"^[^\r\n]+$")]
_DEATHS = 100  # Of a task's workers, before it is given up. Each job's time limit is one.
CHECK_SECONDS, _PATIENCE = 5.0, 4  # A job is replaced once its workers miss so many checks.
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


@contextmanager
def submitted(settings: Settings) -> Iterator[Any]:
    """A scheduler in this process, which only its own jobs can reach, and those jobs."""
    import dask
    import dask_jobqueue
    from distributed import Status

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

        async def close(self) -> None:
            """Dask leaves it marked as running, and objects to that when it shuts down."""
            await super().close()
            self.status = Status.closed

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
        keeper = asyncio.run_coroutine_threadsafe(_replace_ended(jobs), jobs.loop.asyncio_loop)
        try:
            yield jobs
        finally:
            keeper.cancel()


async def _submit(jobs: Any, count: int) -> None:
    jobs.scale(jobs=count)
    await jobs


async def _replace_ended(jobs: Any) -> None:
    """Dask's own scaling goes on counting a job that has reached its time limit."""
    missed: dict[str, int] = {}
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        present = [f"{worker.name}-" for worker in jobs.scheduler.workers.values()]
        for job in list(jobs.worker_spec):
            if any(name.startswith(f"{job}-") for name in present):
                missed[job] = 0
            elif job in missed:
                missed[job] += 1
            if missed.get(job) == _PATIENCE:
                del missed[job]
                if ended := jobs.workers.pop(job, None):
                    await ended.close()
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
