"""Gray swan or artefact? Whether an emulation's strongest events look like real ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from greyswan.flow.diagnostics import complete
from greyswan.flow.grid import Grid
from greyswan.stats.portrait import Event
from greyswan.stats.summary import LEAD, sign

ALLOWANCE = 1.5  # An event may be this many times rougher than the roughest real one like it.
_ALIKE = 24
_WINDOW = 2.0  # Cells.

Replay = Callable[[np.ndarray, int], np.ndarray]
"""Runs the solver from a vorticity field and returns the field that many snapshots later."""


def roughness(grid: Grid, event: Event) -> np.ndarray:
    """The size of vorticity's finest scales relative to all of it: around the event, and overall.

    The finest scales are the last third of the resolved wavenumbers, where grid noise lives.
    """
    vorticity = event.fields["vorticity"].astype(float)
    is_fine = grid.k2 > (2 * min(grid.highest) / 3) ** 2
    fine = np.fft.irfft2(np.fft.rfft2(vorticity) * is_fine, grid.shape)
    along_y, along_x = map(_window, grid.shape, event.cell)
    squares = [along_y @ fine**2 @ along_x / (along_y.sum() * along_x.sum()), (fine**2).mean()]
    return np.sqrt(squares / np.maximum((vorticity**2).mean(), np.finfo(float).tiny))


def _window(size: int, centre: int) -> np.ndarray:
    cells_away = (np.arange(size) - centre + size // 2) % size - size // 2
    return np.exp(-((cells_away / _WINDOW) ** 2) / 2)


def examine(
    grid: Grid, event: Event, real: Sequence[Event], replay: Replay | None
) -> dict[str, Any]:
    """Set one event beside the real events of the same field that are nearest to it in strength.

    With a solver, an event that has a past is replayed from `LEAD` snapshots earlier, and should
    recur. One without is run one snapshot on, and should fade no faster than real events do.
    """
    found: dict[str, Any] = {
        "extreme": event.extreme,
        "level": event.level,
        "member": event.member,
        "snapshot": event.snapshot,
        "roughness": None,
        "looks_physical": None,
        "replay": None,
    }
    alike = sorted(real, key=lambda other: abs(abs(other.level) - abs(event.level)))[:_ALIKE]
    if alike:
        roughest = np.max([roughness(grid, other) for other in alike], axis=0)
        found["roughness"] = float((roughness(grid, event) / np.maximum(roughest, 1e-6)).max())
        found["looks_physical"] = found["roughness"] <= ALLOWANCE
    if replay is not None and event.before is not None:
        found["replay"] = {"from": -LEAD, "level": _level(event, replay(event.before, LEAD))}
    elif replay is not None:
        own, *kept = (
            _level(e, replay(e.fields["vorticity"], 1)) / e.level for e in (event, *alike[:8])
        )
        found["replay"] = {
            "from": 0,
            "level": own * event.level,
            "real_share": min(kept, default=None),
        }
    return found


def _level(event: Event, vorticity: np.ndarray) -> float:
    field = complete({"vorticity": vorticity[None]})[0][event.extreme[:-4]]
    return sign(event.extreme) * float((sign(event.extreme) * field).max())
