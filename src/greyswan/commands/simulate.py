"""`simulate`: run the solver into a record."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from greyswan.arguments import Count, Location, Members, Positive, Whole, checked
from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.fields.observables import Wanted
from greyswan.flow.diagnostics import FIELDS
from greyswan.flow.grid import Grid
from greyswan.flow.presets import Flow
from greyswan.outputs import to_toml
from greyswan.records.reading import read_field
from greyswan.records.solver_source import SolverSource
from greyswan.records.store import Plan, observables_for
from greyswan.records.writing import write_record

Side = Annotated[int, Field(ge=16, le=512, multiple_of=2)]


@checked
def simulate(
    out: Location,
    *,
    flow: Literal["jets", "paper"] = "jets",
    snapshots: Count = 2500,
    members: Members = 1,
    seed: Whole = 0,
    grid: Side | None = None,
    observe: Annotated[int, Field(ge=8, multiple_of=2)] | None = None,
    initial: Location | np.ndarray | xr.DataArray | None = None,
    cold_start: bool = False,
    spin_up: Whole | None = None,
    extremes_only: bool = False,
    velocity: bool = False,
    observable: Wanted = None,
    reynolds: Annotated[float, Field(gt=0)] = Flow.reynolds,
    drag: Annotated[float, Field(ge=0, allow_inf_nan=False)] = Flow.drag,
    beta: Annotated[float, Field(allow_inf_nan=False)] = Flow.beta,
    forcing: tuple[Whole, Whole] = Flow.forcing,
    spacing: Positive = Flow.spacing,
    step: Positive | None = None,
    backend: Literal["numba", "torch"] | None = None,
    device: str = "cpu",
    precision: Literal["float32", "float64"] = "float32",
    threads: Members | None = None,
    cluster: Any = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Simulate two-dimensional turbulence into `out`, a Zarr store or a .nc file, and open it.

    Args:
        flow: `jets` integrates the paper's equation accurately; `paper` repeats py2d's scheme.
        snapshots: Snapshots per member.
        grid: Points along each side; by default those of `initial`, or 64.
        observe: Record only the Fourier modes of a grid with this side.
        initial: A vorticity field (y, x), or a .npy file of one. The first member starts from it
            exactly, and the others after a small kick.
        cold_start: Start from weak noise even where spun-up states ship with the package.
        spin_up: Snapshots to discard first; by default enough to forget the start.
        extremes_only: Keep series, summaries and the strongest events, but not every field.
        velocity: Store u and v beside vorticity.
        observable: Further series to keep, such as "u:point=1,2".
        forcing: Wavenumbers along x and y; 0 for no forcing along that axis.
        spacing: Time between snapshots.
        step: The longest time step. By default `jets` follows each member's speed.
        backend: By default the numba kernel for float32 on the CPU, and PyTorch otherwise.
        threads: Members to run at once; by default one per core. It never changes the result.
        cluster: Where to run instead: a Dask scheduler's address or client, or a [cluster] table or
            a TOML file that has one.
        overwrite: Replace an output that was made with other settings.
    """
    field = None if initial is None else _read_initial(initial, grid)
    side = len(field) if field is not None else grid or Flow.grid
    if max(forcing) >= side // 2:
        raise GreyswanError(
            f"a grid of {side} cannot hold forcing at wavenumber {max(forcing)}; "
            f"keep it below {side // 2} or use a finer grid"
        )
    if observe and observe > side:
        raise GreyswanError(f"cannot observe {observe} points of a grid of {side}; observe fewer")
    if field is not None and cold_start:
        raise GreyswanError("a cold start has no initial field; drop --initial or --cold-start")
    suits_kernel = (device, precision) == ("cpu", "float32")
    if backend == "numba" and not suits_kernel:
        raise GreyswanError("the numba kernel is float32 on the CPU only; use --backend torch")
    chosen = Flow(
        name=flow,
        grid=side,
        reynolds=reynolds,
        drag=drag,
        beta=beta,
        forcing=forcing,
        spacing=spacing,
        step=step,
    )
    cold = field is None and (cold_start or not chosen.has_spun_up_states)
    run: dict[str, Any] = {
        "seed": seed,
        "observe": observe or side,
        "cold": cold,
        "backend": backend or ("numba" if suits_kernel else "torch"),
        "device": device,
        "precision": precision,
    }
    make = partial(SolverSource, chosen, initial=field, **run)
    declared = Declaration(
        grid=Grid(run["observe"], run["observe"]), spacing=spacing, symmetries=chosen.symmetries
    )
    plan = Plan(
        declaration=declared,
        observables=observables_for(observable, declared),
        members=members,
        time=np.arange(1, snapshots + 1) * spacing,
        stored=() if extremes_only else FIELDS if velocity else FIELDS[:1],
        spin_up=chosen.spin_up(cold=cold) if spin_up is None else spin_up,
        attributes={"source": f"{flow} flow", "flow": to_toml(asdict(chosen))},
    )
    settings = {"greyswan": "simulate", "flow": asdict(chosen), "run": run}
    return write_record(
        Path(out),
        make() if cluster is None else make,
        plan,
        settings,
        initial=field,
        threads=threads,
        cluster=cluster,
        overwrite=overwrite,
    )


def _read_initial(initial: Location | np.ndarray | xr.DataArray, grid: int | None) -> np.ndarray:
    field = read_field(initial)
    side = grid or len(field)
    if field.shape != (side, side) or side % 2 or not 16 <= side <= 512:
        wanted = f"({grid}, {grid})" if grid else "square, with an even side from 16 to 512"
        raise GreyswanError(f"the initial field has shape {field.shape}; it must be {wanted}")
    return field
