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
    each field's mean extreme; or of the last two, for data that is no flow.
    It is infinite if the run blows up.
    """
    members, emulator = range(_MEMBERS), model.emulator
    _, steps = emulator.use_sampler("few-step" if model.name == "paper" else None, None)
    source, grid = EmulatorSource(model, seed=0, steps=steps), model.declaration.grid
    if source.is_dynamic:
        run = source.advance(source.start(members), members, 0, BURN_IN + 4 * _SNAPSHOTS)
        drawn = {name: values[:, BURN_IN::4] for name, values in run.items()}
    else:
        drawn = source.advance({}, range(1), 0, _MEMBERS * _SNAPSHOTS)
    drawn = {name: values.reshape(-1, *grid.shape) for name, values in drawn.items()}
    held_out = examples.split()[1].evenly(1, 1024)[:, 0]
    if model.declaration.is_flow:
        real, measure = {"vorticity": grid.to_nodal(held_out.numpy())}, _statistics
    else:
        fields = emulator.decode(held_out).unbind(1)
        real = {name: field.numpy() for name, field in zip(drawn, fields, strict=True)}
        measure = _of_anomalies
    with np.errstate(all="ignore"):
        pairs = zip(measure(grid, drawn), measure(grid, real), strict=True)
        error = np.mean([abs(np.log(ours / theirs)).mean() for ours, theirs in pairs])
    return float(error) if np.isfinite(error) else np.inf


def _of_anomalies(grid: Grid, given: Fields) -> list[np.ndarray]:
    anomalies = [np.nan_to_num(values - values.mean(0)) for values in given.values()]
    return [np.array([a.std(), abs(a).max((1, 2)).mean()]) for a in anomalies]


def _statistics(grid: Grid, given: Fields) -> list[np.ndarray]:
    fields, power = complete(given)
    spectrum = grid.shell_sums(power[1] + power[2])[1 : min(grid.highest) + 1] / len(fields["u"])
    deviations = [values.std() for values in fields.values()]
    return [
        spectrum,
        np.array(deviations),
        np.array([abs(v).max((1, 2)).mean() for v in fields.values()]),
    ]
