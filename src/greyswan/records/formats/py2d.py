"""Run folders written by py2d (github.com/envfluids/py2d)."""

from pathlib import Path

import numpy as np
import scipy.io
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.outputs import to_toml
from greyswan.progress import track
from greyswan.records import lazy

_PARAMETERS = "parameters.txt"
# py2d labels its lines like "Reynolds Number (Re)"; these are the parts in brackets.
_LABELS = {
    "reynolds": "re",
    "drag": "alpha",
    "beta": "beta",
    "kx": "fkx",
    "ky": "fky",
    "step": "dt",
}


def run_folder(path: Path) -> Path | None:
    """The py2d run that `path` is, or whose data folder it is."""
    if (path / "data").is_dir() and any((path / "data").glob("*.mat")):
        return path
    return (
        path.resolve().parent if path.resolve().name == "data" and any(path.glob("*.mat")) else None
    )


def open_run(folder: Path) -> xr.Dataset:
    """A run's vorticity, read when it is used, with the symmetries that its forcing allows."""
    numbers, is_resolved = _read_parameters(folder / _PARAMETERS)
    paths = [path for path in (folder / "data").glob("*.mat") if path.stem.isdecimal()]
    if not paths:
        raise GreyswanError(
            f"{folder / 'data'} has no snapshots named 1.mat, 2.mat, ...; check the folder"
        )
    paths.sort(key=lambda path: int(path.stem))
    with track(f"Reading {folder.name}", len(paths)) as progress:
        time = np.empty(len(paths))
        for index, path in enumerate(paths):
            time[index] = _load(path, "time", (1, 1)).item()
            progress.advance(1)
    if (backward := np.flatnonzero(~(np.diff(time) > 0))).size:
        raise GreyswanError(
            f"{paths[backward[0] + 1]} is not later than the snapshot before it, "
            "so the folder mixes runs; keep the files of one run"
        )
    grid = Grid(*_load(paths[0], "Omega").T.shape)
    kx, ky = abs(numbers.pop("kx")), abs(numbers.pop("ky"))
    is_periodic = kx.is_integer() and ky.is_integer()
    declaration = Declaration(
        grid=grid,
        # py2d truncates its steps per snapshot, so the spacing it was asked for may be wrong.
        spacing=float(f"{np.diff(time).min() if len(time) > 1 else time[0]:.9g}"),
        symmetries=Symmetries.of_forcing(int(kx), int(ky)) if is_periodic else Symmetries(),
    )
    attributes = {**declaration.to_attributes(), "source": "py2d"}
    if is_periodic and is_resolved and numbers["reynolds"] > 0 and grid.nx % 2 == 0:
        flow = {"name": "paper", "grid": grid.nx, "forcing": [int(kx), int(ky)], **numbers}
        attributes["flow"] = to_toml({**flow, "spacing": declaration.spacing})

    def read(_: int, indices: np.ndarray) -> np.ndarray:
        shape = grid.nx, grid.ny  # py2d stores (x, y).
        return np.array([_load(paths[index], "Omega", shape).T for index in indices])

    return xr.Dataset(
        {"vorticity": lazy.snapshots((1, len(paths), *grid.shape), "f4", read)[0]},
        coords={"time": time, "y": grid.y, "x": grid.x},
        attrs=attributes,
    )


def _read_parameters(path: Path) -> tuple[dict[str, float], bool]:
    """The run's numbers, and whether it solved just the equation that greyswan's solver does."""
    if not path.is_file():
        raise GreyswanError(
            f"{path} is missing, so the flow's symmetries are unknown; restore it from the run"
        )
    found: dict[str, list[str]] = {}
    for line in path.read_text(encoding="utf-8-sig", errors="replace").lower().splitlines():
        label, _, value = line.partition(":")
        found.setdefault(label.rpartition("(")[2].strip(" )\t"), []).append(value.strip())
    numbers = {}
    for name, label in _LABELS.items():
        try:
            values = {float(value) for value in found[label]}
        except (KeyError, ValueError):
            raise GreyswanError(
                f"{path} gives no number for {label}; restore it from the run"
            ) from None
        if len(values) > 1 and name != "step":
            raise GreyswanError(
                f"{path} shows that {label} changed when the run was resumed ({sorted(values)}); "
                "keep the snapshots and parameters of one part"
            )
        numbers[name] = float(found[label][-1])
    plain = {"sgs model": "nosgs", "forcing filter": "none", "de-aliasing": "true"}
    return numbers, all(set(found.get(label, [value])) == {value} for label, value in plain.items())


def _load(path: Path, key: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        values = np.asarray(scipy.io.loadmat(path, variable_names=[key])[key], float)
    except Exception as error:  # scipy raises whatever its parser happens to meet.
        raise GreyswanError(
            f"cannot read {key} from {path} ({error}); remove or restore it"
        ) from None
    if values.ndim != 2 or values.shape != (shape or values.shape):
        raise GreyswanError(
            f"{key} in {path} has the wrong shape, {values.shape}; remove or restore it"
        )
    if not np.isfinite(values).all():
        raise GreyswanError(
            f"{path} is not finite, so the run blew up; remove the snapshots of the blow-up"
        )
    return values
