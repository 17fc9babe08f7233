"""Scores of ensemble forecasts."""

import numpy as np


def ensemble_scores(forecasts: np.ndarray, observed: np.ndarray) -> dict[str, float]:
    """Score forecasts (member, ...) of `observed` (...), corrected for the ensemble's size.

    Returns:
        `error`, the root-mean-square error of the ensemble mean; `spread`, which equals it for a
        calibrated ensemble; and `crps`, the fair continuous ranked probability score.
    """
    members = len(forecasts)
    # Over sorted members, Σ|xi − xj| is a weighted sum, which spares forming every pair.
    weights = (2 * np.arange(members) - members + 1) / (members * (members - 1))
    half_difference = np.tensordot(weights, np.sort(forecasts, axis=0), 1).mean()
    return {
        "error": float(np.sqrt(((forecasts.mean(0) - observed) ** 2).mean())),
        "spread": float(np.sqrt(forecasts.var(0, ddof=1).mean() * (members + 1) / members)),
        "crps": float(abs(forecasts - observed).mean() - half_difference),
    }
