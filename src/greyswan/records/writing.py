"""From a source to a finished record on disk."""

import hashlib
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from greyswan.cluster import Cluster, connect
from greyswan.outputs import (
    UNFINISHED,
    Settings,
    discard,
    is_finished,
    must_replace,
    produce,
    require_space,
    settings_of,
    sweep,
    to_toml,
)
from greyswan.records.formats import netcdf
from greyswan.records.reading import open_record
from greyswan.records.rebuilt import Rebuilt
from greyswan.records.store import Plan
from greyswan.records.streaming import stream

INITIAL = "initial.npy"
_SETTINGS = "greyswan_settings"


def write_record(
    out: Path,
    source: Any,
    plan: Plan,
    settings: Settings,
    *,
    overwrite: bool,
    threads: int | None = None,
    initial: np.ndarray | None = None,
    cluster: Any = None,
) -> xr.Dataset:
    """Make or finish the record that `settings` and `plan` describe, and open it.

    Args:
        initial: What the source was started from, kept so that the run can be replayed.
        cluster: If it is given, `source` is what builds one there.
    """
    is_netcdf = out.suffix.lower() in (".nc", ".nc4")
    if initial is not None:
        settings = {**settings, "initial": hashlib.sha256(initial.tobytes()).hexdigest()[:16]}
    if plan.observed:
        domain = plan.declaration.domain
        settings = {
            **settings,
            "observables": {n: o.identity(domain) for n, o in plan.observed.items()},
        }
    sizes = {"members": plan.members, "snapshots": plan.snapshots, "spin_up": plan.spin_up}
    label = f"{settings['greyswan']} {out.name}"
    settings = {**settings, **sizes, "fields": list(plan.stored)}
    workers: Cluster | None = None

    def to_store(folder: Path) -> None:
        if initial is not None:
            np.save(folder / INITIAL, initial)
        own = Rebuilt(source, workers, folder.absolute()) if workers else source
        stream(own, plan, folder, label=label, threads=threads, workers=workers)

    def to_netcdf(folder: Path) -> None:
        store, draft = (folder / UNFINISHED / name for name in ("record", "draft"))
        produce(store, settings, to_store, overwrite=False)
        netcdf.write(open_record(store), draft, {_SETTINGS: to_toml(settings)})
        draft.replace(out)

    def check(folder: Path) -> None:
        nonlocal workers
        remedy = "ask for fewer snapshots, use --extremes-only, or "
        require_space(folder, plan.size * (1 + is_netcdf), remedy)
        workers = stack.enter_context(connect(cluster))

    workshop = out.with_name(f"{out.name}.unfinished")
    with ExitStack() as stack:
        if not is_netcdf:
            produce(out, settings, to_store, overwrite=overwrite, check=check)
        elif _is_needed(out, workshop, settings, overwrite=overwrite):
            produce(workshop, settings, to_netcdf, overwrite=overwrite, check=check)
            discard(workshop)
    return open_record(out)


def _is_needed(out: Path, workshop: Path, settings: Settings, *, overwrite: bool) -> bool:
    """Whether a NetCDF file is yet to be finished. It keeps its settings in an attribute."""
    sweep(workshop)
    is_begun = settings_of(workshop) == tomllib.loads(to_toml(settings))
    if is_begun and is_finished(workshop):
        discard(workshop)
    if not out.exists():
        return True
    found = tomllib.loads(netcdf.attribute(out, _SETTINGS) or "")
    is_other = must_replace(out, found, settings, overwrite=overwrite)
    return is_other or (is_begun and workshop.exists())
