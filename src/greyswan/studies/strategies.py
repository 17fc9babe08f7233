"""Rules for the next generation's training set.

A rule takes the real record and the samples of every generation so far, oldest first, and returns
the parts to train on. Each is a dataset along `time`, as `pooling.flatten` makes them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.flow.diagnostics import complete, variances
from greyswan.records import reading, replaying
from greyswan.records.pooling import along_time
from greyswan.stats.climate import relative_divergence
from greyswan.stats.verdict import LIMITS

Rule = Callable[[xr.Dataset, Sequence[xr.Dataset]], xr.Dataset | Sequence[xr.Dataset]]
CORRECTION = 5  # Snapshots for which the solver runs a sample.
_MARGIN = 0.1  # Of the real record's range, by which a sample may lie outside it.
_KICK = 1e-3


def last_gen(real: xr.Dataset, samples: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    return [samples[-1]]


def all_gen(real: xr.Dataset, samples: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    return [real, *samples]


def real_share(real: xr.Dataset, samples: Sequence[xr.Dataset], share: float) -> list[xr.Dataset]:
    """The real record and the newest samples, with one cut short to give the share."""
    newest, odds = samples[-1], share / (1 - share)
    kept = min(real.sizes["time"], round(odds * newest.sizes["time"]))
    return [real.isel(time=slice(kept)), newest.isel(time=slice(round(kept / odds)))]


def anchored(real: xr.Dataset, samples: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """The real record, and as many samples again, taken evenly from every generation."""
    ends = np.linspace(0, real.sizes["time"], len(samples) + 1).round().astype(int)
    parts = zip(samples, pairwise(ends), strict=True)
    return [real, *(own.isel(time=slice(*stretch)) for own, stretch in parts)]


def verified(real: xr.Dataset, samples: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """The newest samples that pass physical checks. Extremes are not among them."""
    (usual, real_divergence), (found, divergence) = _checks(real), _checks(samples[-1])
    low, high = np.nanmin(usual, 1, keepdims=True), np.nanmax(usual, 1, keepdims=True)
    within = abs(found - (low + high) / 2) <= (0.5 + _MARGIN) * (high - low)
    solenoidal = divergence <= max(LIMITS["divergence"], real_divergence.max())
    return [samples[-1].isel(time=within.all(0) & solenoidal)]


def corrected(real: xr.Dataset, samples: Sequence[xr.Dataset], kind: str) -> list[xr.Dataset]:
    """The newest samples after a short run of the solver.

    A dynamic emulator needs the solver's own pairs, so it gets whole runs, from fewer samples.
    """
    run, starts = _solver(real), _vorticity(samples[-1])
    if kind == "static":
        runs = np.array([run(field, CORRECTION)[-1:] for field in starts])
    else:
        runs = np.array([run(field, CORRECTION) for field in starts[::CORRECTION]])
    return [_of_runs(real, runs[np.isfinite(runs).all((1, 2, 3))], generation=len(samples))]


def fresh(real: xr.Dataset, samples: Sequence[xr.Dataset], kind: str) -> list[xr.Dataset]:
    """No samples, but as much solver time as `corrected` takes, from the record's kicked end."""
    last, stride = _vorticity(real.isel(time=[-1]))[0], CORRECTION if kind == "static" else 1
    kick = _KICK * last.std() * np.random.default_rng(len(samples)).normal(size=last.shape)
    run = _solver(real)(last + kick, stride * real.sizes["time"])
    return [_of_runs(real, run[None, stride - 1 :: stride], generation=0)]


_RULES: dict[str, Callable[..., list[xr.Dataset]]] = {
    "all-gen": all_gen,
    "last-gen": last_gen,
    "real-share": real_share,
    "anchored": anchored,
    "verified": verified,
    "corrected": corrected,
    "fresh": fresh,
}


def listed(strategy: str | Rule | Sequence[str | Rule]) -> list[Any]:
    if isinstance(strategy, str):
        return [name.strip() for name in strategy.split(",")]
    return [strategy] if callable(strategy) else list(strategy) or [""]


def require_known(name: str) -> None:
    if name not in _RULES:
        raise GreyswanError(f"there is no strategy {name!r}; choose from {', '.join(_RULES)}")


def named(name: str, record: xr.Dataset, *, kind: str, share: float) -> Rule:
    require_known(name)
    if name in ("corrected", "fresh"):
        _solver(record)
        return partial(_RULES[name], kind=kind)
    return partial(_RULES[name], share=share) if name == "real-share" else _RULES[name]


def _solver(record: xr.Dataset) -> Callable[[np.ndarray, int], np.ndarray]:
    if (run := replaying.solver_of(record)) is None:
        raise GreyswanError(
            "corrected and fresh need a record that names its flow and holds all its modes; "
            "give one from simulate or py2d, or choose another strategy"
        )
    return run


def _vorticity(part: xr.Dataset) -> np.ndarray:
    return complete(reading.read_fields(part, 0, slice(None)))[0]["vorticity"]


def _checks(part: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each snapshot's energy, enstrophy and mean square gradient of vorticity; and divergence.

    For other fields: each one's mean, deviation and mean step between neighbours.
    """
    declared, checks = reading.declaration_of(part), []
    grid, mean = declared.grid, declared.domain.mean
    for _, _, given in reading.blocks(part):
        if not declared.is_flow:
            found = [
                mean(measure)
                for f in given.values()
                for measure in (f, (f - mean(f)[:, None, None]) ** 2, abs(f - np.roll(f, 1, -1)))
            ]
            checks.append([*found, np.zeros(len(found[0]))])
            continue
        fields = complete(given)[0]
        gradient = (grid.power(fields["vorticity"]) * grid.k2 * grid.multiplicity).sum((1, 2))
        divergence = relative_divergence(grid, fields["u"], fields["v"])
        checks.append([*variances(fields).values(), gradient, divergence])
    joined = np.concatenate(checks, axis=1)
    return joined[:-1], joined[-1]


def _of_runs(real: xr.Dataset, runs: np.ndarray, *, generation: int) -> xr.Dataset:
    times = np.arange(runs.shape[1]) * reading.declaration_of(real).spacing
    fields = {"vorticity": runs.reshape(-1, *runs.shape[2:])}
    return along_time(real, fields, [times] * len(runs), generation)
