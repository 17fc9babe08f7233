"""Running tasks on Dask workers: those of a running scheduler, or jobs of SLURM or PBS.

Workers share the output's file system, and every task carries on from what it finds there. So a
task whose worker dies is simply run again.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from greyswan import progress
from greyswan.arguments import complaint
from greyswan.cluster.queues import Settings, submitted
from greyswan.errors import GreyswanError
from greyswan.outputs import read_toml
from greyswan.tasks import Result, run_all, side_by_side

_NEEDED = "distributed", "dask_jobqueue", "cryptography"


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
    if not all(map(find_spec, _NEEDED)):
        raise GreyswanError(f"a cluster needs Dask; run pip install {' '.join(_NEEDED)}")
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

    target = settings.address or stack.enter_context(submitted(settings))
    try:
        return stack.enter_context(Client(target, timeout=10, set_as_default=False))
    except (OSError, ValueError):
        raise GreyswanError(
            f"no Dask scheduler answers at {target}; start one, or correct the address"
        ) from None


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
