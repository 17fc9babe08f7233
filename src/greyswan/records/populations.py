"""Sources of snapshots, in the forms that the methods for rare events take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from greyswan.fields.declaration import Declaration
from greyswan.fields.observables import Observable, running_mean
from greyswan.flow.diagnostics import Fields, complete, variances
from greyswan.records.streaming import Source, groups_of
from greyswan.stats.summary import Arrays

_HISTORY = "observed before"
_REMEMBERED = 3
_PARTS = 6
_WILD = 3  # Times the usual largest variance, a member is lost, before it passes for an event.


@dataclass(frozen=True)
class Event:
    """An observable, with its sign turned if need be so that larger is rarer."""

    declared: Declaration
    observable: Observable
    side: int

    def measure(
        self, given: Fields, largest: Mapping[str, float] = {}
    ) -> tuple[np.ndarray, Fields]:
        """Its value in each snapshot, before any running mean, and all the fields.

        The value is NaN once a member is lost, or is far beyond its source's `largest`.
        """
        with np.errstate(all="ignore"):  # A member that is being lost may overflow.
            fields = complete(given)[0] if self.declared.is_flow else given
            values = self.side * self.observable.measure(self.declared.domain, fields)
            for name, size in variances(fields).items() if largest else ():
                values = np.where(size < _WILD * largest[name], values, np.nan)
        return np.where(np.isfinite(values), values, np.nan), fields


@dataclass(frozen=True)
class Population:
    """Any number of a source's members, whose states can be copied among them."""

    source: Source
    event: Event

    def gather(
        self, chains: int, count: int, spin_up: int, length: int, report: Callable[[float], None]
    ) -> tuple[Arrays, np.ndarray, np.ndarray]:
        """`count` typical states, from along `chains` runs; and their values and features."""
        started = [self.source.start(group) for group in groups_of(self.source, chains)]
        state = {name: np.concatenate([own[name] for own in started]) for name in started[0]}
        state[_HISTORY] = np.zeros((chains, self.event.observable.window + _REMEMBERED))
        stops = np.linspace(-length, 0, -(-count // chains) + 1).astype(int)
        states: list[Arrays] = []
        first, made = -length - max(spin_up, state[_HISTORY].shape[1]), []
        for stop in stops:
            while first < stop:
                values, features, _ = self.advance(
                    state, first, min(self.source.block, stop - first)
                )
                made += [(values, features)] * bool(states)
                first += values.shape[1]
                report(values.size)
            states.append(dict(state))
        kept = {name: np.concatenate([own[name] for own in states[1:]])[:count] for name in state}
        values, features = (np.concatenate(part, axis=1) for part in zip(*made, strict=True))
        return kept, values, features

    def advance(
        self, state: Arrays, first: int, count: int
    ) -> tuple[np.ndarray, np.ndarray, Fields]:
        history, made, states = state.pop(_HISTORY), [], []
        for group in groups_of(self.source, len(history)):
            states.append({name: array[group.start : group.stop] for name, array in state.items()})
            made.append(self.source.advance(states[-1], group, first, count))
        state.update({name: np.concatenate([own[name] for own in states]) for name in state})
        given = {name: np.concatenate([own[name] for own in made]) for name in made[0]}
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in given.items()}
        values, fields = self.event.measure(flat, self.source.largest)
        series = np.concatenate([history, values.reshape(-1, count)], axis=1)
        state[_HISTORY] = series[:, -history.shape[1] :]
        means = running_mean(series, self.event.observable.window)[:, -count:]
        recent = np.lib.stride_tricks.sliding_window_view(series, _REMEMBERED, axis=1)[:, -count:]
        with np.errstate(all="ignore"):
            features = _features({} if self.event.declared.is_flow else fields, len(values))
        parts = [recent, means[..., None], features.reshape(*means.shape, features.shape[1])]
        return means, np.concatenate(parts, axis=-1), given


def _features(fields: Fields, count: int) -> np.ndarray:
    """Each variable's extremes, and its sums over up to 6 x 6 parts of the grid."""
    found = [np.zeros((count, 0))]
    for values in fields.values():
        found += [extreme.reduce(values, axis=(1, 2)) for extreme in (np.fmax, np.fmin)]
        sums = np.nan_to_num(values)
        for axis in (1, 2):
            starts = np.unique(np.arange(_PARTS) * values.shape[axis] // _PARTS)
            sums = np.add.reduceat(sums, starts, axis=axis)
        found.append(sums.reshape(len(values), -1))
    return np.column_stack(found)
