"""Cloning the members that are heading for an event, and pruning the rest.

This is the weighted ensemble method. Every few snapshots, members are binned by a forecast of the
observable, and each bin is resampled to an equal number, which share its weight. Weights stay
unbiased whatever the forecast, and a good one makes rare events common among the members.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from greyswan.flow.diagnostics import Fields
from greyswan.rare_events.estimates import Examples

State = dict[str, np.ndarray]
_BINS = 24
FEWEST = 2 * _BINS
SETTLING = 0.2  # The share of a run in which the rarer bins are still filling.


class Members(Protocol):
    """Anything that steps in time, at random. A state's arrays have the member first."""

    def advance(
        self, state: State, first: int, count: int
    ) -> tuple[np.ndarray, np.ndarray, Fields]:
        """Update the state, and return what was made.

        Returns:
            The observable, (member, time), which is NaN once a member is lost; what to forecast it
            from, (member, time, feature); and the fields, (member, time, y, x).
        """


@dataclass(frozen=True)
class Forecast:
    """A linear forecast of the observable's strongest value before the next resampling.

    Attributes:
        stride: Snapshots between resamplings.
        edges: Of the bins of forecasts.
    """

    weights: np.ndarray
    stride: int
    edges: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, features: np.ndarray, level: float) -> "Forecast":
        """From ordinary runs."""
        anomalies = values - values.mean()
        lags = range(1, values.shape[1] // 4)
        memory = next(
            (
                k
                for k in lags
                if (anomalies[:, k:] * anomalies[:, :-k]).mean() < anomalies.var() / 2
            ),
            len(lags),
        )
        stride = max(1, memory // 8)
        ahead = np.lib.stride_tricks.sliding_window_view(values[:, 1:], stride, axis=1)
        wanted, given = (
            ahead.max(-1).ravel(),
            features[:, : ahead.shape[1]].reshape(-1, features.shape[-1]),
        )
        sizes = given.std(0) + 1e-30
        scaled = (given - given.mean(0)) / sizes
        ridge = 1e-3 * len(scaled) * np.eye(len(sizes))
        weights = (
            np.linalg.solve(scaled.T @ scaled + ridge, scaled.T @ (wanted - wanted.mean())) / sizes
        )
        scores = given @ weights
        reach = max(1, (level - values.mean()) / (values.std() + 1e-30))
        return cls(weights, stride, scores.mean() + scores.std() * np.linspace(0, reach, _BINS))


def split(
    members: Members,
    state: State,
    examples: Examples,
    *,
    forecast: Forecast,
    levels: np.ndarray,
    length: int,
    report: Callable[[float], None],
) -> np.ndarray:
    """One estimate of the chance that a snapshot passes each level, from typical states."""
    size, stride = len(next(iter(state.values()))), forecast.stride
    weights, totals = np.full(size, 1 / size), np.zeros(len(levels))
    settling = round(SETTLING * length / stride) * stride
    for first in range(0, settling + length, stride):
        values, features, fields = members.advance(
            state, first, min(stride, settling + length - first)
        )
        if first >= settling:
            totals += _tally(values, weights, fields, levels, examples)
        if not (weights := weights * np.isfinite(values[:, -1])).any():
            return np.full(len(levels), np.nan)
        bins = np.searchsorted(forecast.edges, np.nan_to_num(features[:, -1]) @ forecast.weights)
        chosen, weights = resample(weights / weights.sum(), bins, examples.generator)
        state = {name: array[chosen] for name, array in state.items()}
        report(values.size)
    return totals / length


def count(
    members: Members,
    state: State,
    examples: Examples,
    *,
    block: int,
    levels: np.ndarray,
    length: int,
    report: Callable[[float], None],
) -> np.ndarray:
    """The same by direct sampling."""
    totals, counted = np.zeros(len(levels)), 0
    for first in range(0, length, block):
        values, _, fields = members.advance(state, first, min(block, length - first))
        totals += _tally(values, np.ones(len(values)), fields, levels, examples)
        counted += int(np.isfinite(values).sum())
        report(values.size)
    return totals / max(counted, 1)


def _tally(
    values: np.ndarray, weights: np.ndarray, fields: Fields, levels: np.ndarray, examples: Examples
) -> np.ndarray:
    if (is_event := values > levels[-1]).any():
        shares = np.broadcast_to(weights[:, None], values.shape)[is_event]
        examples.offer(values[is_event], shares, {name: f[is_event] for name, f in fields.items()})
    return weights @ (values[..., None] > levels).sum(1)


def resample(
    weights: np.ndarray, bins: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As many members again, evenly over the bins, and their weights. Each bin keeps its total."""
    used, chosen, shares = np.unique(bins[weights > 0]), [], []
    counts = np.diff(np.arange(len(used) + 1) * len(weights) // len(used))
    for one, count in zip(used, counts, strict=True):
        own = np.flatnonzero((bins == one) & (weights > 0))
        totals = np.cumsum(weights[own])
        points = (np.arange(count) + generator.random()) / count * totals[-1]
        chosen.append(own[np.searchsorted(totals, points).clip(max=len(own) - 1)])
        shares.append(np.full(count, totals[-1] / count))
    return np.concatenate(chosen), np.concatenate(shares)
