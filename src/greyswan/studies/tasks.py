"""Running single-core tasks side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from greyswan import progress
from greyswan.emulators.hardware import sharing_threads
from greyswan.records.streaming import cores


def side_by_side(tasks: Sequence[Callable[[], Any]], *, at_once: int | None = None) -> None:
    """Share the cores among tasks, and stop them all at the first failure or interruption.

    Two compact trainings on a core each finish 1.5 times sooner than in turn on both.
    """
    workers = max(1, min(at_once or cores(), len(tasks)))
    with sharing_threads(workers):
        pool = ThreadPoolExecutor(workers)
        try:
            for finished in as_completed([pool.submit(task) for task in tasks]):
                finished.result()
        except BaseException:
            progress.abandon.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            progress.abandon.clear()
