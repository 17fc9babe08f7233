"""A record's layout in Zarr."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration
from greyswan.fields.observables import Observable, Wanted, parse
from greyswan.outputs import read_toml, to_toml
from greyswan.stats.flow_summary import FlowSummariser
from greyswan.stats.summary import FORMS, Arrays, Summariser, extremes_of, is_reserved

FORMAT_VERSION = 1
_SIZES = "sizes.toml"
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


def _summariser(declared: Declaration) -> type[Summariser]:
    return FlowSummariser if declared.is_flow else Summariser


def usual_series(declared: Declaration) -> tuple[str, ...]:
    """The series that every record of this kind holds."""
    return *extremes_of(declared.domain.variables), *_summariser(declared).means(declared.domain)


def observables_for(
    wanted: Wanted, declared: Declaration, stored: Sequence[str] = ()
) -> tuple[Observable, ...]:
    """Read what users ask to observe. `stored` names any further series that a record holds."""
    usual = usual_series(declared)
    found = parse(wanted, declared.domain, [*usual, *stored])
    for one in found:
        is_own = one.kind != "function" and not one.title
        if not is_own and (one.name in usual or is_reserved(one.name, declared.domain.variables)):
            raise GreyswanError(f"records use the name {one.name}; call the observable otherwise")
        if one.window > 1 and not declared.sequential:
            raise GreyswanError(
                f"independent draws have no running mean, {one.text}; drop its window"
            )
    return found


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The record to be written.

    Attributes:
        time: The time of each snapshot.
        given: The fields that the source provides.
        stored: The fields stored for every snapshot; none for a record of extremes only.
        spin_up: Snapshots that each member runs and discards first.
        observables: Series to keep beside those that every record has.
    """

    declaration: Declaration
    members: int
    time: np.ndarray
    given: tuple[str, ...] = ("vorticity",)
    stored: tuple[str, ...] = ()
    spin_up: int = 0
    observables: tuple[Observable, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def snapshots(self) -> int:
        return len(self.time)

    @cached_property
    def summariser(self) -> Summariser:
        declared, domain = self.declaration, self.declaration.domain
        measures = {
            name: partial(observable.measure, domain)
            for name, observable in self.observed.items()
            if not observable.is_derived
        }
        return _summariser(declared)(
            domain, self.snapshots, self.given, declared.sequential, measures
        )

    @cached_property
    def observed(self) -> dict[str, Observable]:
        """The further series by name, with those that running means are taken of."""
        both = (one for wanted in self.observables for one in (wanted.instant, wanted))
        return {one.name: one for one in both if one.name not in usual_series(self.declaration)}

    @property
    def size(self) -> int:
        """Bytes on disk, at most. Summaries count twice: in checkpoints and in the record."""
        summary = sum(array.nbytes for array in self.summariser.start().values())
        values = len(self.summariser.series) + len(self.stored) * int(
            np.prod(self.declaration.grid.shape)
        )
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

        domain = plan.declaration.domain
        extras: dict[str, dict[str, str]] = {
            name: axis[2] for name, axis in plan.declaration.coordinates(plan.time).items()
        }
        for name, unit in domain.units_of.items():
            extras |= {form.format(name): {"units": unit} for form in FORMS}
        for name, one in plan.observed.items():
            extras[name] = {"units": one.units(domain), "observable": one.identity(domain)}

        def add(name: str, dims: tuple[str, ...], kind: Any, about: str, **options: Any) -> Any:
            shape = tuple(len(coordinates[dim]) for dim in dims)
            chunks = options.pop("chunks", ())
            attributes: dict[str, Any] = {"long_name": about, **extras.get(name, {})}
            if np.dtype(kind).kind == "f":
                options["fill_value"] = np.nan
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
                _LONG_NAMES.get(name, name) if plan.declaration.is_flow else name,
                chunks=(1, block),
                compressors=None,
            )
        for name in dict.fromkeys([*plan.summariser.series, *plan.observed]):
            about = _LONG_NAMES.get(
                name, "{2} of {0} in each snapshot".format(*name.rpartition("_"))
            )
            about = plan.observed[name].text if name in plan.observed else about
            chunks = group, _SERIES_CHUNK // group
            add(name, ("member", "time"), "f4", about, chunks=chunks, compressors=None)
        for name in ("lost_at", "valid"):
            add(name, ("member",), "i8", _LONG_NAMES[name], chunks=(group,))
        blank = plan.summariser.blank()
        for name, (dims, about) in plan.summariser.layout.items():
            add(name, ("member", *dims), blank[name].dtype, about, chunks=(group,))
        attributes = {"Conventions": "CF-1.11", "format_version": FORMAT_VERSION, "complete": 0}
        # In one write, since they mark the layout as done.
        self._root.update_attributes(
            attributes | plan.declaration.to_attributes() | plan.attributes
        )

    def write(self, members: range, arrays: Arrays, first: int | None = None) -> None:
        """Store arrays whose first axis is these members; the second is time, from `first` on."""
        for name, values in arrays.items():
            times = () if first is None else (slice(first, first + values.shape[1]),)
            self[name][slice(members.start, members.stop), *times] = values

    def seal(self) -> None:
        arrays = (folder.parent for folder in self.path.glob("*/zarr.json"))
        sizes = {array.name: _bytes_in(array) for array in sorted(arrays)}
        (self.path / _SIZES).write_text(to_toml(sizes), encoding="utf-8")
        self._root.attrs["complete"] = 1
        with warnings.catch_warnings():
            # Zarr remarks on the settings file, and on consolidation being an extension.
            warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
            zarr.consolidate_metadata(self.path)


def require_intact(path: Path) -> None:
    """Zarr reads a missing chunk as blanks, so a record notes each array's size on disk."""
    for name, size in read_toml(path / _SIZES).items() if (path / _SIZES).is_file() else ():
        if _bytes_in(path / name) != size:
            raise GreyswanError(
                f"{path} is truncated or damaged, in {name}; copy it or make it again"
            )


def _bytes_in(array: Path) -> int:
    """Of its chunks, whose names are numbers."""
    files = (Path(folder, name) for folder, _, names in os.walk(array / "c") for name in names)
    return sum(file.stat().st_size for file in files if file.name.isdecimal())
