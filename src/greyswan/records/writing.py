"""From a source to a finished record on disk."""

import hashlib
from pathlib import Path

import numpy as np
import xarray as xr

from greyswan.outputs import Settings, produce, require_space
from greyswan.records.reading import open_record
from greyswan.records.store import Plan
from greyswan.records.streaming import Source, stream

INITIAL = "initial.npy"


def write_record(
    out: Path,
    source: Source,
    plan: Plan,
    settings: Settings,
    *,
    overwrite: bool,
    threads: int | None = None,
    initial: np.ndarray | None = None,
) -> xr.Dataset:
    """Make or finish the record that `settings` and `plan` describe, and open it.

    Args:
        initial: What the source was started from, kept so that the run can be replayed.
    """
    if initial is not None:
        settings = {**settings, "initial": hashlib.sha256(initial.tobytes()).hexdigest()[:16]}
    sizes = {"members": plan.members, "snapshots": plan.snapshots, "spin_up": plan.spin_up}

    def work(folder: Path) -> None:
        require_space(folder, plan.size)
        if initial is not None:
            np.save(folder / INITIAL, initial)
        stream(source, plan, folder, label=f"{settings['greyswan']} {out.name}", threads=threads)

    produce(out, {**settings, **sizes, "fields": list(plan.stored)}, work, overwrite=overwrite)
    return open_record(out)
