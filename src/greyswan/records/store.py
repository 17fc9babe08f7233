"""A record's layout in Zarr."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from greyswan.records.declaration import Declaration
from greyswan.stats.summary import SERIES, Arrays, Summariser

FORMAT_VERSION = 1
_SERIES_CHUNK = 1 << 16
_LONG_NAMES = {
    "vorticity": "vorticity, dv/dx - du/dy",
    "u": "velocity along x",
    "v": "velocity along y",
    "energy": "mean of (u^2 + v^2)/2",
    "enstrophy": "mean of vorticity^2/2",
    "lost_at": "snapshot at which the member was lost, or -1",
    "valid": "count of snapshots that statistics may use",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The record to be written.

    Attributes:
        time: The time of each snapshot.
        given: The fields that the source provides.
        stored: The fields stored for every snapshot; none for a record of extremes only.
        spin_up: Snapshots that each member runs and discards first.
    """

    declaration: Declaration
    members: int
    time: np.ndarray
    given: tuple[str, ...] = ("vorticity",)
    stored: tuple[str, ...] = ()
    spin_up: int = 0
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def snapshots(self) -> int:
        return len(self.time)

    @cached_property
    def summariser(self) -> Summariser:
        declared = self.declaration
        return Summariser(declared.grid, self.snapshots, self.given, declared.sequential)

    @property
    def size(self) -> int:
        """Bytes on disk, at most. Summaries count twice: in checkpoints and in the record."""
        summary = sum(array.nbytes for array in self.summariser.start().values())
        values = len(SERIES) + len(self.stored) * int(np.prod(self.declaration.grid.shape))
        return self.members * (2 * summary + 4 * values * self.snapshots)


class Store:
    """Writes a record. Each chunk belongs to one group of members, so writers never collide."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._root = zarr.open_group(path, mode="a", use_consolidated=False)
        self._arrays: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            # Looking for empty chunks to skip would cost a pass over every field.
            array: Any = self._root[name]
            self._arrays[name] = array.with_config({"write_empty_chunks": True})
        return self._arrays[name]

    def create(self, plan: Plan, group: int, block: int) -> None:
        """Lay out every array, unless that was done before. What is unwritten reads as NaN."""
        if "format_version" in self._root.attrs:
            return
        coordinates = {
            "member": np.arange(plan.members),
            "time": plan.time,
            **plan.summariser.coordinates,
        }

        def add(name: str, dims: tuple[str, ...], kind: Any, about: str, **options: Any) -> Any:
            shape = tuple(len(coordinates[dim]) for dim in dims)
            chunks = options.pop("chunks", ())
            attributes: dict[str, Any] = {"long_name": about}
            if np.dtype(kind).kind == "f":
                attributes["units"], options["fill_value"] = "1", np.nan
            if name in ("time", "y", "x"):
                attributes["axis"] = name[0].upper()
            return self._root.create_array(
                name,
                shape=shape,
                dtype=kind,
                chunks=(*map(min, chunks, shape), *shape[len(chunks) :]),
                dimension_names=dims,
                attributes=attributes,
                overwrite=True,
                **options,
            )

        for name, values in coordinates.items():
            add(name, (name,), values.dtype, name.replace("_", " "), chunks=(1 << 20,))[:] = values
        # Turbulence hardly compresses, and trying would cost more than the solver does.
        for name in plan.stored:
            add(
                name,
                ("member", "time", "y", "x"),
                "f4",
                _LONG_NAMES[name],
                chunks=(1, block),
                compressors=None,
            )
        for name in SERIES:
            about = _LONG_NAMES.get(name, f"{name[-3:]}imum of {name[:-4]} in each snapshot")
            chunks = group, _SERIES_CHUNK // group
            add(name, ("member", "time"), "f4", about, chunks=chunks, compressors=None)
        for name in ("lost_at", "valid"):
            add(name, ("member",), "i8", _LONG_NAMES[name], chunks=(group,))
        blank = plan.summariser.finish(plan.summariser.start())
        for name, (dims, about) in plan.summariser.layout.items():
            add(name, ("member", *dims), blank[name].dtype, about, chunks=(group,))
        self._root.attrs.update(
            Conventions="CF-1.11",
            format_version=FORMAT_VERSION,
            complete=0,
            **plan.declaration.to_attributes(),
            **plan.attributes,
        )

    def write(self, members: range, arrays: Arrays, first: int | None = None) -> None:
        """Store arrays whose first axis is these members; the second is time, from `first` on."""
        for name, values in arrays.items():
            times = () if first is None else (slice(first, first + values.shape[1]),)
            self[name][slice(members.start, members.stop), *times] = values

    def seal(self) -> None:
        self._root.attrs["complete"] = 1
        with warnings.catch_warnings():
            # Zarr remarks on the settings file, and on consolidation being an extension.
            warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
            zarr.consolidate_metadata(self.path)
