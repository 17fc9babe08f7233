"""Running single-core tasks side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from greyswan import progress
from greyswan.emulators.hardware import choose_device, sharing_threads
from greyswan.records.streaming import cores

Result = TypeVar("Result")


def side_by_side(tasks: Sequence[Callable[[], Result]], *, device: str = "cpu") -> list[Result]:
    """Share the cores among tasks, and stop them all at the first failure or interruption.

    Two compact trainings on a core each finish 1.5 times sooner than in turn on both. Tasks
    on a GPU take turns.
    """
    workers = max(1, min(cores(), len(tasks))) if choose_device(device).type == "cpu" else 1
    with sharing_threads(workers):
        pool = ThreadPoolExecutor(workers)
        try:
            futures = [pool.submit(task) for task in tasks]
            for finished in as_completed(futures):
                finished.result()
            return [future.result() for future in futures]
        except BaseException:
            progress.abandon.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            progress.abandon.clear()
