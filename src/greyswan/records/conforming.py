"""Seeing that one record can be set beside another."""

import math
import re
from dataclasses import replace

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.clock import Clock
from greyswan.fields.declaration import Declaration
from greyswan.fields.domain import find
from greyswan.flow.diagnostics import FIELDS
from greyswan.records import reading

_SPELLINGS = {"kelvin": "k", "degk": "k", "celsius": "degc", "°c": "degc", "degreesc": "degc"}


def conform(
    record: xr.Dataset, wanted: Declaration, other: str, *, any_spacing: bool = False
) -> xr.Dataset:
    """The record with the variables of `wanted`, which is what the record named `other` declares.

    What the record does not say of itself, it takes from there. What it says otherwise is refused.
    """
    name, own = reading.name_of(record), reading.declaration_of(record)
    if own.grid != wanted.grid:
        raise GreyswanError(
            f"{name} is on a grid of {own.grid.shape} and {other} of {wanted.grid.shape}, "
            "and extremes depend on the grid; give records of one grid"
        )
    made, has_fields = own, bool(reading.field_names(record))
    if not record.attrs.get("spacing_known", True):
        clock = Clock(wanted.clock.units.partition(" since ")[0])
        made = replace(made, spacing=wanted.spacing, clock=clock)
    elif not any_spacing:
        _require_spacing(own, wanted, name, other)
    names = _matching(record, wanted, name, other) if not (own.is_flow and wanted.is_flow) else {}
    if names:
        _require_places(own, wanted, name, other)
    is_same = not names or (
        own.is_flow == wanted.is_flow
        and tuple(names) == tuple(names.values()) == own.domain.variables
    )
    if is_same and made == own:
        return record
    if not has_fields:
        raise GreyswanError(
            f"{name} and {other} hold different variables; give records of the same ones"
        )
    if names:
        made = replace(made, fields=wanted.fields, symmetries=wanted.symmetries)
    names = names or {key: key for key in reading.field_names(record)}
    variables = {new: record[old].variable.copy(deep=False) for old, new in names.items()}
    for key, values in variables.items():
        values.attrs = {"units": made.domain.units_of[key]}
    times = reading.times(record) * (made.spacing / own.spacing)
    changed = xr.Dataset(variables, made.coordinates(times), made.to_attributes())
    changed.encoding = record.encoding
    return changed


def _matching(record: xr.Dataset, wanted: Declaration, name: str, other: str) -> dict[str, str]:
    """The record's name for each variable that is wanted."""
    own = reading.declaration_of(record).domain
    held = reading.field_names(record) or own.variables
    choices = [FIELDS, FIELDS[1:], FIELDS[:1]] if wanted.is_flow else [wanted.domain.variables]
    for variables in choices:
        found = [find(variable, held) for variable in variables]
        if len(variables) == len(held) == 1 and (held == ("value",) or not wanted.is_flow):
            found = [held[0]]  # There is nothing to mistake it for.
        if None not in found:
            break
    else:
        raise GreyswanError(
            f"{name} holds {', '.join(held)} and {other} {', '.join(wanted.domain.variables)}; "
            "give them the same variables with convert --variables"
        )
    names = dict(zip(map(str, found), variables, strict=True))
    for old, new in names.items():
        ours, theirs = own.units_of[old], wanted.domain.units_of[new]
        if {ours, theirs}.isdisjoint(("", "1")) and _spelled(ours) != _spelled(theirs):
            raise GreyswanError(
                f"{new} is in {ours} in {name} and in {theirs} in {other}; convert one to the other"
            )
    return names


def _spelled(units: str) -> str:
    """Units in one spelling, so that m/s is m s**-1."""
    powers = re.sub(r"/ *([A-Za-z]+)\^?(\d?)", lambda m: f"{m[1]}-{m[2] or 1}", units)
    bare = re.sub(r"[\s*^._]", "", powers).lower()
    return _SPELLINGS.get(bare, bare)


def _require_spacing(own: Declaration, wanted: Declaration, name: str, other: str) -> None:
    both = own, wanted
    have_days = all(declared.clock.days for declared in both)
    steps = [d.spacing * (d.clock.days or 1 if have_days else 1) for d in both]
    are_months = have_days and steps[0] > 20  # Calendars differ in how long those are.
    if not math.isclose(*steps, rel_tol=0.02 if are_months else 1e-3):
        raise GreyswanError(
            f"snapshots are {own.spacing:g} {own.clock.unit} apart in {name} and "
            f"{wanted.spacing:g} {wanted.clock.unit} in {other}; give records of one spacing"
        )


def _require_places(own: Declaration, wanted: Declaration, name: str, other: str) -> None:
    """Cells that are only numbered may lie anywhere."""
    for axis, role in enumerate("yx"):
        ours, theirs = (np.array(getattr(d.domain, role)) for d in (own, wanted))
        is_numbered = any((centres == np.arange(len(centres))).all() for centres in (ours, theirs))
        apart = abs(ours - theirs) % (wanted.domain.period(axis) or np.inf)
        apart = np.minimum(apart, (wanted.domain.period(axis) or np.inf) - apart)
        if not is_numbered and (apart > 0.51 * wanted.domain.widths[axis]).any():
            raise GreyswanError(
                f"{role} runs from {ours[0]:g} to {ours[-1]:g} in {name} and from {theirs[0]:g} "
                f"to {theirs[-1]:g} in {other}; give records of one grid"
            )
