"""The ordinary behaviour of fields that are no flow, and whether their events look real."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from greyswan.stats import dependence
from greyswan.stats.artefacts import ALLOWANCE
from greyswan.stats.portrait import Event, Portrait
from greyswan.stats.summary import sign

Numbers = dict[str, Any]


def describe(record: Portrait) -> Numbers:
    """For each variable: its mean by area, its deviation, its mean's memory and any trend."""
    numbers: Numbers = {"mean": {}, "sigma": record.sigma, "memory": {}, "trend": {}}
    for name in record.domain.variables:
        series = record.series[f"{name}_mean"][record.lost_at < 0].astype(float)
        numbers["mean"][name] = mean = float(np.nanmean(series))
        series = series - mean
        pairs, squares = np.nansum(series[:, 1:] * series[:, :-1]), np.nansum(series**2)
        numbers["memory"][name] = pairs / squares if record.sequential and squares else None
        members = [row[~np.isnan(row)] for row in series]
        numbers["trend"][name] = (
            dependence.trend(members, record.cycle) if record.sequential else None
        )
    return numbers


def error(emulation: Portrait, reference: Portrait) -> Numbers:
    """Root-mean-square errors of the mean maps, in σ, and relative errors of σ itself."""
    squares = reference.domain.mean((emulation.moments[0] - reference.moments[0]) ** 2)
    numbers: Numbers = {"mean_field": {}, "deviation": {}}
    for name, square in zip(reference.domain.variables, squares, strict=True):
        if sigma := reference.sigma[name]:
            numbers["mean_field"][name] = float(np.sqrt(square)) / sigma
            numbers["deviation"][name] = emulation.sigma[name] / sigma - 1
    tails = (tail for record in (emulation, reference) for tail in record.open_tails.values())
    worth = min((len(tail.series) / tail.clustering for tail in tails), default=1)
    return numbers | {"chance": 2 / np.sqrt(max(worth, 1))}


def examine(event: Event, reference: Portrait | None) -> Numbers:
    """An event's peak above its neighbours, beside the sharpest of the reference's peaks."""
    found: Numbers = {
        key: getattr(event, key) for key in ("extreme", "level", "member", "snapshot")
    }
    found |= {"roughness": None, "looks_physical": None, "replay": None}
    if reference and reference.survives and min(reference.grid.shape) >= 3:
        name, side = event.extreme[:-4], sign(event.extreme)
        real = [other.field for other in reference.events[event.extreme]]
        real += list(reference.examples[name].reshape(-1, *reference.grid.shape)[:64])
        if sharpest := max(_sharpness([side * field for field in real]), default=0):
            found["roughness"] = max(_sharpness([side * event.field]), default=0) / sharpest
            found["looks_physical"] = found["roughness"] <= ALLOWANCE
    return found


def _sharpness(fields: Sequence[np.ndarray]) -> list[float]:
    """How far each field's peak stands above the next cell, as a share of its whole height."""
    ring, found = np.ones((3, 3), bool), []
    ring[1, 1] = False
    for field in (field for field in fields if np.isfinite(field).any()):
        around = ndimage.maximum_filter(
            np.nan_to_num(field, nan=-np.inf), footprint=ring, mode="mirror"
        )
        cell = np.nanargmax(field)
        height = field.flat[cell] - np.nanmean(field)
        if height > 0 and around.flat[cell] > np.finfo(field.dtype).min:
            found.append(max(0.2, float((field.flat[cell] - around.flat[cell]) / height)))
    return found
