"""From a source to a finished record on disk."""

import hashlib
import shutil
import tomllib
from pathlib import Path

import numpy as np
import xarray as xr

from greyswan.outputs import Settings, must_replace, produce, replacing, require_space, to_toml
from greyswan.records.formats import netcdf
from greyswan.records.reading import open_record
from greyswan.records.store import Plan
from greyswan.records.streaming import Source, stream

INITIAL = "initial.npy"
_SETTINGS = "greyswan_settings"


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

    def work(folder: Path) -> None:
        require_space(folder, plan.size * (1 + is_netcdf))
        if initial is not None:
            np.save(folder / INITIAL, initial)
        stream(source, plan, folder, label=f"{settings['greyswan']} {out.name}", threads=threads)

    settings = {**settings, **sizes, "fields": list(plan.stored)}
    if not is_netcdf:
        produce(out, settings, work, overwrite=overwrite)
    elif _is_needed(out, settings, overwrite=overwrite):
        store = out.with_name(f"{out.name}.unfinished")
        produce(store, settings, work, overwrite=overwrite)
        with replacing(out) as draft:
            netcdf.write(open_record(store), draft, {_SETTINGS: to_toml(settings)})
        shutil.rmtree(store)
    return open_record(out)


def _is_needed(out: Path, settings: Settings, *, overwrite: bool) -> bool:
    """Whether a NetCDF file is yet to be written. It keeps its settings in an attribute."""
    if not out.exists():
        return True
    found = tomllib.loads(netcdf.attribute(out, _SETTINGS) or "")
    return must_replace(out, found, settings, overwrite=overwrite)
