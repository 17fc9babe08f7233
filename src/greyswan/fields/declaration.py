"""What a record says of its system. Emulators take their constraints from here alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from greyswan.errors import GreyswanError
from greyswan.fields.clock import Clock
from greyswan.fields.domain import Domain
from greyswan.flow.diagnostics import FIELDS
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A *flow* is incompressible and lies on a doubly periodic 2π square. Other data are *fields*.

    Attributes:
        spacing: Time between snapshots, in the clock's units.
        sequential: False if the snapshots are independent draws, as a static emulator's are.
        fields: Their variables and grid; None for a flow.
    """

    grid: Grid
    spacing: float
    symmetries: Symmetries
    sequential: bool = True
    fields: Domain | None = None
    clock: Clock = field(default_factory=Clock)

    @property
    def is_flow(self) -> bool:
        return self.fields is None

    @cached_property
    def domain(self) -> Domain:
        y, x = (tuple(axis.tolist()) for axis in (self.grid.y, self.grid.x))
        return self.fields or Domain(
            variables=FIELDS, units=("1",) * len(FIELDS), y=y, x=x, periodic=(True, True)
        )

    @property
    def cycle(self) -> float:
        """Snapshots in a year, or 1 if the record is undated or coarser than that."""
        return max(1.0, round(self.clock.year / self.spacing, 4)) if self.clock.is_dated else 1.0

    def follows(self, times: np.ndarray) -> np.ndarray:
        """Whether each of these times comes one spacing after the one before it."""
        steps = np.diff(times, prepend=-np.inf)
        return np.isclose(steps, self.spacing, rtol=self.clock.tolerance(self.spacing), atol=0)

    def coordinates(self, times: np.ndarray) -> dict[str, tuple[str, np.ndarray, dict[str, str]]]:
        """Time, y and x, as xarray takes them."""
        domain, (along_y, along_x) = self.domain, self.domain.axis_units
        return {
            "time": ("time", times, {"axis": "T", **self.clock.attributes}),
            "y": ("y", np.array(domain.y), {"axis": "Y", "units": along_y}),
            "x": ("x", np.array(domain.x), {"axis": "X", "units": along_x}),
        }

    def to_attributes(self) -> dict[str, Any]:
        """Flat attributes, of kinds that NetCDF and TOML can hold too."""
        mirror, (along_y, along_x) = self.symmetries.mirror, self.domain.periodic
        return {
            "periodic": ",".join(["x"] * along_x + ["y"] * along_y),
            "incompressible": int(self.is_flow),
            "spacing": self.spacing,
            "sequential": int(self.sequential),
            "symmetry_repeats": list(self.symmetries.repeats),
            **({} if mirror is None else {"symmetry_mirror": list(mirror)}),
            **({"variables": ",".join(self.fields.variables)} if self.fields else {}),
        }

    @classmethod
    def from_attributes(
        cls, attributes: Mapping[str, Any], grid: Grid, fields: Domain | None, clock: Clock
    ) -> "Declaration":
        try:
            if not fields and set(attributes["periodic"].split(",")) != {"x", "y"}:
                raise ValueError
            return cls(
                grid=grid,
                spacing=float(attributes["spacing"]),
                symmetries=symmetries_in(attributes),
                sequential=bool(attributes.get("sequential", True)),
                fields=fields,
                clock=clock,
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise GreyswanError(
                "data that is declared incompressible needs the attributes periodic='x,y' and "
                "spacing; set them, or drop the attribute incompressible"
            ) from None


def symmetries_in(attributes: Mapping[str, Any]) -> Symmetries:
    along_y, along_x = map(int, attributes.get("symmetry_repeats", (1, 1)))
    mirror = None
    if "symmetry_mirror" in attributes:
        shift_y, shift_x = map(float, attributes["symmetry_mirror"])
        mirror = shift_y, shift_x
    return Symmetries(repeats=(along_y, along_x), mirror=mirror)
