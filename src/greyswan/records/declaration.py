"""What a record says of its system. Emulators take their constraints from here alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from greyswan.errors import GreyswanError
from greyswan.flow.grid import Grid
from greyswan.flow.symmetries import Symmetries


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """An incompressible flow on a doubly periodic 2π square.

    Attributes:
        spacing: Time between snapshots.
        sequential: False if the snapshots are independent draws, as a static emulator's are.
    """

    grid: Grid
    spacing: float
    symmetries: Symmetries
    sequential: bool = True

    def to_attributes(self) -> dict[str, Any]:
        """Flat attributes, of kinds that NetCDF and TOML can hold too."""
        mirror = self.symmetries.mirror
        return {
            "periodic": "x,y",
            "incompressible": 1,
            "spacing": self.spacing,
            "sequential": int(self.sequential),
            "symmetry_repeats": list(self.symmetries.repeats),
            **({} if mirror is None else {"symmetry_mirror": list(mirror)}),
        }

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any], grid: Grid) -> "Declaration":
        try:
            if (
                set(attributes["periodic"].split(",")) != {"x", "y"}
                or not attributes["incompressible"]
            ):
                raise ValueError
            along_y, along_x = map(int, attributes.get("symmetry_repeats", (1, 1)))
            mirror = None
            if "symmetry_mirror" in attributes:
                shift_y, shift_x = map(float, attributes["symmetry_mirror"])
                mirror = shift_y, shift_x
            return cls(
                grid=grid,
                spacing=float(attributes["spacing"]),
                symmetries=Symmetries(repeats=(along_y, along_x), mirror=mirror),
                sequential=bool(attributes.get("sequential", True)),
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise GreyswanError(
                "the data is not declared to be a doubly periodic incompressible flow, "
                "the only kind "
                "that greyswan reads; if it is one, set the attributes periodic='x,y', "
                "incompressible=1 and spacing"
            ) from None
