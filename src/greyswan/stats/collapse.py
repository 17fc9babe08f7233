"""How far a later generation has drifted from the first, and when that counts as collapse."""

from collections.abc import Sequence

from greyswan.stats.comparison import Numbers, climate_error
from greyswan.stats.portrait import Portrait
from greyswan.stats.return_periods import tail_error

LIMITS = {"tails": 0.10, "energy": 0.25, "enstrophy": 0.25, "spectrum": 0.50}
FIELD_LIMITS = {"tails": 0.5, "mean": 0.5, "deviation": 0.125}  # The first two are in σ.


def drift(later: Portrait, first: Portrait, period: int) -> Numbers | None:
    """Differences, of the kinds that have limits. None if either has no whole member."""
    if not (later.survives and first.survives):
        return None
    climate = climate_error(later, first)
    tails = tail_error(later.tails, first.open_tails, period)["mean"]
    if not first.is_flow:
        worst = [max(climate[key].values(), key=abs) for key in ("mean_field", "deviation")]
        return dict(zip(FIELD_LIMITS, (tails, *worst), strict=True))
    return {
        "tails": tails,
        "energy": climate["energy"],
        "enstrophy": climate["enstrophy"],
        "spectrum": climate["spectrum_mean"],
    }


def collapse_of(generations: Sequence[Numbers]) -> Numbers | None:
    """The first generation that loses a member or drifts past a limit, and which."""
    for found in generations:
        drifted = found["drift"] or {}
        limits = FIELD_LIMITS if "deviation" in drifted else LIMITS
        causes = [name for name, size in drifted.items() if abs(size) > limits[name]]
        if causes := ["lost members"] * bool(found["lost_members"]) + causes:
            return {"generation": found["generation"], "cause": ", ".join(causes)}
    return None
