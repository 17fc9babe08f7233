"""Diagnostics of a flow's ordinary behaviour, from members' summaries."""

import numpy as np

from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries
from greyswan.stats.flow_summary import BINS, bin_starts

# Under the mirror y → −y, u keeps its sign while vorticity and v turn theirs.
_PARITY = np.array([1, -1, 1])[:, None, None]


def symmetric_mean(grid: Grid, symmetries: Symmetries, means: np.ndarray) -> np.ndarray:
    """Average time means (member, field, y, x) over members and over the symmetries.

    Members in mirrored or shifted regimes then give the same map, (field, y, x).
    """
    mean = means.mean(0)
    spectrum = grid.to_modal(mean) * _PARITY
    shifted = spectrum * symmetries.invariant_modes(grid)
    mirrored = symmetries.reflect(grid, shifted) * (_PARITY if symmetries.mirror else 1)
    uniform = mean.mean((-2, -1), keepdims=True)
    return grid.to_nodal((shifted + mirrored) / 2 * _PARITY) + uniform


def aligned_mean(
    grid: Grid, symmetries: Symmetries, means: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Average members' time means of u, (member, y, x), with their jets lined up on `target`'s."""
    spectra, count = grid.to_modal(means), symmetries.shifts(grid)[0]
    both = [spectra] if symmetries.mirror is None else [spectra, -symmetries.reflect(grid, spectra)]
    phases = np.exp(-2j * np.pi * grid.ky * np.arange(count)[:, None, None] / count)
    zonal = np.array([spectrum[None, ..., :1] * phases[:, None] for spectrum in both])
    misfit = (abs(zonal - grid.to_modal(target)[:, :1]) ** 2).sum((-2, -1)).reshape(-1, len(means))
    mirrored, shifts = np.divmod(misfit.argmin(0), count)
    images = np.array(both)[mirrored, np.arange(len(means))] * phases[shifts]
    return grid.to_nodal(images.mean(0)) + means.mean()


def density(histogram: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The probability density between `edges`, from one field's summary histogram."""
    starts = bin_starts()[: BINS // 2]
    finite = np.count_nonzero(np.isfinite(starts))
    positive, negative = histogram[: finite - 1], histogram[BINS // 2 :][: finite - 1]
    bounds = np.concatenate([-starts[finite - 1 : 0 : -1], starts[:finite]]).astype(float)
    below = np.concatenate([[0], np.cumsum(np.concatenate([negative[::-1], positive]))])
    return np.diff(np.interp(edges, bounds, below)) / np.diff(edges) / max(below[-1], 1)


def autocorrelation(series: np.ndarray) -> np.ndarray:
    """Of anomalies from each member's own mean, (member, time, y), for lags up to half the time."""
    count = series.shape[1]
    spectra = np.fft.rfft(series - series.mean(1, keepdims=True), 2 * count, axis=1)
    covariance = np.fft.irfft((abs(spectra) ** 2).sum((0, 2)))[: count // 2 + 1]
    covariance /= count - np.arange(len(covariance))
    return covariance / max(covariance[0], np.finfo(float).tiny)


def drift(series: np.ndarray) -> float:
    """The relative change in the mean of (member, time) from its first fifth to its last."""
    fifth = max(1, series.shape[1] // 5)
    return float(series[:, -fifth:].mean(dtype=float) / series[:, :fifth].mean(dtype=float) - 1)


def relative_divergence(grid: Grid, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Root-mean-square divergence over that of vorticity, for each snapshot."""
    u, v = u.astype(float), v.astype(float)
    divergence, vorticity = grid.divergence(u, v), grid.vorticity(u, v)
    return divergence.std((-2, -1)) / np.maximum(vorticity.std((-2, -1)), np.finfo(float).tiny)
