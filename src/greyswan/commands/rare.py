"""`rare`: examples of an event, with its probability."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from greyswan.arguments import Count, Location, Members, Whole, checked
from greyswan.commands.rare_methods import Search
from greyswan.commands.rare_sources import System, system_of
from greyswan.errors import GreyswanError
from greyswan.fields.observables import Wanted
from greyswan.flow.diagnostics import complete
from greyswan.progress import track
from greyswan.rare_events.estimates import EXAMPLES, Estimate, Examples
from greyswan.records import rare_files, reading
from greyswan.records.populations import Event
from greyswan.records.store import observables_for
from greyswan.stats.comparison import Numbers

LEAST_WORTH = 3


@checked
def rare(
    model: Location | Any,
    *,
    level: Annotated[float, Field(allow_inf_nan=False)],
    variable: str | None = None,
    observable: Wanted = None,
    tail: Literal["max", "min"] | None = None,
    seed: Whole = 0,
    method: Literal["guided", "splitting", "direct"] | None = None,
    members: Members | None = None,
    snapshots: Count | None = None,
    repeats: Annotated[int, Field(ge=4, le=1000)] = 8,
    initial: reading.Data | None = None,
    out: Location | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Numbers:
    """Find snapshots beyond a level, and the chance that one snapshot is.

    Args:
        model: A model, as for `sample`; or the solver: `jets`, `paper`, or a record that it made.
        variable: The event is that its maximum, or its minimum, passes the level.
        observable: In its place, such as "u:point=1,2:window=5", or a function.
        tail: `max` by default, unless the observable is a minimum.
        method: By default `splitting` for whatever steps in time, `guided` for our static models,
            and `direct` for your own.
        members: In each repeat: 512 at each level if guided or splitting a flow, 256 if splitting
            any other model, and 8 if direct.
        snapshots: Of each repeat's ordinary run if splitting a flow, 150,000. Otherwise for each
            member: 500 if splitting, 8,000 if direct.
        repeats: Independent runs, from whose scatter the interval comes.
        initial: For your own model, as in `sample`.
        out: Write the examples and the numbers to this NetCDF file, for `evaluate --rare`.

    Returns:
        `probability`, `lower`, `upper` and `curve`, among others, and `examples` as a dataset.
    """
    if out is not None and Path(out).exists() and not (overwrite and rare_files.read(out)):
        raise GreyswanError(f"{out} exists; choose another name or add --overwrite")
    system = system_of(model, initial, device)
    event = _event(system, variable, observable, tail)
    if method not in (None, "direct", system.method):
        raise GreyswanError(f"{method} does not suit this model; use --method {system.method}")
    chosen, goal = method or system.method, event.side * level
    examples = [Examples(np.random.default_rng([seed, repeat])) for repeat in range(repeats)]
    sizes = {"members": members, "snapshots": snapshots}
    with track(f"rare, {chosen}", 1, resumes=False) as progress:
        progress.reach(0)
        search = Search(system, event, goal, examples, progress.advance)
        found = search.by(chosen)(**{name: size for name, size in sizes.items() if size})
    if not found.worth[-1] >= LEAST_WORTH:
        raise GreyswanError(_too_few(found, event.side, chosen))
    known = found.worth >= LEAST_WORTH
    numbers = {
        "name": reading.name_of(model) if isinstance(model, str | Path) else type(model).__name__,
        "of": "flow" if system.is_solver else "emulator",
        "observable": event.observable.text,
        "curve_of": _tail_name(event),
        "tail": "max" if event.side > 0 else "min",
        "level": level,
        "method": chosen,
        **{key: float(getattr(found, key)[-1]) for key in ("probability", "lower", "upper")},
        "effective_sample_size": min(float(found.worth[-1]), found.snapshots),
        "snapshots": found.snapshots,
        "curve": {
            "level": (event.side * found.levels[known]).tolist(),
            "return_period": (1 / found.probability[known]).tolist(),
            "lower": (1 / found.upper[known]).tolist(),
            "upper": (1 / found.lower[known]).tolist(),
        },
    }
    fields = _as_dataset(event, examples)
    if out is not None:
        rare_files.write(Path(out), fields, numbers)
    return {**numbers, "examples": fields}


def _event(system: System, variable: str | None, wanted: Wanted, tail: str | None) -> Event:
    declared, variables = system.declared, system.declared.domain.variables
    if variable is None and wanted is None and len(variables) == 1:
        variable = variables[0]
    found = observables_for(wanted if variable is None else f"{variable}:{tail or 'max'}", declared)
    if len(found) != 1 or (variable and wanted) or found[0].kind == "stored":
        raise GreyswanError(
            "say what the event is of: give one --variable, or one --observable of a field"
        )
    return Event(declared, found[0], -1 if (tail or found[0].kind) == "min" else 1)


def _tail_name(event: Event) -> str:
    """What `evaluate` calls the same tail."""
    one, side = event.observable, ("min", "max")[event.side > 0]
    is_usual = one.name == f"{one.variable}_{side}"
    return one.name if is_usual else f"{one.name}_{('low', 'high')[event.side > 0]}"


def _too_few(found: Estimate, side: int, method: str) -> str:
    known = np.flatnonzero(found.worth >= LEAST_WORTH)
    so_far = ""
    if len(known):
        level, chance = side * found.levels[known[-1]], found.probability[known[-1]]
        so_far = f" (the last level that it knows is {level:.5g}, at {chance:.1e})"
    more = "--members" if method == "guided" else "--snapshots"
    return (
        f"the effective sample size is {found.worth[-1]:.1f}, and a probability needs "
        f"{LEAST_WORTH}{so_far}; raise {more}, or choose a less extreme --level"
    )


def _as_dataset(event: Event, examples: list[Examples]) -> xr.Dataset:
    """The events that were kept, taking from each repeat in turn."""
    ranked = sorted(
        ((rank, entry) for own in examples for rank, entry in enumerate(own.kept)),
        key=lambda pair: pair[0],
    )
    _, values, given = zip(*(entry for _, entry in ranked[:EXAMPLES]), strict=True)
    fields, declared = (
        {name: np.stack([own[name] for own in given]) for name in given[0]},
        event.declared,
    )
    fields, units = complete(fields)[0] if declared.is_flow else fields, declared.domain.units_of
    axes = {
        name: axis for name, axis in declared.coordinates(np.zeros(0)).items() if name != "time"
    }
    return xr.Dataset(
        {
            name: (("example", "y", "x"), array, {"units": units[name]})
            for name, array in fields.items()
        },
        {**axes, "observed": ("example", event.side * np.array(values))},
    )
