"""Telling which of a file's axes are time, y, x and member, and which variables lie on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.clock import Clock
from greyswan.fields.domain import LATITUDE, LONGITUDE, find, plain
from greyswan.records.formats import UNNAMED

ROLES = "member", "time", "y", "x"
MOST_VARIABLES = 64
_NAMES = {
    "member": "member member_id sample ensemble ens realization number run trajectory batch",
    "time": "time t valid_time date t_coordinate",
    "y": "y lat latitude rlat grid_latitude projection_y_coordinate y_coordinate",
    "x": "x lon longitude rlon grid_longitude projection_x_coordinate x_coordinate",
}
_DEGREES = {"y": (LATITUDE, "north"), "x": (LONGITUDE, "east")}


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What a user may say of data. See `open_record`."""

    variables: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    select: dict[str, str] = field(default_factory=dict)
    period: tuple[float, float] | None = None
    periodic: tuple[str, ...] | None = None
    spacing: float | None = None
    symmetries: tuple[str, ...] | None = None

    @classmethod
    def of(cls, *given: Any) -> "Hints":
        """From the options above, in order, as users write them."""
        variables, dims, select, period, periodic, spacing, symmetries = given
        try:
            if not isinstance(select, Mapping):
                select = dict(part.split("=") for part in _listed(select) or ())
            if period is not None:
                first, last = map(float, _listed(period) or ())
                period = first, last
        except ValueError:
            raise GreyswanError(
                "--select or --period is malformed; write --select level=850, --period 1991,2020"
            ) from None
        return cls(
            variables=_listed(variables) or (),
            dims=_listed(dims) or (),
            select={str(key): str(value) for key, value in select.items()},
            period=period,
            periodic=_listed(periodic),
            spacing=spacing,
            symmetries=_listed(symmetries),
        )


def _listed(given: Any) -> tuple[str, ...] | None:
    parts = given.split(",") if isinstance(given, str) else given
    return None if given is None else tuple(filter(None, (str(part).strip() for part in parts)))


@dataclass(frozen=True)
class Piece:
    """One file's variables, on dimensions among `ROLES`, with y and x rising.

    Attributes:
        axes: The coordinates that the file gives, with their units.
    """

    name: str
    variables: dict[str, xr.Variable]
    axes: dict[str, tuple[np.ndarray, str]]
    clock: Clock
    attributes: dict[Any, Any]

    def size(self, role: str) -> int:
        return next(iter(self.variables.values())).sizes.get(role, 1)


def find_axes(raw: xr.Dataset, hints: Hints, *, is_alone: bool = True) -> Piece:
    """A file that is not alone may lack some of the variables, or hold a single time."""
    name = Path(raw.encoding.get("source", "dataset")).name
    if not is_alone and "time" in raw.coords and not raw["time"].ndim:
        raw = raw.expand_dims("time")
    chosen = _choose(raw, hints, name)
    roles = _roles(raw, chosen[0], hints, name)
    for other in chosen:
        if set(other.dims) - set(roles) or not {*roles.values()} & {*ROLES} <= {
            roles[dim] for dim in other.dims
        }:
            raise GreyswanError(
                f"{other.name} and {chosen[0].name} in {name} lie on different grids; "
                "choose those of one grid with --variables"
            )
    axes, clock, order = {}, Clock(), {}
    for dim, role in roles.items():
        if role in ROLES[1:] and (values := _coordinate(raw, dim, role)) is not None:
            if role == "time":
                times, clock = _times(values, name)
                axes[role] = times, clock.units
            else:
                axes[role], order[dim] = _rising(values, role, name)
    variables: dict[str, xr.Variable] = {}
    for array in chosen:
        variables |= _split(array.isel(order), roles, hints, name)
    return Piece(name, _named(variables, hints, name, is_alone), axes, clock, raw.attrs)


def _role(raw: xr.Dataset, dim: Any) -> str | None:
    attributes = raw[dim].attrs if dim in raw.variables else {}
    units = str(attributes.get("units", "")).lower()
    for role, names in _NAMES.items():
        said = {plain(str(dim)).lower(), str(attributes.get("standard_name"))}
        if said & set(names.split()) or attributes.get("axis") == role[0].upper():
            return role
    for role, (_, direction) in _DEGREES.items():
        if units.startswith("degree") and direction in units:
            return role
    return "time" if " since " in units else None


def _choose(raw: xr.Dataset, hints: Hints, name: str) -> list[xr.DataArray]:
    """The variables that were asked for, or else those with time and the most space."""
    bounds = {values.attrs.get("bounds") for values in raw.variables.values()}
    arrays = [
        array
        for key, array in raw.data_vars.items()
        if array.dtype.kind in "fiu" and array.ndim and key not in bounds
    ]
    names = [str(array.name) for array in arrays]
    asked = {find(wanted, names) for wanted in hints.variables}
    if asked and None not in asked:
        arrays = [array for array in arrays if array.name in asked]
    if hints.dims:
        fitting = [array for array in arrays if array.ndim == len(hints.dims)]
        if arrays and not fitting:
            shape = max((array.shape for array in arrays), key=len)
            raise GreyswanError(f"{name} has shape {shape}; give --dims one name for each axis")
        arrays = fitting

    def rank(array: xr.DataArray) -> tuple[bool, int]:
        roles = [_role(raw, dim) for dim in array.dims]
        loose = sum(str(dim).startswith(UNNAMED) for dim in array.dims)
        is_axis = array.ndim == 1 and _role(raw, array.name) in ROLES[1:] and len(arrays) > 1
        is_axis = is_axis and bool(loose)
        return not is_axis and ("time" in roles or loose > 0), len({*roles} & {"y", "x"}) + loose

    if not arrays:
        raise GreyswanError(f"{name} holds no array of real numbers; give a file that does")
    if asked and None not in asked:
        return arrays
    return [array for array in arrays if rank(array) == max(map(rank, arrays))]


def _roles(raw: xr.Dataset, array: xr.DataArray, hints: Hints, name: str) -> dict[Any, str]:
    """For each dimension, one of `ROLES`, or the name of an axis to choose from or split."""
    if hints.dims:
        roles = [_role(xr.Dataset(), dim) or dim for dim in hints.dims]
    elif array.ndim == 1 and str(array.dims[0]).startswith(UNNAMED):
        roles = ["time"]
    else:
        roles = [_role(raw, dim) or str(dim) for dim in array.dims]
        loose = [d for d, r in zip(array.dims, roles, strict=True) if r not in ROLES]
        loose = [dim for dim in loose if array.sizes[dim] > 1 and not find(str(dim), hints.select)]
        if loose and not {"y", "x"} <= set(roles):
            shown = array.shape if str(loose[0]).startswith(UNNAMED) else dict(array.sizes)
            raise GreyswanError(
                f"the axes of {name}, {shown}, are not known to be time, y and x; name them in "
                "order, as in greyswan convert --dims time,y,x"
            )
    if len(set(roles)) < len(roles):
        raise GreyswanError(f"the axes of {name} are read as {roles}; name each once in --dims")
    if "time" not in roles:
        raise GreyswanError(
            f"{array.name} in {name} has no time axis; give a series of snapshots, "
            "or name its time axis with --dims"
        )
    return dict(zip(array.dims, roles, strict=True))


def _coordinate(raw: xr.Dataset, dim: Any, role: str) -> xr.DataArray | None:
    """The dimension's own, or for an unnamed one a vector that is named after its role."""
    if dim in raw.variables:
        return raw[dim]
    for key, values in raw.variables.items():
        is_along = values.dims == (dim,) and key in raw.coords
        is_beside = str(dim).startswith(UNNAMED) and values.shape == (raw.sizes[dim],)
        if (is_along or (is_beside and len(raw) > 1)) and _role(raw, key) == role:
            return raw[key]
    return None


def _times(values: xr.DataArray, name: str) -> tuple[np.ndarray, Clock]:
    times, attributes = values.values, values.attrs
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "s"), Clock("seconds")
    if times.dtype.kind not in "fiu":
        try:
            plain_dates = xr.Variable("time", times, encoding={"dtype": "f8"})
            coded = xr.coders.CFDatetimeCoder().encode(plain_dates)
            times, attributes = coded.values.astype(float), coded.attrs
        except (TypeError, ValueError):
            raise GreyswanError(
                f"time in {name} is neither dates nor numbers; make it so"
            ) from None
    clock = Clock.of(attributes)
    share = {"month": 1 / 12, "year": 1}.get(clock.unit.lower().removesuffix("s"))
    if clock.is_dated and share:
        clock = Clock("days since " + clock.units.partition(" since ")[2], clock.calendar)
        times = (times + 0.5 * (times % 1 == 0).all()) * share * clock.year
    try:
        if not np.isfinite(times).all():
            raise ValueError("some are missing")
        for time in times[:1]:
            clock.label(time)
    except (OverflowError, TypeError, ValueError) as error:
        raise GreyswanError(f"the times in {name} cannot be read ({error}); correct them") from None
    # Single precision would make even steps look uneven.
    return (times.astype(str) if times.dtype == np.float32 else times).astype(float), clock


def _rising(values: xr.DataArray, role: str, name: str) -> tuple[tuple[np.ndarray, str], slice]:
    units, (degrees, direction) = str(values.attrs.get("units", "1")), _DEGREES[role]
    is_degrees = str(values.name).lower()[:3] in ("lat", "lon") and units[:3] in ("1", "deg")
    if is_degrees or (units.startswith("degree") and direction in units):
        units = degrees
    if values.dtype.kind not in "fiu":
        return (np.arange(float(values.size)), "1"), slice(None)
    centres = values.values.astype(float)
    if units == LONGITUDE and not (np.diff(centres) > 0).all():
        centres = np.unwrap(centres, period=360)
    order = slice(None, None, -1 if centres[0] > centres[-1] else 1)
    if not (np.diff(centres[order]) > 0).all():
        raise GreyswanError(f"{values.name} in {name} neither rises nor falls; sort the data by it")
    return (centres[order], units), order


def _split(
    array: xr.DataArray, roles: dict[Any, str], hints: Hints, name: str
) -> dict[str, xr.Variable]:
    """One variable for each level, or for each place along any other axis."""
    choices = {}
    for dim in (dim for dim in array.dims if roles[dim] not in ROLES):
        labels = [f"{v:g}" if isinstance(v, float) else str(v) for v in array[dim].values.tolist()]
        choices[dim] = dict(enumerate(labels))
        if key := find(roles[dim], hints.select):
            if hints.select[key] not in labels:
                raise GreyswanError(f"{name} has no such {key}; select from {', '.join(labels)}")
            choices[dim] = {labels.index(hints.select[key]): ""}
    for key in (key for key in hints.select if not find(key, set(roles.values()) - set(ROLES))):
        raise GreyswanError(f"{name} has no extra axis {key}; drop it from --select")
    variables = {}
    for places in product(*choices.values()):
        chosen = dict(zip(choices, places, strict=True))
        labels = [choices[dim][place] for dim, place in chosen.items() if len(choices[dim]) > 1]
        values = array.variable.isel(chosen)
        values.dims = tuple(roles[dim] for dim in values.dims)
        variables["_".join([str(array.name), *labels])] = values
    return variables


def _named(
    variables: dict[str, xr.Variable], hints: Hints, name: str, is_alone: bool
) -> dict[str, xr.Variable]:
    """Those asked for, in that order. A bare array takes the names instead."""
    wanted, found = hints.variables, dict[str, xr.Variable]()
    is_bare = all(key.partition("_")[0] in ("value", "arr", "data") for key in variables)
    if is_bare and len(wanted) == len(variables) and not find(wanted[0], variables):
        return dict(zip(wanted, variables.values(), strict=True))
    for key in wanted:
        own = find(key, variables)
        keys = [own] if own else [k for k in variables if k.lower().startswith(f"{key.lower()}_")]
        if not keys and is_alone:
            raise GreyswanError(f"{name} has no {key!r}; choose from {', '.join(variables)}")
        found |= {own: variables[own] for own in keys}
    if len(found := found if wanted else variables) > MOST_VARIABLES:
        raise GreyswanError(
            f"{name} has {len(found)} variables and levels; "
            f"choose up to {MOST_VARIABLES} with --variables or --select"
        )
    return found
