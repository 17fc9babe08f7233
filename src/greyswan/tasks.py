"""Running single-core tasks side by side in this process."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from greyswan import progress

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(count: int) -> Iterator[Executor]:
    """A pool whose tasks all stop, at their next report of progress, once the block is left."""
    left, outer = threading.Event(), progress.abandoned.get()
    pool = ThreadPoolExecutor(
        count, initializer=progress.abandoned.set, initargs=(lambda: left.is_set() or outer(),)
    )
    try:
        yield pool
    finally:
        left.set()
        pool.shutdown(cancel_futures=True)


def run_all(
    pool: Executor,
    tasks: Sequence[Callable[[], Result]],
    report: Callable[[int], None] = lambda count: None,
) -> list[Result]:
    """Their results in order, or the first failure as soon as it happens."""
    futures = [pool.submit(task) for task in tasks]
    for finished in as_completed(futures):
        finished.result()
        report(1)
    return [future.result() for future in futures]


def side_by_side(tasks: Sequence[Callable[[], Result]], *, device: str = "cpu") -> list[Result]:
    """Share the cores among tasks. On a GPU they take turns.

    Two compact trainings on a core each finish 1.5 times sooner than in turn on both.
    """
    from greyswan.hardware import choose_device, sharing_threads

    workers = max(1, min(cores(), len(tasks))) if choose_device(device).type == "cpu" else 1
    with sharing_threads(workers), threads(workers) as pool:
        return run_all(pool, tasks)
