"""From any labelled data to a lazy record, with a line that says what was understood."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from greyswan.errors import GreyswanError
from greyswan.fields.declaration import Declaration, symmetries_in
from greyswan.fields.domain import LONGITUDE, SOLENOIDAL, Domain, closes, plain
from greyswan.flow.diagnostics import FIELDS
from greyswan.flow.symmetries import Symmetries
from greyswan.progress import log
from greyswan.records.axes import Hints, Piece, find_axes
from greyswan.records.joining import Timeline, join
from greyswan.stats.summary import is_reserved

MOST_CELLS = 1 << 22
_PROBES = 8  # Snapshots from which a flow is recognised.


def understand(raw: Sequence[xr.Dataset], name: str, hints: Hints) -> xr.Dataset:
    pieces = [find_axes(piece, hints, is_alone=len(raw) == 1) for piece in raw]
    pieces = [piece for piece in pieces if piece.variables]
    if not pieces:
        raise GreyswanError(
            f"no file in {name} holds {', '.join(hints.variables)}; check the names"
        )
    first = pieces[0]
    if first.size("y") * first.size("x") > MOST_CELLS:
        raise GreyswanError(f"{name} has over {MOST_CELLS:,} cells a snapshot; cut or coarsen it")
    found, timeline = join(pieces, hints)
    names: dict[str, str] = {}
    for key in sorted(found, key=len):
        safe = key.lower() if key.lower() in FIELDS else plain(key)
        while is_reserved(safe, names.values()):
            safe += "_"
        names[key] = safe
    variables = {names[key]: values for key, values in found.items()}
    domain = _domain(first, variables, hints)
    times, spacing = _spacing(timeline.times, first, hints)
    declared = Declaration(
        grid=domain.grid,
        spacing=spacing or 1.0,
        symmetries=_symmetries(hints.symmetries, first.attributes, domain),
        sequential=bool(first.attributes.get("sequential", True)),
        fields=domain,
        clock=first.clock,
    )
    record = xr.Dataset(variables, declared.coordinates(times))
    if _is_flow(record, declared, is_scaled={"y", "x"} <= set(first.axes)):
        declared = replace(declared, fields=None)
    elif declared.symmetries.mirror:
        raise GreyswanError(
            f"{name} is no periodic incompressible flow, so it has no mirror; drop it"
        )
    record = record.assign_coords(declared.coordinates(times))
    record.attrs = declared.to_attributes() | {"spacing_known": int(spacing is not None)}
    if declared.is_flow and {"incompressible", "flow"} <= set(first.attributes):
        record.attrs["flow"] = first.attributes["flow"]
    log.info("%s: %s", name, _in_words(record, declared, timeline))
    return record


def _domain(piece: Piece, variables: dict[str, xr.Variable], hints: Hints) -> Domain:
    said = hints.periodic
    if said is None:
        said = tuple(re.findall(r"\w+", str(piece.attributes.get("periodic", "")).lower()))
    elif set(said) - {"x", "y", "none"}:
        raise GreyswanError(f"--periodic cannot be {','.join(said)}; give x, y, x,y or none")
    centres, units, periodic = [], [], []
    for role in "yx":
        values, unit = piece.axes.get(role, (np.arange(float(piece.size(role))), "1"))
        if role in said and hints.periodic and not closes(values, unit):
            raise GreyswanError(
                f"{role} in {piece.name} is not a whole period of 4 or more evenly spaced points; "
                "regrid it, or drop it from --periodic"
            )
        is_meant = role in said or (unit == LONGITUDE and hints.periodic is None)
        centres.append(tuple(values.tolist()))
        units.append(unit)
        periodic.append(is_meant and closes(values, unit))
    return Domain(
        variables=tuple(variables),
        units=tuple(values.attrs["units"] for values in variables.values()),
        y=centres[0],
        x=centres[1],
        axis_units=tuple(units),
        periodic=tuple(periodic),
    )


def _spacing(times: np.ndarray, piece: Piece, hints: Hints) -> tuple[np.ndarray, float | None]:
    """The times, and the commonest step between them if anything tells it."""
    clock, said = piece.clock, hints.spacing
    if "time" not in piece.axes or len(times) < 2:
        stated = piece.attributes.get("spacing")
        said = said or (float(stated) if isinstance(stated, int | float | np.number) else None)
        return times if "time" in piece.axes else times * (said or 1), said
    steps = np.diff(times)
    usual = float(np.quantile(steps, 0.25, method="lower"))
    spacing = float(steps[abs(steps / usual - 1) <= clock.tolerance(usual)].mean())
    is_yearly = abs(np.median(steps) / clock.year - 1) < 0.25
    if clock.is_dated and is_yearly and len(times) < np.ptp(times) / clock.year + 2:
        spacing = clock.year  # Such as annual peaks, each on its own date.
    elif clock.is_dated and (months := round(12 * spacing / clock.year)):
        even = months * clock.year / 12
        spacing = even if abs(spacing / even - 1) < 0.012 else spacing
    spacing = float(f"{spacing:.7g}") if not clock.is_dated else spacing
    if said and clock.is_dated:
        raise GreyswanError(f"{piece.name} has dates, which give its spacing; drop --spacing")
    return (times * (said / spacing), said) if said else (times, spacing)


def _symmetries(
    said: Sequence[str] | None, attributes: Mapping[Any, Any], domain: Domain
) -> Symmetries:
    symmetries, repeats, mirror = symmetries_in(attributes), [1, 1], None
    for text in said or ():
        if match := re.fullmatch(r"([yx])(?:=([1-9]\d*))?", text):
            repeats["yx".index(match[1])] = int(match[2] or 0)
        elif match := re.fullmatch(r"mirror(?:=(\d*\.?\d+):(\d*\.?\d+))?", text):
            mirror = float(match[1] or 0), float(match[2] or 0)
        elif text != "none":
            raise GreyswanError(
                f"{text!r} is not a symmetry; write x or y for any shift along it, x=4 for shifts "
                "by a quarter, and mirror or mirror=Y:X"
            )
    if said is not None:
        symmetries = Symmetries(repeats=(repeats[0], repeats[1]), mirror=mirror)
    for role, count, periodic in zip("yx", symmetries.repeats, domain.periodic, strict=True):
        if count != 1 and not periodic:
            raise GreyswanError(
                f"a shift along {role} needs it to be periodic; add it to --periodic"
            )
    return symmetries


def _is_flow(record: xr.Dataset, declared: Declaration, *, is_scaled: bool) -> bool:
    """Whether it is vorticity, or velocity with no divergence or mean, on a periodic 2π square."""
    domain, grid = declared.domain, declared.grid
    names = set(domain.variables)
    if not all(domain.periodic) or names not in ({"vorticity"}, {"u", "v"}, set(FIELDS)):
        return False
    for ours, usual in ((domain.y, grid.y), (domain.x, grid.x)):
        if is_scaled and not any(
            np.allclose(ours, usual + s * usual[1], atol=1e-4) for s in (0, 0.5)
        ):
            return False
    probes = np.unique(np.linspace(0, record.sizes["time"] - 1, _PROBES).astype(int))
    fields = {name: record[name].variable[0, probes].values.astype(float) for name in names}
    if not all(abs(f.mean((1, 2))).max() <= SOLENOIDAL * f.std() for f in fields.values()):
        return False
    square = replace(declared, fields=None).domain
    return "u" not in names or square.divergence(fields["u"], fields["v"]) <= SOLENOIDAL


def _in_words(record: xr.Dataset, declared: Declaration, timeline: Timeline) -> str:
    domain, clock, times = declared.domain, declared.clock, record["time"].values
    names = ", ".join(
        f"{name} ({units})" if (units := values.attrs["units"]) else str(name)
        for name, values in record.data_vars.items()
    )
    members = f"{record.sizes['member']} members of " * (record.sizes["member"] > 1)
    when = f"{members}{len(times):,} {'rows' if domain.is_series else 'snapshots'}"
    if record.attrs["spacing_known"]:
        step, unit = declared.spacing, clock.unit
        if clock.is_dated and step > clock.year / 13:
            months = 12 * step / clock.year
            step, unit = (months, "months") if months < 11 else (months / 12, "years")
        step = float(f"{step:.4g}")
        when += f", {step:g} {unit.removesuffix('s' * (step == 1))} apart"
    if clock.is_dated:
        first, last = (clock.label(time) for time in times[[0, -1]])
        if declared.cycle < 1.1:
            first, last = clock.date(times[0]).year, clock.date(times[-1]).year
        when += f", from {first} to {last}"
        when += f" in the {clock.calendar} calendar" * (
            round(clock.year * (clock.days or 1), 4) != 365.2425
        )
    parts = [names, when]
    if gaps := int((np.diff(times) > 1.5 * declared.spacing).sum()):
        parts.append(f"{gaps:,} gap{'s' * (gaps > 1)}")
    if count := len(timeline.repeated):
        more = f" and {count - 1:,} more" * (count > 1)
        parts.append(f"{clock.label(timeline.repeated[0])}{more} repeated, and read once")
    if not domain.is_series:
        periodic = " and ".join(r for r, is_so in zip("yx", domain.periodic, strict=True) if is_so)
        parts.append(f"{len(domain.y)} cells along y by {len(domain.x)} along x")
        parts[-1] += f", periodic in {periodic}" if periodic else ", not periodic"
        mask = np.isnan(record[next(iter(record))].variable[0, 0].values)
        parts[-1] += f", {mask.sum():,} masked" * bool(0 < mask.mean() < 1)
    return "; ".join(parts + ["an incompressible flow on a 2π square"] * declared.is_flow)
