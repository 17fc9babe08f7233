"""`dataset`: the records of Jakhar et al. (2025), by name."""

from typing import Any

import xarray as xr

from greyswan.arguments import Location
from greyswan.commands.simulate import simulate
from greyswan.errors import GreyswanError

# A starts at t = 8,000 after a cold start, and A10x contains it. B starts at t = 200, long before
# the flow has spun up, so its climate is not the truth's.
_A = {"flow": "paper", "seed": 1, "cold_start": True, "spin_up": 133_333}
RECIPES: dict[str, dict[str, Any]] = {
    "A": {**_A, "snapshots": 2_500},
    "A10x": {**_A, "snapshots": 25_000},
    "B": {**_A, "seed": 2, "spin_up": 3_333, "snapshots": 2_500},
    "truth": {
        "flow": "paper",
        "seed": 3,
        "members": 5,
        "snapshots": 250_000,
        "extremes_only": True,
    },
}


def recipe(name: str) -> dict[str, Any]:
    """The arguments of `simulate` that make a named dataset."""
    for known, arguments in RECIPES.items():
        if known.lower() == name.lower():
            return arguments
    raise GreyswanError(f"there is no dataset named {name!r}; choose one of {', '.join(RECIPES)}")


def dataset(name: str, out: Location, *, overwrite: bool = False) -> xr.Dataset:
    """Simulate dataset A, B or A10x of the `paper` flow, or its truth, into `out`, and open it."""
    return simulate(out, **recipe(name), overwrite=overwrite)
