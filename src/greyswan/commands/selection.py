"""Choosing among seeds by validation statistics. The truth plays no part."""

import numpy as np

from greyswan.emulators.examples import Examples
from greyswan.emulators.saved import Model
from greyswan.flow.diagnostics import Fields, complete
from greyswan.flow.grid import Grid
from greyswan.records.emulator_source import BURN_IN, EmulatorSource

_MEMBERS, _SNAPSHOTS = 8, 48


def validation_error(model: Model, examples: Examples) -> float:
    """How far a short run's statistics lie from those of the record's held-out stretch.

    The mean of three relative errors: of the energy spectrum, of each field's deviation, and of
    each field's mean extreme. It is infinite if the run blows up.
    """
    grid, members = model.declaration.grid, range(_MEMBERS)
    _, steps = model.emulator.use_sampler("few-step" if model.name == "paper" else None, None)
    source = EmulatorSource(model, seed=0, steps=steps)
    if source.is_dynamic:
        run = source.advance(source.start(members), members, 0, BURN_IN + 4 * _SNAPSHOTS)
        drawn = {
            name: values[:, BURN_IN::4].reshape(-1, *grid.shape) for name, values in run.items()
        }
    else:
        drawn = {
            name: values[0]
            for name, values in source.advance({}, range(1), 0, _MEMBERS * _SNAPSHOTS).items()
        }
    real = {"vorticity": grid.to_nodal(examples.split()[1].evenly(1, 1024)[:, 0].numpy())}
    with np.errstate(all="ignore"):
        pairs = zip(_statistics(grid, drawn), _statistics(grid, real), strict=True)
        error = np.mean([abs(np.log(ours / theirs)).mean() for ours, theirs in pairs])
    return float(error) if np.isfinite(error) else np.inf


def _statistics(grid: Grid, given: Fields) -> list[np.ndarray]:
    fields, power = complete(given)
    spectrum = grid.shell_sums(power[1] + power[2])[1 : min(grid.highest) + 1] / len(fields["u"])
    deviations = [values.std() for values in fields.values()]
    return [
        spectrum,
        np.array(deviations),
        np.array([abs(v).max((1, 2)).mean() for v in fields.values()]),
    ]
